"""Non-negative quadratic programs: minimise vᵀAv / 2 − cᵀv over v ≥ 0, A positive definite."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.scoring.jit import in_place_kernel


class Scratch(NamedTuple):
    """The arrays that the solver works in."""

    factor: Floats
    solution: Floats
    free_rows: Ints
    infeasible: Ints


def scratch_for(rows: int) -> Scratch:
    return Scratch(
        np.empty((rows, rows)), np.empty(rows), np.empty(rows, np.int64), np.empty(rows, np.int64)
    )


def nonnegative(a: Floats, c: Floats, rows: Ints, free: Bools) -> Floats:
    """The solution over `rows`.

    `free` is a guess at which entries are positive. It is overwritten with the answer.
    """
    v = np.empty(len(rows))
    solve_nonnegative(a, c, rows, free, v, scratch_for(len(rows)))
    return v


@in_place_kernel(summing=True, inner=True)
def cholesky(a: Floats, rows: Ints, factor: Floats) -> None:
    """Write into `factor` the lower Cholesky factor of `a` restricted to `rows`."""
    for i in range(len(rows)):
        for j in range(i + 1):
            remainder = a[rows[i], rows[j]]
            for k in range(j):
                remainder -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = remainder / factor[j, j]
            else:
                factor[i, i] = np.sqrt(max(remainder, 1e-15 * a[rows[i], rows[i]]))


@in_place_kernel(summing=True, inner=True)
def _solve(a: Floats, c: Floats, rows: Ints, factor: Floats, v: Floats) -> None:
    cholesky(a, rows, factor)
    for i in range(len(rows)):
        remainder = c[rows[i]]
        for k in range(i):
            remainder -= factor[i, k] * v[k]
        v[i] = remainder / factor[i, i]
    for i in range(len(rows) - 1, -1, -1):
        v[i] /= factor[i, i]
        for k in range(i):
            v[k] -= factor[i, k] * v[i]


@in_place_kernel()
def solve_nonnegative(
    a: Floats, c: Floats, rows: Ints, free: Bools, v: Floats, scratch: Scratch
) -> None:
    """`nonnegative` into `v`, by block principal pivoting (Júdice and Pires 1994)."""
    n = len(rows)
    factor, solution, free_rows, infeasible = scratch
    fewest, retries = n + 1, 0
    for _ in range(20 * n + 1):
        size = 0
        for i in range(n):
            free_rows[size] = rows[i]
            size += free[i]
        _solve(a, c, free_rows[:size], factor, solution)
        used = count = 0
        for i in range(n):
            if free[i]:
                v[i] = solution[used]
                used += 1
                is_infeasible = v[i] < 0
            else:
                v[i], descent = 0.0, c[rows[i]]
                for k in range(size):
                    descent -= a[rows[i], free_rows[k]] * solution[k]
                is_infeasible = descent > 1e-13 * abs(c[rows[i]])
            infeasible[count] = i
            count += is_infeasible
        if count == 0:
            break
        fewest, retries = (count, 8) if count < fewest else (fewest, retries - 1)
        # Swapping every infeasible entry is quick but can cycle; swapping only the last cannot.
        for k in range(0 if retries > 0 else count - 1, count):
            free[infeasible[k]] = not free[infeasible[k]]
    for i in range(n):
        v[i] = max(v[i], 0.0)
