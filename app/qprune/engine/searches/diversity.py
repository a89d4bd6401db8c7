"""How much two ensembles' predictions differ (Stanescu and Pandey, Table I)."""

import numpy as np

from qprune.engine.arrays import Bools, Floats
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS


def diversity(measure: str, library: Library, one: Floats, other: Floats) -> float:
    """1 − the similarity, or the distance itself. Where a similarity is undefined, 0."""
    weights = library.row_weights / library.row_weights.mean()
    if measure in ("yule", "kappa"):
        cells = 2 * _wrong(library, one) + _wrong(library, other)
        a, b, c, d = np.bincount(cells, weights, 4)  # N¹¹, N¹⁰, N⁰¹, N⁰⁰
        if measure == "yule":
            return _complement(a * d - b * c, a * d + b * c)
        # Table I has lost the plus sign of this denominator.
        return _complement(2 * (a * d - b * c), (a + b) * (c + d) + (a + c) * (b + d))

    weights = weights.repeat(one.size // library.rows)
    one, other = one.ravel(), other.ravel()
    if measure == "euclidean":
        return float(np.sqrt(weights @ (one - other) ** 2))
    if measure == "correlation":
        if np.ptp(one) == 0 or np.ptp(other) == 0:
            return 0.0
        one, other = (p - weights @ p / weights.sum() for p in (one, other))
    lengths = np.sqrt(weights @ one**2) * np.sqrt(weights @ other**2)
    return _complement(weights @ (one * other), lengths)


def _wrong(library: Library, p: Floats) -> Bools:
    wrong: Bools = TASKS[library.task].decide(p) != library.labels
    return wrong


def _complement(above: float, below: float) -> float:
    return float(1 - above / below) if below > 0 else 0.0
