"""Non-negative quadratic programs: minimise vᵀAv / 2 − cᵀv over v ≥ 0, A positive definite."""

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.scoring.jit import kernel, summing_kernel


@summing_kernel
def cholesky(a: Floats, rows: Ints) -> Floats:
    """The lower Cholesky factor of `a` restricted to `rows`."""
    factor = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            remainder = a[rows[i], rows[j]]
            for k in range(j):
                remainder -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = remainder / factor[j, j]
            else:
                factor[i, i] = np.sqrt(max(remainder, 1e-15 * a[rows[i], rows[i]]))
    return factor


@summing_kernel
def _solve(a: Floats, c: Floats, rows: Ints) -> Floats:
    factor, v = cholesky(a, rows), np.empty(len(rows))
    for i in range(len(rows)):
        remainder = c[rows[i]]
        for k in range(i):
            remainder -= factor[i, k] * v[k]
        v[i] = remainder / factor[i, i]
    for i in range(len(rows) - 1, -1, -1):
        v[i] /= factor[i, i]
        for k in range(i):
            v[k] -= factor[i, k] * v[i]
    return v


@kernel
def nonnegative(a: Floats, c: Floats, rows: Ints, free: Bools) -> Floats:
    """The solution over `rows`, by block principal pivoting (Júdice and Pires 1994).

    `free` is a guess at which entries are positive. It is overwritten with the answer.
    """
    n = len(rows)
    v, infeasible, free_rows = np.zeros(n), np.empty(n, np.int64), np.empty(n, np.int64)
    fewest, retries = n + 1, 0
    for _ in range(20 * n + 1):
        size = 0
        for i in range(n):
            free_rows[size] = rows[i]
            size += free[i]
        solution = _solve(a, c, free_rows[:size])
        size = count = 0
        for i in range(n):
            if free[i]:
                v[i] = solution[size]
                size += 1
                is_infeasible = v[i] < 0
            else:
                v[i], descent = 0.0, c[rows[i]]
                for k in range(len(solution)):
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
    return v
