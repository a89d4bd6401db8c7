"""Non-negative quadratic programs: minimise vᵀAv / 2 − cᵀv over v ≥ 0, A positive definite."""

import numpy as np

from qprune.engine.arrays import Bools, Floats

_RETRIES = 8


def nonnegative(a: Floats, c: Floats, free: Bools) -> Floats:
    """By block principal pivoting (Júdice and Pires 1994), from a guess at the positive entries.

    Unlike scipy's `nnls`, it starts warm and takes no time to import.
    """
    fewest, retries = len(c) + 1, 0
    for _ in range(20 * len(c) + 1):
        v = np.zeros(len(c))
        v[free] = np.linalg.solve(a.compress(free, 0).compress(free, 1), c[free])
        wrong = np.where(free, v < 0, c - a @ v > 1e-13 * np.abs(c))
        if not (count := int(np.count_nonzero(wrong))):
            break
        fewest, retries = (count, _RETRIES) if count < fewest else (fewest, retries - 1)
        if retries <= 0:  # Swapping all that are wrong can cycle. Swapping only the last cannot.
            wrong[: np.flatnonzero(wrong)[-1]] = False
        free = free ^ wrong
    return np.maximum(v, 0)
