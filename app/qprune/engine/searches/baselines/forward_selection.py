"""`forward_selection`: greedy selection with replacement (Caruana et al. 2004)."""

import math
from collections import Counter

import numpy as np

from qprune.engine.checkpoint import State
from qprune.engine.combiners.running_sum import RunningSum
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.additions import scores_with_each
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
        super().__init__(problem, state)

    def _begin(self) -> State:
        bag = list(self._limits.include)
        score = self._score(bag) if bag else None
        return {"bag": bag, "tried": [], "best_length": len(bag), "best_score": score}

    def _score(self, bag: list[int]) -> float:
        return self._sign * self._problem.measure.score(self._sums.combine(tuple(bag)))

    def _scores(self, bag: list[int], models: list[int]) -> list[float]:
        problem, total = self._problem, self._sums.total(tuple(bag))
        at_once = scores_with_each(
            problem.measure, total, len(bag) + 1, problem.predictions, np.array(models)
        )
        if at_once is None:
            return [self._score([*bag, model]) for model in models]
        return [self._sign * score for score in at_once]

    def _step(self) -> float:
        work = self._work
        bag, tried = work["bag"], work["tried"]
        members = tuple(sorted(set(bag)))
        options = [*members, *self._limits.open(members)]  # in the order that settles a tie
        tried += self._scores(bag, options[len(tried) : len(tried) + self._block])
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

    def _answer_so_far(self) -> Recipe:
        return self._answer() if self._work["bag"] else super()._answer_so_far()
