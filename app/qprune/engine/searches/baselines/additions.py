"""For `forward_selection`: the score with each of several models added, in one compiled pass."""

from collections.abc import Callable

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.row_metrics import PROBABILITY_FLOOR, RowMetrics
from qprune.engine.scoring.jit import summing_kernel
from qprune.engine.scoring.measure import Measure


def scores_with_each(
    measure: Measure, total: Floats, count: int, predictions: Floats, models: Ints
) -> list[float] | None:
    """For each model, the score of (`total` + its predictions) / `count`.

    None if the metric has no such shortcut.
    """
    sums_of = _KERNELS.get(measure.metric.by_row)
    if sums_of is None or measure.task.sums_to_one:
        return None
    rest = total / count - measure.rows.targets
    sums = sums_of(rest, 1 / count, predictions, models, measure.weights)
    return [measure.metric.of_mean(mean) for mean in (sums / measure.total_weight).tolist()]


@summing_kernel
def _squared_errors(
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
def _log_losses(
    rest: Floats, share: float, predictions: Floats, models: Ints, weights: Floats
) -> Floats:
    """The same for log loss, where 1 − |e| is the probability of the truth.

    If the rows weigh alike, sixteen share one logarithm. Their product cannot underflow.
    """
    rows, unequal = len(weights), 0
    for i in range(rows):
        unequal += weights[i] != weights[0]
    sums, products = np.zeros(len(models)), np.empty(rows if unequal else -(-rows // 16))
    for j, model in enumerate(models):
        products[:] = 1.0
        for start in range(0, rows, len(products)):
            p, others = predictions[model][start : start + len(products)], rest[start:]
            for i in range(len(p)):
                products[i] *= max(1 - abs(others[i] + share * p[i]), PROBABILITY_FLOOR)
        for i in range(len(products)):
            sums[j] -= weights[i] * np.log(products[i])
    return sums


_KERNELS: dict[object, Callable[..., Floats]] = {
    RowMetrics.squared_errors: _squared_errors,
    RowMetrics.log_losses: _log_losses,
}
"""By the metric's `by_row`."""
