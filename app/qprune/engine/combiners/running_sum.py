"""`vote`, `mean` and `weighted_mean` for a search that adds one member at a time."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.scorer import Scorer
from qprune.engine.recipe.combiners import TIE_BREAK
from qprune.engine.scoring.jit import kernel, summing_kernel
from qprune.engine.scoring.problem import Problem

_ROWS_A_BATCH = 2**22
_MOST_IN_A_BATCH = 256


class _Sum(NamedTuple):
    members: Members
    terms: Floats
    weight: float


class RunningSum(Scorer):
    """Combines a subset with one pass over the rows, if it has just combined its parent."""

    def __init__(self, problem: Problem, name: str, state: State | None = None) -> None:
        super().__init__(problem, name)
        self._vote = self._combiner.votes
        self._add = _add_rows if problem.task.sums_to_one else _add_values
        self._empty = _Sum((), np.zeros(problem.predictions.shape[1:]), 0.0)
        self._parent = self._last = self._empty
        self._combined, self._signed_weights = np.empty_like(self._empty.terms), None
        if problem.task.has_threshold and (measure := problem.measure).metric.counts_rows_right:
            self._signed_weights = measure.weights * (2 * measure.rows.targets - 1)
            """What calling each row positive adds to the weight of the rows that are right."""

    def combine(self, members: Members) -> Floats:
        self.total(members[:-1])
        self._last = self._extend(self._parent, members[-1])
        task = self._problem.task
        return task.normalise(self._combined) if task.has_levels else self._combined

    def total(self, members: Members) -> Floats:
        """The sum of the members' terms, which becomes the parent of the next subset."""
        if members == self._last.members:
            self._parent = self._last
        elif members != self._parent.members:
            self._parent = self._empty
            for model in members:
                self._parent = self._extend(self._parent, model)
        return self._parent.terms

    def merits_along(self, members: Members, known: int) -> list[float]:
        """A binary ensemble's accuracy takes one pass for a batch of members."""
        problem, measure = self._problem, self._problem.measure
        if self._signed_weights is None:
            return super().merits_along(members, known)
        batch = members[known:][: min(_ROWS_A_BATCH // problem.library.rows + 1, _MOST_IN_A_BATCH)]
        terms, weights = self.total(members[:known]).copy(), list(map(self._weight, batch))
        totals = np.cumsum([self._parent.weight, *weights])[1:]
        ballots = np.array(batch), np.array(weights), totals / 2
        hits = _hits_along(terms, problem.predictions, ballots, self._vote, self._signed_weights)
        self._last = _Sum(members[:known] + batch, terms, float(totals[-1]))
        return list(((measure.support[0] + hits) / measure.total_weight).tolist())

    def _extend(self, parent: _Sum, model: int) -> _Sum:
        weight, terms = self._weight(model), np.empty_like(parent.terms)
        total = parent.weight + weight
        own = self._problem.predictions[model]
        self._add(parent.terms, own, self._vote, weight, total, terms, self._combined)
        return _Sum((*parent.members, model), terms, total)


@kernel
def _term(p: float, is_chosen: bool, vote: bool) -> float:
    return (1 - TIE_BREAK) * is_chosen + TIE_BREAK * np.float64(p) if vote else np.float64(p)


@summing_kernel
def _sum_above(p: Floats, cut: float, weights: Floats) -> float:
    total = 0.0
    for i in range(len(p)):
        total += weights[i] if p[i] > cut else 0.0
    return total


@kernel
def _hits_along(
    terms: Floats, p: Floats, ballots: tuple[Ints, Floats, Floats], vote: bool, signed: Floats
) -> Floats:
    """`ballots` are the models, their weights, and the sum that wins once each has joined."""
    models, weights, majorities = ballots
    hits = np.empty(len(models))
    for j, model in enumerate(models):
        own, weight = p[model], weights[j]
        for i in range(len(own)):
            terms[i] += weight * _term(own[i], own[i] > 0.5, vote)
        hits[j] = _sum_above(terms, majorities[j], signed)
    return hits


@kernel
def _add_values(
    parent: Floats, p: Floats, vote: bool, weight: float, total: float, terms: Floats, mean: Floats
) -> None:
    for i in range(p.size):  # quantiles add up as so many separate values
        own = float(p.flat[i])
        terms.flat[i] = parent.flat[i] + weight * _term(own, own > 0.5, vote)
        mean.flat[i] = terms.flat[i] / total


@kernel
def _add_rows(
    parent: Floats, p: Floats, vote: bool, weight: float, total: float, terms: Floats, mean: Floats
) -> None:
    for i in range(len(p)):
        choice = 0
        if vote:
            for c in range(1, p.shape[1]):
                if p[i, c] > p[i, choice]:
                    choice = c
        total = 0.0  # uploaded rows sum to 1 only roughly
        for c in range(p.shape[1]):
            terms[i, c] = parent[i, c] + weight * _term(p[i, c], c == choice, vote)
            total += terms[i, c]
        for c in range(p.shape[1]):
            mean[i, c] = terms[i, c] / total
