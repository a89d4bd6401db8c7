"""`auto` on a library with gaps: a ranked list of forecasters who come and go, or the blend."""

import numpy as np

from qprune.engine.arrays import Bools, Floats, Members, OneHot, stored
from qprune.engine.checkpoint import State
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import gram
from qprune.engine.searches.auto.ranked_list import RankedList, ranking
from qprune.engine.searches.auto.search import Auto
from qprune.engine.searches.search import Search
from qprune.engine.spec.params import AutoParams

_USUAL_ABSENCE = 0.03
"""Gaps are usual if the candidates lack this share of the rows since they joined, on average."""
_OFTEN_ABSENT = 0.25
"""A model that is absent this much more than the median candidate can only stand in."""
_COMPARED_VALUES = 2**22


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
    constant = (
        np.asarray(constant.argmax()) if isinstance(library.predictions, OneHot) else constant
    )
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
