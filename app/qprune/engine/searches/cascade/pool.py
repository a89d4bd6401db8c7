"""The few models among which a cascade chooses, and the answer of each subset of them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.journal import Journal, Work
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import doubt
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.correction import corrected
from qprune.engine.searches.auto.features import Blend
from qprune.engine.searches.auto.guide import LogLinear, blend_recipe
from qprune.engine.searches.auto.search import Auto
from qprune.engine.searches.cascade.learning import BINS, Subset, positions, subset_of
from qprune.engine.searches.cascade.regret import Sample
from qprune.engine.spec.limits import Limits

_POOL = 7
"""Models in the pool. Without a budget there is one more, beside those of `auto`."""
_MOST_FITTED_EXACTLY = 2
"""So few models are far from the reference, where its expansion is poor."""
_LEAST_LOSS = 20.0
"""In nats over all rows: a smaller loss of the reference is mostly noise, and counts as this."""
_COST_PRICES = (0.0003, 0.001, 0.004, 0.016, 0.06, 0.25)
"""For a whole budget's worth of cost, in shares of the loss: from careless to very thrifty."""
_MEMBER_PRICE = 0.001
_LONGEST_PATH = 12

_T = TypeVar("_T")


def once(journal: Journal, compute: Callable[[], _T]) -> Work[_T]:
    """One step of the work, unless the checkpoint has its result."""

    def step() -> Work[_T]:
        yield
        return compute()

    return journal.once(step())


class _WideGuide(LogLinear):
    shortlist_size = 2 * LogLinear.shortlist_size


class Pool:
    """A subset is a mask over `models`. Each also has the models in `include`, which run first."""

    def __init__(self, problem: Problem, auto: Auto, journal: Journal) -> None:
        self.problem, self._auto, self._journal = problem, auto, journal
        self.models: Members = ()
        self.subsets: dict[int, Subset] = {}
        self.answers: dict[Members, Recipe] = {}

    def members(self, mask: int) -> Members:
        return (*self.problem.limits.include, *(self.models[at] for at in positions(mask)))

    def choose(self, survivors: Members, cost_unit: float) -> Work[None]:
        """Once `auto` has ended, choose the models and what their answers are held against."""
        problem, limits, of_auto = self.problem, self.problem.limits, self._auto.best.members
        reference, wanted = self._auto.guide.reference, tuple(self._auto.guide.models.tolist())
        # A model that costs more than the budget can still run on a few rows.
        any_cost = problem.changed(max_cost=None).limits
        self._guide = _WideGuide(reference, any_cost, wanted + survivors)
        yield from LogLinear.prepare([self._guide], reference, self._journal)

        ranked, most = _ranked(self._guide, limits, cost_unit), _POOL
        if problem.spec.max_cost is None:  # it has to come near `auto`, and so needs its models
            ranked, most = (*of_auto[: _POOL - 1], *ranked), _POOL + 1
        most = min(most, max(1, (problem.max_states // BINS).bit_length() - 1))
        self.models = tuple(m for m in dict.fromkeys(ranked) if m not in limits.include)[:most]

        # The reference is `auto`'s, or the corrected blend of the models in question if that pays.
        models, weights, intercepts = reference.blend
        used = weights[0] > 0
        used[weights.argmax()] = True
        blend = Blend(models[used], weights[:, used], intercepts)
        recipe = blend_recipe(problem, reference.features, blend)
        if problem.task.sums_to_one:
            in_question = dict.fromkeys((*limits.include, *self.models, *of_auto, *survivors))
            plain = yield from self._blend(tuple(in_question))
            trial = yield from corrected(problem, plain, self._journal)
            recipe = trial.recipe if trial.recipe.correction else recipe
        self._corrects = bool(recipe.correction)
        unit = max(reference.loss, _LEAST_LOSS) / reference.rows
        self.sample = Sample(problem, problem.tuned(recipe), unit)
        self.subsets[0] = subset_of(0.0, np.zeros(len(self.sample.rows)), None)

    def add(self, mask: int) -> Work[float]:
        """Make a subset a state. Returns its answer's mean regret."""
        fixed = yield from self.fit(self.members(mask))
        answer = self.sample.pool_answer(fixed)
        regrets = self.sample.regrets(answer)
        doubts = doubt(self.problem.task, answer, self.sample.doubt_peak)
        self.subsets[mask] = subset_of(fixed.cost, doubts, regrets)
        return float(regrets.mean())

    def fit(self, members: Members) -> Work[Recipe]:
        """The members' answer, with a correction if the reference has one."""
        fixed = yield from self._blend(members)
        if self._corrects:
            matrix = yield from once(self._journal, lambda: self.sample.correction(fixed).tolist())
            fixed = replace(fixed, correction=tuple(map(tuple, matrix)))
        self.answers[members] = fixed
        return fixed

    def _blend(self, members: Members) -> Work[Recipe]:
        """Fit a subset to the reference's predictions."""
        is_exact = len(members) <= _MOST_FITTED_EXACTLY or members == self._auto.best.members
        fit = self._guide.fitted if is_exact else self._guide.expanded
        numbers = yield from once(self._journal, lambda: [part.tolist() for part in fit(members)])
        return blend_recipe(self.problem, self._guide.features, Blend(*map(np.array, numbers)))


def _ranked(guide: LogLinear, limits: Limits, budget: float) -> Members:
    """The shortlisted models that come early on greedy paths, the earliest first.

    A path starts from `include`, or else with a model that every row can afford.
    """
    models, votes = guide.models, defaultdict[int, float](float)
    for cost_price in _COST_PRICES:
        path = np.arange(len(limits.include))
        for place in range(1, _LONGEST_PATH):
            members = tuple(models[path].tolist())
            costs = np.array(limits.with_each(members)[1])[models] - limits.cost(members)
            rewards = guide.gains.of(path[None])[1][0]
            rewards = rewards - cost_price * costs / budget - _MEMBER_PRICE
            rewards[path] = -np.inf
            if not members:
                rewards[~np.isin(models, limits.pool)] = -np.inf
            elif rewards.max() <= 0:
                break
            path = np.append(path, rewards.argmax())
            votes[int(models[path[-1]])] += 1 / place
    return tuple(sorted(votes, key=lambda model: -votes[model]))
