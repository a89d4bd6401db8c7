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
def _plain_surprise(of_truth: Floats) -> float:
    """−Σ log p, with one logarithm for sixteen rows. Their product cannot underflow."""
    lanes = -(-len(of_truth) // 16)
    products = np.ones(lanes)
    for start in range(0, len(of_truth), lanes):
        part = of_truth[start : start + lanes]
        for i in range(len(part)):
            products[i] *= max(part[i], PROBABILITY_FLOOR)
    total = 0.0
    for product in products:
        total -= np.log(product)
    return total


@summing_kernel
def surprise(of_truth: Floats, weights: Floats, even: float) -> float:
    """−Σ w log p. `even` is the weight of every row that has any, or else 0. Spoils `of_truth`."""
    if even:
        for i in range(len(of_truth)):
            of_truth[i] = of_truth[i] if weights[i] else 1.0
        return even * _plain_surprise(of_truth)
    total = 0.0
    for i in range(len(of_truth)):
        total -= weights[i] * np.log(max(of_truth[i], PROBABILITY_FLOOR))
    return total


@kernel
def binary_of_truth(p: Floats, targets: Floats) -> Floats:
    of_truth = np.empty(len(p))
    for i in range(len(p)):
        of_truth[i] = abs(1 - targets[i] - p[i])
    return of_truth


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
def surprises_with_each(
    rest: Floats, share: float, predictions: Floats, models: Ints, weights: Floats, even: float
) -> Floats:
    """The same for log loss, where 1 − |e| is the probability of the truth."""
    sums, of_truth = np.empty(len(models)), np.empty(len(rest))
    for j, model in enumerate(models):
        p = predictions[model]
        for i in range(len(p)):
            of_truth[i] = 1 - abs(rest[i] + share * p[i])
        sums[j] = surprise(of_truth, weights, even)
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
