"""Small dense problems: minimise vᵀAv / 2 − cᵀv, with A positive definite, over v ≥ 0."""

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.scoring.jit import kernel, summing_kernel


@summing_kernel
def cholesky(a: Floats, rows: Ints) -> Floats:
    """The lower factor of `a` restricted to `rows`."""
    factor = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            left = a[rows[i], rows[j]]
            for k in range(j):
                left -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = left / factor[j, j]
            else:
                factor[i, i] = np.sqrt(max(left, 1e-15 * a[rows[i], rows[i]]))
    return factor


@summing_kernel
def _solve(a: Floats, c: Floats, rows: Ints) -> Floats:
    factor, v = cholesky(a, rows), np.empty(len(rows))
    for i in range(len(rows)):
        left = c[rows[i]]
        for k in range(i):
            left -= factor[i, k] * v[k]
        v[i] = left / factor[i, i]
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
    v, wrong, chosen = np.zeros(n), np.empty(n, np.int64), np.empty(n, np.int64)
    fewest, chances = n + 1, 0
    for _ in range(20 * n + 1):
        size = 0
        for i in range(n):
            chosen[size] = rows[i]
            size += free[i]
        solution = _solve(a, c, chosen[:size])
        size = faults = 0
        for i in range(n):
            if free[i]:
                v[i] = solution[size]
                size += 1
                fault = v[i] < 0
            else:
                v[i], pull = 0.0, c[rows[i]]
                for k in range(len(solution)):
                    pull -= a[rows[i], chosen[k]] * solution[k]
                fault = pull > 1e-13 * abs(c[rows[i]])
            wrong[faults] = i
            faults += fault
        if faults == 0:
            break
        fewest, chances = (faults, 8) if faults < fewest else (fewest, chances - 1)
        # Exchanging all at once is quick but can cycle; exchanging only the last cannot.
        for k in range(0 if chances > 0 else faults - 1, faults):
            free[wrong[k]] = not free[wrong[k]]
    for i in range(n):
        v[i] = max(v[i], 0.0)
    return v
