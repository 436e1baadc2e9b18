"""What the rating models share: ratings mapped to [0, 1], and predictions mapped back."""

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.models.base import Predictor


class Scaled(Predictor):
    """Learns ratings mapped to t in [0, 1], so that its settings suit any scale."""

    def targets(self, train: Dataset) -> np.ndarray:
        """The training ratings as t. The scale is the training data's own."""
        if train.one_class:
            raise CannotRun(f"{type(self).__name__} predicts ratings, and this data is one-class")
        self.low, self.high = train.scale
        return (train.values - self.low) / (self.high - self.low or 1)

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """t for these pairs of matrix positions. It is clipped to [0, 1] afterwards."""
        raise NotImplementedError

    def predict_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        targets = self.predict_targets(rows, columns).astype(float)
        return self.low + (self.high - self.low) * targets.clip(0, 1)
