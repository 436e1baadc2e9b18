"""The baseline that knows nothing about the user."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.models.base import Ranker


@dataclass
class Popularity(Ranker):
    """An item's score is its number of raters: the thesis's MaxF."""

    item_similarities = Ranker.no_similarities

    def learn(self, train: Dataset) -> None:
        self.user_factors = np.ones((len(train.users), 1), dtype=np.float32)
        self.item_factors = train.item_counts.astype(np.float32)[:, None]
