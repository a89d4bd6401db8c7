"""`auto` on forecasts with usual gaps: each row averages the best few models that are present.

Fitted weights would suit a set of models that the next rows will not have.
"""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.reference import WILD
from qprune.engine.searches.search import Found, Search
from qprune.engine.spec.params import AutoParams

_MOST_MEMBERS = 8
_TRIM = 2.0
"""In median absolute deviations from the row's median."""
_ABSENCE_PRICE = 0.1
"""The share by which a model's loss counts more in the ranking, if it is always absent."""
_FAR_AHEAD = 0.8
"""A model with this share of the list's loss, or less."""


def ranking(problem: Problem) -> list[int]:
    """The models that may run, best first by their loss on common rows, without the wild ones."""
    assert problem.attendance is not None
    losses = problem.upload_losses * (1 + _ABSENCE_PRICE * problem.attendance.absence)
    limits = problem.limits
    ranked = sorted(limits.pool, key=losses.__getitem__)
    usual = np.median(losses[list(limits.candidates)])
    return [*limits.include, *([m for m in ranked if losses[m] <= WILD * usual] or ranked)]


class RankedList(Search):
    """It has its answer from the start, and no Q-table."""

    stop_reason: StopReason | None = "converged"

    def __init__(self, problem: Problem, params: AutoParams) -> None:
        self._problem, self._ranked, limits = problem, ranking(problem), problem.limits
        members = limits.include
        for model in self._ranked[len(members) :]:
            if len(members) < _MOST_MEMBERS and limits.allow((*members, model)):
                members += (model,)
        self._kept: dict[Members, Recipe] = {}
        score, loss = problem.assess(self.recipe(members))[1], problem.metric.loss
        alone = problem.assess(self.recipe(members[:1]))[1]
        self.dilutes_leader = loss(alone) < _FAR_AHEAD * loss(score)
        incumbent = find_incumbent(problem)
        if incumbent and incumbent.may_stay(params.combiner):
            own = problem.assess(incumbent.recipe)[1]
            if loss(score) >= (1 - params.switch_price) * loss(own):
                members, score = incumbent.survivors, own
                self._kept[members] = incumbent.recipe
        self._best = Found(members, problem.measure.merit(score), 1)

    def _step(self, deadline: float) -> None:
        pass

    @property
    def progress(self) -> Progress:
        return Progress(fraction=1.0)

    @property
    def best(self) -> Found:
        return self._best

    def alternatives(self) -> list[Members]:
        members = self.best.members
        return [members[:k] for k in range(max(1, len(self._problem.limits.include)), len(members))]

    def recipe(self, members: Members) -> Recipe:
        """A weight is inverse to the square of the model's loss. Every other model may stand in."""
        if members in self._kept:
            return self._kept[members]
        problem, losses = self._problem, self._problem.upload_losses
        losses = losses + 1e-6 * losses[list(members)].max() + 1e-100
        weights = (losses[list(members)].min() / losses) ** 2
        weights /= weights[list(members)].sum()
        recipe = problem.recipe("convex", members, weights[list(members)].tolist())
        recipe = replace(recipe, trim=_TRIM)
        others = {m: float(weights[m]) for m in self._ranked if m not in members}
        return problem.with_stand_ins(recipe, others)

    def state(self) -> State:
        return {}
