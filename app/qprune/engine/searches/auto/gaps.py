"""`auto` on a library with gaps: a ranked list of forecasters who come and go, or the blend."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Bools, Floats, Members, OneHot, stored
from qprune.engine.checkpoint import State
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import gram
from qprune.engine.searches.auto.reference import WILD
from qprune.engine.searches.auto.search import Auto
from qprune.engine.searches.search import Found, Search
from qprune.engine.spec.params import AutoParams

_USUAL_ABSENCE = 0.03
"""Gaps are usual if the candidates lack this share of the rows since they joined, on average."""
_OFTEN_ABSENT = 0.25
"""A model that is absent this much more than the median candidate can only stand in."""
_COMPARED_VALUES = 2**22
_MOST_MEMBERS = 8
_TRIM = 2.0
"""In median absolute deviations from the row's median."""
_ABSENCE_PRICE = 0.1
"""The share by which a model's loss counts more in the ranking, if it is always absent."""
_FAR_AHEAD = 0.8
"""A model with this share of the list's loss, or less."""


def start(problem: Problem, params: AutoParams, state: State | None) -> Search:
    """The search that suits the library's gaps, if it has any.

    The list is the safer one where skill and attendance drift. It can neither recalibrate
    probabilities nor follow one model that is far ahead.
    """
    if problem.attendance is None:
        return Auto(problem, params, state)
    absence = problem.attendance.absence[list(problem.limits.candidates)]
    is_forecast = problem.library.times is not None and not problem.task.has_classes
    if is_forecast and absence.mean() > _USUAL_ABSENCE:
        ranked = RankedList(problem, params)
        if not ranked.dilutes_leader:
            return ranked
    return FilledAuto(problem, params, state)


def ranking(problem: Problem) -> list[int]:
    """The models that may run, best first by their loss on common rows, without the wild ones."""
    assert problem.attendance is not None
    losses = problem.upload_losses * (1 + _ABSENCE_PRICE * problem.attendance.absence)
    limits = problem.limits
    ranked = sorted(limits.pool, key=losses.__getitem__)
    usual = np.median(losses[list(limits.candidates)])
    return [*limits.include, *([m for m in ranked if losses[m] <= WILD * usual] or ranked)]


class RankedList(Search):
    """Each row averages the best few models that are present. It has its answer from the start.

    Fitted weights would suit a set of models that the next rows will not have.
    """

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


class FilledAuto(Auto):
    """Searches a copy of the library whose gaps are filled, and gives its recipes stand-ins."""

    def __init__(self, problem: Problem, params: AutoParams, state: State | None) -> None:
        assert problem.attendance is not None
        limits, absence = problem.limits, problem.attendance.absence
        most = np.median(absence[list(limits.pool or limits.include)]) + _OFTEN_ABSENT
        regular = [limits.names[m] for m in limits.candidates if absence[m] <= most]
        whole = problem.changed(filled(problem), candidates=regular)
        super().__init__(whole, params, state, with_gaps=problem)

    def recipe(self, members: Members) -> Recipe:
        """With the stand-ins that the uploaded rows need, each at the members' mean weight."""
        problem, recipe = self._uploaded, super().recipe(members)
        present, stand_ins = problem.library.present, []
        assert present is not None
        short = (~present[list(members)]).sum(0)
        takes_gaps = COMBINERS[recipe.combiner].takes_gaps
        if recipe is self._kept and (incumbent := find_incumbent(problem)):
            recipe = incumbent.recipe  # whose stand-ins may be models that are often absent
            if recipe.stand_ins or not (takes_gaps and short.any()):
                return recipe
        for model in ranking(problem):
            if model not in members and short[present[model]].any():
                stand_ins.append(model)
                short = np.maximum(short - present[model], 0)
        weight = float(np.mean([member.weight for member in recipe.members]))
        return problem.with_stand_ins(recipe, dict.fromkeys(stand_ins, weight))


def filled(problem: Problem) -> Library:
    """Each gap takes the prediction of the most similar candidate that has the row.

    A model then beats that twin only on rows of its own. The row's median would not do: it is a
    good model itself, and would be credited to whoever is absent most.
    """
    library, limits = problem.library, problem.limits
    present, source = library.present, stored(library.predictions)
    assert present is not None
    donors, values = np.array(limits.include + limits.pool), np.array(source)
    distances = _distances(problem, present)[:, donors]
    constant = problem.measure.constant
    if isinstance(library.predictions, OneHot):
        constant = np.asarray(constant.argmax())
    for model in np.flatnonzero(~present.all(1)):
        rows = np.flatnonzero(~present[model])
        for donor in donors[distances[model].argsort(kind="stable")]:
            has = present[donor, rows]
            values[model, rows[has]], rows = source[donor, rows[has]], rows[~has]
            if not len(rows):
                break
        values[model, rows] = constant
    return library.holding(values)


def _distances(problem: Problem, present: Bools) -> Floats:
    """[models, models]: the mean squared difference on a sample of the rows that both have."""
    rows = slice(None, None, problem.predictions.size // _COMPARED_VALUES + 1)
    has = present[:, rows].astype(float)
    values = np.nan_to_num(problem.predictions[:, rows] - problem.measure.constant)
    values = values.reshape(*has.shape, -1) * has[..., None]
    squares, common = np.square(values).sum(2) @ has.T, has @ has.T
    return np.where(common > 0, (squares + squares.T - 2 * gram(values)) / common.clip(1), np.inf)
