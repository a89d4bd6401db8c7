"""`forward_selection`: greedy selection with replacement (Caruana et al. 2004)."""

import math
from collections import Counter

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.checkpoint import State
from qprune.engine.combiners.running_sum import RunningSum
from qprune.engine.recipe import Recipe
from qprune.engine.row_metrics import PROBABILITY_FLOOR, RowMetrics
from qprune.engine.scoring.jit import summing_kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.params import ForwardSelectionParams

_NUMBERS_A_STEP = 2**21
_TIE = 1e-12
"""Scores that are this close, relative to their size, differ only by rounding."""


class ForwardSelection(BaselineMethod):
    """A round adds to a bag the model that gives its mean the best score. A step tries a few."""

    def __init__(
        self, problem: Problem, params: ForwardSelectionParams, state: State | None
    ) -> None:
        self._rounds = params.rounds
        self._sums = RunningSum(problem, "mean")
        self._sign = 1 if problem.metric.higher_is_better else -1
        self._block = math.ceil(_NUMBERS_A_STEP / math.prod(problem.predictions.shape[1:]))
        bag = list(problem.limits.include)
        super().__init__(problem, state, bag=bag, tried=[], best_length=len(bag), best_score=None)
        if bag and state is None:
            self._work["best_score"] = self._score(bag)

    def _score(self, bag: list[int]) -> float:
        return self._sign * self._problem.measure.score(self._sums.combine(tuple(bag)))

    def scores_with_each(self, bag: list[int], models: list[int]) -> list[float]:
        """As `_score` of the bag with each model added, in one compiled pass if there is one."""
        problem, measure, size = self._problem, self._problem.measure, len(bag) + 1
        kernels = {RowMetrics.squared_errors: _squared_errors, RowMetrics.log_losses: _log_losses}
        if measure.metric.by_row not in kernels or problem.task.sums_to_one:
            return [self._score([*bag, model]) for model in models]
        sums_of = kernels[measure.metric.by_row]
        rest = self._sums.total(tuple(bag)) / size - measure.rows.targets
        sums = sums_of(rest, 1 / size, problem.predictions, np.array(models), measure.weights)
        means = (sums / measure.total_weight).tolist()
        return [self._sign * measure.metric.of_mean(mean) for mean in means]

    def _compute(self) -> float:
        work = self._work
        bag, tried = work["bag"], work["tried"]
        members = tuple(sorted(set(bag)))
        options = [*members, *self._limits.open(members)]  # in the order that settles a tie
        tried += self.scores_with_each(bag, options[len(tried) : len(tried) + self._block])
        if len(tried) == len(options):
            top = max(tried)
            bag.append(options[np.argmax(np.array(tried) >= top - _TIE * abs(top))])
            tried.clear()
            score = self._score(bag)  # which also makes the bag's sum the running one
            if work["best_score"] is None or score > work["best_score"] + _TIE * abs(score):
                work["best_length"], work["best_score"] = len(bag), score
        return (len(bag) - len(self._limits.include) + len(tried) / len(options)) / self._rounds

    def _answer(self) -> Recipe:
        counts = Counter(self._work["bag"][: self._work["best_length"]])
        weights = [count / counts.total() for count in counts.values()]
        return self._problem.recipe("weighted_mean", tuple(counts), weights)

    def _can_answer_early(self) -> bool:
        return bool(self._work["bag"])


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
