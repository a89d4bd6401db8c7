"""Fitting a correction: a matrix from the members' centred log-probabilities to the classes."""

import numpy as np

from qprune.engine.arrays import Floats, Ints

MOST_NUMBERS = 5000
"""In one correction. It has (members × classes + 1) × classes."""
RIDGE = 200.0
_MOST_STEPS = 40
_TOLERANCE = 1e-4


def fit_correction(
    inputs: Floats, offset: Floats, labels: Ints, weights: Floats, ridge: float
) -> Floats:
    """The `correction` with the least Σ weight × log loss + ridge ‖matrix‖² / 2.

    `inputs` come from `correction_inputs` and `offset` is the blend's logits, both without gaps.
    Row weights should be about 1.
    """
    from scipy.optimize import minimize  # slow to import, and only multiclass jobs need it

    x, w = inputs.T.astype(np.float32, order="C"), weights.astype(np.float32)
    means = x[:-1] @ w / w.sum()
    x[:-1] -= means[:, None]  # or the ridge on the constant would hold back the rest
    start = offset.T.astype(np.float32, order="C")
    at = labels.astype(np.intp) * len(labels) + np.arange(len(labels))

    def softmax(f: Floats) -> tuple[Floats, float]:
        f = f - f.max(0)
        own, p = f.take(at), np.exp(f.clip(-40, 0, out=f), out=f)
        total = p.sum(0)
        p /= total
        return p, float((w * (np.log(total) - own)).sum(dtype=np.float64))

    # In these coordinates the loss curves about equally in all directions, so few steps do.
    p = softmax(start)[0]
    scaled = x * np.sqrt(w * (p * (1 - p)).mean(0))
    curvatures, axes = np.linalg.eigh((scaled @ scaled.T).astype(float))
    basis = axes / np.sqrt(curvatures.clip(0) + ridge)

    def loss(point: Floats) -> tuple[float, Floats]:
        matrix = basis @ point.reshape(len(x), -1)
        errors, value = softmax(start + matrix.T.astype(np.float32) @ x)
        errors.ravel()[at] -= 1
        errors *= w
        slopes = x @ errors.T + ridge * matrix
        return value + ridge * np.square(matrix).sum() / 2, (basis.T @ slopes).ravel()

    options = {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE}
    found = minimize(loss, np.zeros(len(x) * len(p)), jac=True, method="L-BFGS-B", options=options)
    matrix = basis @ found.x.reshape(len(x), -1)
    matrix[-1] -= means @ matrix[:-1]
    return np.asarray(matrix)
