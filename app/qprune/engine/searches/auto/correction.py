"""Fitting a correction: a matrix from the members' centred log-probabilities to the classes."""

from collections.abc import Sequence

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.recipe.correction import correction_inputs

MOST_NUMBERS = 5000
"""In one correction. It has (members × classes + 1) × classes."""
_MOST_STEPS = 40
_TOLERANCE = 1e-4


def fit_correction(
    logs: Sequence[Floats], offset: Floats, labels: Ints, weights: Floats, ridge: float
) -> Floats:
    """The matrix for `correction_logits` with the least Σ weight × log loss + ridge ‖matrix‖² / 2.

    `logs` are each member's log-probabilities and `offset` is the blend's logits, all of them
    [rows, classes] without gaps. Row weights should be about 1.
    """
    from scipy.optimize import minimize  # slow to import, and only multiclass jobs need it

    x, w = correction_inputs(logs).T.astype(np.float32, order="C"), weights.astype(np.float32)
    means = x[:-1] @ w / w.sum()
    x[:-1] -= means[:, None]  # or the ridge on the constant would hold back the rest
    start, at = offset.T.astype(np.float32, order="C"), (labels, np.arange(len(labels)))

    def softmax(f: Floats) -> tuple[Floats, float]:
        f = f - f.max(0)
        p = np.exp(f.clip(-40))
        total = p.sum(0)
        return p / total, float((w * (np.log(total) - f[at])).sum(dtype=np.float64))

    # In these coordinates the loss curves about equally in all directions, so few steps do.
    p = softmax(start)[0]
    scaled = x * np.sqrt(w * (p * (1 - p)).mean(0))
    curvatures, axes = np.linalg.eigh((scaled @ scaled.T).astype(float))
    basis = axes / np.sqrt(curvatures.clip(0) + ridge)

    def loss(point: Floats) -> tuple[float, Floats]:
        matrix = basis @ point.reshape(len(x), -1)
        errors, value = softmax(start + matrix.T.astype(np.float32) @ x)
        errors[at] -= 1
        slopes = x @ (errors * w).T + ridge * matrix
        return value + ridge * np.square(matrix).sum() / 2, (basis.T @ slopes).ravel()

    options = {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE}
    found = minimize(loss, np.zeros(len(x) * len(p)), jac=True, method="L-BFGS-B", options=options)
    matrix = basis @ found.x.reshape(len(x), -1)
    matrix[-1] -= means @ matrix[:-1]
    return np.asarray(matrix)
