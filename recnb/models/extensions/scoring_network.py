"""A small network that learns, from examples, how to turn several signals into one score."""

import numpy as np
from scipy import special

from recnb.models.factorization.adam import Adam

_UNITS = 8
_BATCH, _MOST_STEPS, _MOST_PASSES, _RATE = 256, 800, 20, 0.03


class ScoringNetwork:
    """A linear score plus one layer of smooth rectifiers, trained by Adam with a falling rate.

    An example is a list of candidates, of which the first is the right one. Its loss is
    -log softmax(scores)[0].

    Args:
        signals: Signals by examples by candidates. The first signal is the same for all of an
            example's candidates.
        counted: Examples by candidates: which of them count.
        weights: How often to draw each example, up to a factor.
        random: Draws the starting values and the batches.
    """

    def __init__(
        self,
        signals: np.ndarray,
        counted: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        inputs, examples, _ = signals.shape
        right = signals[:, :, 0] if examples else np.zeros((inputs, 1), np.float32)
        self.centre, spread = right.mean(axis=1, keepdims=True), right.std(axis=1, keepdims=True)
        self.spread = np.where(spread > 1e-4, spread, 1)
        self.flat = np.zeros(inputs + _UNITS * (inputs + 2), np.float32)
        self.linear, self.outer, self.bias, inner = np.split(
            self.flat, inputs + _UNITS * np.arange(3)
        )
        self.inner = inner.reshape(_UNITS, inputs)
        self.inner[:] = random.normal(0, inputs**-0.5, self.inner.shape)
        self.linear[:] = 0.1  # with too few examples to learn from, the signals are simply added
        steps = min(_MOST_STEPS, _MOST_PASSES * examples // _BATCH)
        if not steps:
            return
        adam = Adam(self.flat)
        batches = random.choice(examples, (steps, _BATCH), p=weights / weights.sum())
        for step, batch in enumerate(batches):
            gradient = self.gradient(signals.take(batch, axis=1), counted[batch])
            # The first signal's linear weight has no slope. Adam would scale the rounding noise
            # there up to whole steps.
            gradient[0] = 0
            adam.step(gradient, _RATE * (1 - step / steps))

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        """The score of each column of `signals`."""
        return self._forward(signals)[-1]

    def _forward(self, signals: np.ndarray) -> tuple[np.ndarray, ...]:
        inputs = (signals - self.centre) / self.spread
        sums = self.inner @ inputs + self.bias[:, None]
        roots = np.sqrt(sums * sums + 1)
        units = (sums + roots) / 2
        return inputs, units, roots, self.outer @ units + self.linear @ inputs

    def gradient(self, signals: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Of these examples' mean loss, in the order of `flat`."""
        inputs, units, roots, scores = self._forward(signals.reshape(len(signals), -1))
        errors = special.softmax(np.where(counted, scores.reshape(counted.shape), -np.inf), axis=1)
        errors[:, 0] -= 1
        errors = errors.ravel() / len(counted)
        inward = self.outer[:, None] * errors * units / roots
        parts = inputs @ errors, units @ errors, inward.sum(axis=1), (inward @ inputs.T).ravel()
        return np.concatenate(parts)
