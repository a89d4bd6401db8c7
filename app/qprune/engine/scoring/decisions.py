"""Setting a recipe's decisions to an operating point, and checking what they achieve."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.library import Library
from qprune.engine.recipe import ErrorCost, Recipe
from qprune.engine.results import Achieved
from qprune.engine.scoring.rank_metrics import Ranking, threshold_of
from qprune.engine.spec.operating_point import (
    OperatingPoint,
    cost_matrix,
    costs_by_position,
    rule_of,
)
from qprune.engine.tasks import TASKS

_MARGIN = 1.0
"""Standard errors by which a threshold clears a minimum, so that it mostly holds on new rows."""
_CONFIDENCE = 1.645
"""Standard errors of the one-sided 95% bounds by which rows support an operating point."""
_LARGEST_SHORTFALL = 0.1
_RATE_TOLERANCE = 0.1
_FEWEST_ALERTS = 10
_LARGEST_MATRIX = 400
"""Costs are listed if that saves more than this many numbers."""
_NUMBERS_PER_ENTRY = 8
"""Of a matrix, that take as much JSON as one entry of a list."""


def with_error_costs(recipe: Recipe, point: OperatingPoint) -> Recipe:
    """A recipe whose decisions have the least expected cost. That does not depend on any rows."""
    classes = recipe.classes or ()
    if TASKS[recipe.task].has_threshold:  # where the two decisions' expected costs are equal
        costs = cost_matrix(point["error_costs"], classes)
        false_alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
        return replace(recipe, threshold=float(false_alarm / (false_alarm + miss)))
    listed = costs_by_position(point["error_costs"], classes)
    if len(classes) ** 2 > _LARGEST_MATRIX + _NUMBERS_PER_ENTRY * len(listed):
        entries = (ErrorCost(true=t, predicted=p, cost=c) for (t, p), c in sorted(listed.items()))
        return replace(recipe, error_costs=tuple(entries))
    table = tuple(map(tuple, cost_matrix(point["error_costs"], classes).tolist()))
    return replace(recipe, error_costs=table)


def threshold_at(point: OperatingPoint, combined: Floats, library: Library) -> float:
    """The cut-off at which these predictions for the library's rows meet a target."""
    rule, target = rule_of(point)
    curve = Ranking(library.labels == 1, _effective(library.row_weights)).curve(combined)
    hits, alerts = curve.true_positives, curve.true_positives + curve.false_positives
    if rule == "alert_rate":
        cut = np.flatnonzero(alerts <= target * alerts[-1] * (1 + 1e-12))[-1]
    elif rule == "min_recall":
        enough = (_wilson(hits, hits[-1], -_MARGIN) >= target) | (hits == hits[-1])
        cut = np.flatnonzero(enough)[0]
    else:
        # The most rows that are precise enough, or else those that come closest.
        bound = _wilson(hits, alerts, -_MARGIN)
        enough = np.flatnonzero(bound >= target)
        cut = enough[hits[enough].argmax()] if len(enough) else bound.argmax()
    return threshold_of(curve, int(cut))


def achieved(point: OperatingPoint, decisions: Ints, library: Library) -> Achieved:
    """What these decisions achieve on the library's rows, and whether that supports the point."""
    (rule, target), labels = rule_of(point), library.labels
    weights = _effective(library.row_weights)
    rows, figures, supported = weights.sum(), {}, False
    if TASKS[library.task].has_threshold:
        hits, alerts, positives = (weights @ own for own in (decisions * labels, decisions, labels))
        figures = {
            "precision": hits / alerts if alerts else None,
            "recall": hits / positives if positives else None,
            "alert_rate": alerts / rows,
        }
        if rule == "alert_rate":
            low, high = (_wilson(alerts, rows, z) for z in (-_CONFIDENCE, _CONFIDENCE))
            near = low <= target * (1 + _RATE_TOLERANCE) and high >= target * (1 - _RATE_TOLERANCE)
            supported = bool(near and alerts >= _FEWEST_ALERTS)
        elif rule != "error_costs":
            trials = alerts if rule == "min_precision" else positives
            low, high = (_wilson(hits, trials, z) for z in (-_CONFIDENCE, _CONFIDENCE))
            # Not clearly short of it, and on enough rows to rule out a large shortfall.
            least = target - min(_LARGEST_SHORTFALL, 1 - target)
            supported = bool(high >= target and low >= least)
    if rule == "error_costs":
        costs = cost_matrix(target, library.classes)
        figures["cost"] = cost = weights @ costs[labels, decisions] / rows
        of_one_class = np.bincount(labels, weights, len(costs)) @ costs / rows
        supported = cost < of_one_class.min() - 1e-9 * np.ptp(costs)
    return Achieved(**figures, supported=bool(supported))


def serves_better(point: OperatingPoint, ours: Achieved, theirs: Achieved) -> bool:
    """Whether our decisions cost less, or come closer to a target that theirs do not support."""
    if ours.cost is not None and theirs.cost is not None:
        return ours.cost < theirs.cost
    rule, target = rule_of(point)

    def shortfall(figures: Achieved) -> float:
        gap: float = target - (getattr(figures, rule.removeprefix("min_")) or 0)
        return abs(gap) if rule == "alert_rate" else max(gap, 0)

    return not theirs.supported and shortfall(ours) < shortfall(theirs)


def _effective(weights: Floats) -> Floats:
    """Scaled to add up to Kish's effective number of rows, so that their sums act as counts."""
    weights = weights / weights.max()
    return np.asarray(weights * (weights.sum() / (weights @ weights)))


def _wilson(hits: Floats, trials: Floats, z: float) -> Floats:
    """Wilson's bound on a share, `z` standard errors above it. With no trials, 0 or 1."""
    spread = np.sqrt(np.maximum(hits * (trials - hits), 0) / np.maximum(trials, 1e-300) + z * z / 4)
    return np.asarray((hits + z * z / 2 + z * spread) / (trials + z * z))
