"""The simplest rating model."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.models.baselines.scaled import Scaled


@dataclass
class Mean(Scaled):
    """The mean training rating, for everyone and everything."""

    def learn(self, train: Dataset) -> None:
        self.mean = self.targets(train).mean()

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.mean)
