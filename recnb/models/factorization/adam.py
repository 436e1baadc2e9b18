"""Adam (Kingma and Ba 2015, algorithm 1), at its usual decay rates of 0.9 and 0.999."""

import numpy as np

from recnb.machine import kernel


class Adam:
    """Moves `values`, a contiguous float32 array, in place."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self._steps = values.reshape(-1), 0
        self._moments = np.zeros((2, values.size), np.float32)

    def step(self, gradient: np.ndarray, rate: float) -> None:
        """Move against `gradient`, which has the values' shape, by about `rate` in each entry."""
        self._steps += 1
        slopes = np.asarray(gradient, np.float32).reshape(self._values.shape)
        _step(self._values, slopes, self._moments, rate, self._steps)


@kernel()
def _step(
    values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, step: int
) -> None:
    single = np.float32
    first, second = moments[0], moments[1]
    # Both moments start at 0. The correction for that is folded into the step and into epsilon.
    correction = np.sqrt(1 - 0.999**step)
    size, epsilon = single(rate * correction / (1 - 0.9**step)), single(1e-8 * correction)
    for k in range(len(values)):
        mean = first[k] + single(0.1) * (gradient[k] - first[k])
        square = second[k] + single(0.001) * (gradient[k] * gradient[k] - second[k])
        value = values[k] - size * mean / (np.sqrt(square) + epsilon)
        # What decays for ever would reach the subnormal numbers, which are very slow.
        is_alive = single(abs(value) > single(1e-12))
        values[k], first[k], second[k] = value * is_alive, mean * is_alive, square
