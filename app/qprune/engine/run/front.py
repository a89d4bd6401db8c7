"""The front: ensembles that trade score for size or cost."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.recipe import Recipe
from qprune.engine.results import FrontPoint, Snapshot
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.fit_size import CACHED_NUMBERS, FitSize

_MOST_VALUES = 5e7
"""Predictions to read for the whole front. Past that it is thinned, to keep a cancel quick."""
_MOST_MEMBERS = 2000
_FEWEST_POINTS = 6
_TIE = 1e-12


def front(
    problem: Problem,
    best: Snapshot,
    subsets: Iterable[Members],
    recipe: Callable[[Members], Recipe],
    scored: Sequence[tuple[Recipe, float]],
    baselines: Iterable[tuple[Recipe, float]],
    seconds: float,
) -> list[FrontPoint]:
    """The best of each size as `size-N`, then any others that nothing cheaper beats as `cost-N`.

    `scored` are the result's other ensembles. One of them, or a baseline, takes the place of a
    point of its size that it beats. The larger `subsets` are left out if `seconds` pass.
    """
    merit, deadline = problem.measure.merit, time.perf_counter() + seconds
    chosen = {member.model for member in best.ensemble.members}
    others = [s for s in dict.fromkeys(subsets) if {problem.limits.names[m] for m in s} != chosen]
    in_time = takewhile(lambda _: time.perf_counter() < deadline, _thinned(problem, others))
    points = [problem.assess(recipe(members)) for members in in_time] + list(scored)
    points.sort(key=lambda point: -merit(point[1]))
    points.insert(0, (best.ensemble, best.score))

    by_size = {ensemble.size: (ensemble, score) for ensemble, score in reversed(points)}
    for rival, score in (*scored, *baselines):
        if (found := by_size.get(rival.size)) is None:
            continue
        points.append((rival, score))
        is_chosen = found[0] == best.ensemble
        if merit(score) > merit(found[1]) + _TIE and not (is_chosen and rival.cost > found[0].cost):
            by_size[rival.size] = rival, score
    named = {f"size-{size}": by_size[size] for size in sorted(by_size)}
    if problem.library.costs:
        record = -np.inf
        for point in sorted(points, key=lambda point: (point[0].cost, -merit(point[1]))):
            if merit(point[1]) > record + _TIE:
                record = merit(point[1])
                if point != by_size[point[0].size]:
                    named[f"cost-{len(named) - len(by_size) + 1}"] = point
    return [_point(name, *point) for name, point in named.items()]


def cascade_front(
    points: Iterable[tuple[Recipe, float]], held_out: Mapping[Recipe, tuple[float, float]]
) -> list[FrontPoint]:
    """`cascade-N` and then `fixed-N`, each in rising order of cost, with any held-out figures."""
    scores, front = dict(points), []
    for kind, has_stages in ("cascade", True), ("fixed", False):
        recipes = sorted((r for r in scores if bool(r.stages) == has_stages), key=lambda r: r.cost)
        for number, recipe in enumerate(recipes, 1):
            front.append(point := _point(f"{kind}-{number}", recipe, scores[recipe]))
            point.held_out_score, point.held_out_cost = held_out.get(recipe, (None, None))
    return front


def _point(name: str, recipe: Recipe, score: float) -> FrontPoint:
    return FrontPoint(id=name, size=recipe.size, cost=recipe.cost, score=score, ensemble=recipe)


def _thinned(problem: Problem, subsets: list[Members]) -> list[Members]:
    """The smallest subsets, and an even spread of the rest, for half of the allowance each."""
    subsets.sort(key=len)
    allowance = min(_MOST_MEMBERS, _MOST_VALUES / math.prod(problem.predictions.shape[1:]))
    spent = np.cumsum([len(members) for members in subsets])
    if problem.spec.params.get("combiner") == "logistic":  # a member has classes² coefficients
        allowance = min(allowance, CACHED_NUMBERS / FitSize.of(problem.summary, 1).outputs ** 2)
    if len(subsets) <= _FEWEST_POINTS or spent[-1] <= allowance:
        return subsets
    small = max(1, int(np.searchsorted(spent, allowance / 2)))
    stride = int(np.ceil((spent[-1] - spent[small - 1]) / (allowance / 2)))
    return subsets[:small] + subsets[small :: min(stride, len(subsets) // 2)]
