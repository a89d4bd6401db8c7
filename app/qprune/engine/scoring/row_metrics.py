"""Kernels for the metrics that add up row by row. Each returns weighted sums."""

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import kernel, summing_kernel
from qprune.engine.summary import PROBABILITY_FLOOR


@summing_kernel
def sum_above(p: Floats, cut: float, weights: Floats) -> float:
    total = 0.0
    for i in range(len(p)):
        total += weights[i] if p[i] > cut else 0.0
    return total


@summing_kernel
def squared_error(p: Floats, targets: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(p)):
        total += weights[i] * (p[i] - targets[i]) ** 2
    return total


@summing_kernel
def absolute_error(p: Floats, targets: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(p)):
        total += weights[i] * abs(p[i] - targets[i])
    return total


@summing_kernel
def _unweighted_log_loss_sum(p_true: Floats) -> float:
    """−Σ log p, with one logarithm for sixteen rows. Their product cannot underflow."""
    lanes = -(-len(p_true) // 16)
    products = np.ones(lanes)
    for start in range(0, len(p_true), lanes):
        part = p_true[start : start + lanes]
        for i in range(len(part)):
            products[i] *= max(part[i], PROBABILITY_FLOOR)
    total = 0.0
    for product in products:
        total -= np.log(product)
    return total


@summing_kernel
def log_loss_sum(p_true: Floats, weights: Floats, uniform_weight: float) -> float:
    """−Σ w log p. It overwrites `p_true`.

    `uniform_weight` is the weight of every row that has any, or 0 if they differ.
    """
    if uniform_weight:
        for i in range(len(p_true)):
            p_true[i] = p_true[i] if weights[i] else 1.0
        return uniform_weight * _unweighted_log_loss_sum(p_true)
    total = 0.0
    for i in range(len(p_true)):
        total -= weights[i] * np.log(max(p_true[i], PROBABILITY_FLOOR))
    return total


@kernel
def binary_p_true(p: Floats, targets: Floats) -> Floats:
    p_true = np.empty(len(p))
    for i in range(len(p)):
        p_true[i] = abs(1 - targets[i] - p[i])
    return p_true


@summing_kernel
def squared_errors_with_each(
    rest: Floats, share: float, predictions: Floats, models: Ints, weights: Floats
) -> Floats:
    """For each model's p, the sum of w e² over the rows, where e = `rest` + `share` × p."""
    sums = np.empty(len(models))
    for j, model in enumerate(models):
        p, total = predictions[model], 0.0
        for i in range(len(p)):
            total += weights[i] * (rest[i] + share * p[i]) ** 2
        sums[j] = total
    return sums


@summing_kernel
def log_losses_with_each(
    rest: Floats,
    share: float,
    predictions: Floats,
    models: Ints,
    weights: Floats,
    uniform_weight: float,
) -> Floats:
    """The same for log loss, where 1 − |e| is the probability of the truth."""
    sums, p_true = np.empty(len(models)), np.empty(len(rest))
    for j, model in enumerate(models):
        p = predictions[model]
        for i in range(len(p)):
            p_true[i] = 1 - abs(rest[i] + share * p[i])
        sums[j] = log_loss_sum(p_true, weights, uniform_weight)
    return sums


@summing_kernel
def multiclass_squared_error(p: Floats, labels: Ints, weights: Floats) -> float:
    total = 0.0
    for i in range(len(p)):
        row = 0.0
        for c in range(p.shape[1]):
            row += (p[i, c] - (c == labels[i])) ** 2
        total += weights[i] * row
    return total


@kernel
def class_tallies(p: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """For each class, the weight of the rows rightly given to it, and of all given to it."""
    right, given = np.zeros(p.shape[1]), np.zeros(p.shape[1])
    for i in range(len(p)):
        choice, largest = 0, p[i, 0]
        for c in range(1, p.shape[1]):
            if p[i, c] > largest:
                choice, largest = c, p[i, c]
        given[choice] += weights[i]
        right[choice] += weights[i] * (choice == labels[i])
    return right, given
