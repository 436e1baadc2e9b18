"""The solver of Kouneli's thesis. The walks themselves use quicker, direct ones."""

import numpy as np


def power_method(
    transition: np.ndarray, restart: np.ndarray, tolerance: float = 1e-12, most: int = 100
) -> np.ndarray:
    """The thesis's solver: repeat the step of equation 3.8 until it changes nothing.

    Args:
        transition: T, as a fitted walk's `transition()` gives it.
        restart: One user's w (Algorithm 1), or a row for each user (the batch of listing 3.1).
        tolerance: Stop when no row changes by this much in all.
        most: The largest number of steps.

    Returns:
        The walk's mass on each item, in the shape of `restart`.
    """
    mass = restart
    for _ in range(most):
        before, mass = mass, mass @ transition
        mass += (1 - mass.sum(axis=-1, keepdims=True)) * restart
        if np.abs(mass - before).sum(axis=-1).max() < tolerance:
            break
    return mass
