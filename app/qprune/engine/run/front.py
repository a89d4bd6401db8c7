"""The front: ensembles that trade score for size or cost."""

import math
import time
from collections.abc import Iterator
from itertools import compress

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.recipe import Recipe
from qprune.engine.results import FrontPoint
from qprune.engine.run.estimate import fixed_subsets
from qprune.engine.run.outcome import Outcome
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import PerRowSearch
from qprune.engine.spec.fit_size import CACHED_NUMBERS

HURRIED_SECONDS = 0.15
"""For each of the single models' scores and the front, when a cancel cannot wait for them."""
_LATE_SECONDS = 1.0
"""For the front, which may have to refit its ensembles, when the search ran out of time."""
_MOST_VALUES = 5e7
"""Predictions to read for the whole front. Past that it is thinned, to keep a cancel quick."""
_MOST_MEMBERS = 2000
_FEWEST_POINTS = 6
_TIE = 1e-12


def front(outcome: Outcome) -> list[FrontPoint]:
    """The best of each size as `size-N`, then any others that nothing cheaper beats as `cost-N`.

    The policy, a baseline or the answer without a member replaces a point that it beats.
    """
    problem, search, best = outcome.problem, outcome.search, outcome.best
    limits, merit = problem.limits, problem.measure.merit
    scored = [(outcome.policy.ensemble, outcome.policy.score)] if outcome.policy else []
    if isinstance(search, PerRowSearch):
        return _cascade_front(outcome, search, scored)
    scored += [point for out, point in outcome.without_each.items() if out not in limits.include]
    points = sorted([*_alternatives(outcome), *scored], key=lambda point: -merit(point[1]))
    points.insert(0, (best.ensemble, best.score))
    allowed = limits.allow_alone(outcome.singles.leader), limits.allow(limits.candidates)
    baselines = compress(outcome.singles.baseline_recipes(), allowed)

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
    return [FrontPoint.of(name, *point) for name, point in named.items()]


def _cascade_front(
    outcome: Outcome, search: PerRowSearch, scored: list[tuple[Recipe, float]]
) -> list[FrontPoint]:
    """`cascade-N` and then `fixed-N`, each in rising order of cost, with any held-out figures."""
    problem, scores, held_out, front = outcome.problem, {}, {}, []
    if not outcome.cancelled:  # which cannot wait for a pass for each point
        fixed = fixed_subsets(problem, outcome.search, outcome.singles.leader)
        scores = dict([*map(problem.assess, search.trade_offs()[0]), *fixed, *scored])
        held_out = outcome.validation.front_figures() if outcome.validation else {}
    scores[outcome.best.ensemble] = outcome.best.score
    for kind, has_stages in ("cascade", True), ("fixed", False):
        recipes = sorted((r for r in scores if bool(r.stages) == has_stages), key=lambda r: r.cost)
        for number, recipe in enumerate(recipes, 1):
            front.append(point := FrontPoint.of(f"{kind}-{number}", recipe, scores[recipe]))
            point.held_out_score, point.held_out_cost = held_out.get(recipe, (None, None))
    return front


def _alternatives(outcome: Outcome) -> Iterator[tuple[Recipe, float]]:
    """The search's other subsets. A job that must end soon leaves out the larger ones."""
    problem, search, subsets = outcome.problem, outcome.search, outcome.search.alternatives()
    if outcome.fell_back and search.best is not None:
        subsets.append(search.best.members)
    chosen = set(problem.limits.members_of(outcome.best.ensemble))
    seconds = _LATE_SECONDS if outcome.cut_short else math.inf
    deadline = time.perf_counter() + (HURRIED_SECONDS if outcome.cancelled else seconds)
    for members in _thinned(problem, [s for s in dict.fromkeys(subsets) if set(s) != chosen]):
        if time.perf_counter() < deadline:
            yield problem.assess(search.recipe(members))


def _thinned(problem: Problem, subsets: list[Members]) -> list[Members]:
    """The smallest subsets, and an even spread of the rest, for half of the allowance each."""
    subsets.sort(key=len)
    allowance = min(_MOST_MEMBERS, _MOST_VALUES / math.prod(problem.predictions.shape[1:]))
    spent = np.cumsum([len(members) for members in subsets])
    if problem.spec.params.get("combiner") == "logistic":  # a member has classes² coefficients
        allowance = min(allowance, CACHED_NUMBERS / problem.summary.outputs**2)
    if len(subsets) <= _FEWEST_POINTS or spent[-1] <= allowance:
        return subsets
    small = max(1, int(np.searchsorted(spent, allowance / 2)))
    stride = int(np.ceil((spent[-1] - spent[small - 1]) / (allowance / 2)))
    return subsets[:small] + subsets[small :: min(stride, len(subsets) // 2)]
