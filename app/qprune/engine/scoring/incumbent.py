"""The incumbent: the ensemble that is deployed now, as this job's library and limits find it."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.numerals import number
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.decisions import achieved
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.recipes import mismatch
from qprune.errors import listing

_THRESHOLD_PRICE = 0.02
"""The share of the loss that a newly tuned threshold must remove. These rows flatter it."""
_MOVED_ALERTS = 0.1
"""At an operating point, the share of the alerts by which the old threshold may differ."""


class Incumbent:
    """`survivors` are its members that may still be used. `obstacle` says why it cannot stay."""

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self._problem, self.recipe = problem, recipe
        names, limits = dict.fromkeys(member.model for member in recipe.members), problem.limits
        positions = {limits.names[model]: model for model in limits.candidates}
        self.survivors: Members = tuple(positions[n] for n in names if n in positions)
        self.obstacle = self._find_obstacle([n for n in names if n not in positions])
        self.gained_bound = False
        """Whether `recipe` has a bound that the deployed one lacks, and crosses on these rows."""
        if self.obstacle:
            return
        # What it costs, and what must run for it, may have changed.
        size, cost = limits.size(self.survivors), limits.cost(self.survivors)
        requires = limits.inputs_of(self.survivors)
        now = replace(recipe, size=size, cost=cost, requires=requires, source=None)
        if recipe.stand_ins:
            usable = {positions[m.model]: m.weight for m in now.stand_ins if m.model in positions}
            now = replace(problem.with_stand_ins(now, usable), missing=recipe.missing)
        if recipe.stages:
            now = problem.with_costs(now, np.arange(problem.library.rows))
        # Only the method `cascade` takes `max_cost` as a bound on the mean.
        is_total = recipe.stages and not METHODS[problem.spec.method].is_per_row
        cost, verb = (cost, "has models that together cost") if is_total else (now.cost, "costs")
        if cost > limits.max_cost:
            limit = number(problem.spec.max_cost or 0)
            self.obstacle = f"it {verb} {number(cost)}, and `max_cost` is {limit}"
        if (bounded := problem.bounded(now, self.survivors)) != now:
            self.gained_bound = bool((problem.combine(now) != problem.combine(bounded)).any())
        self.recipe = bounded if self.gained_bound else now

    def may_stay(self, combiner: str) -> bool:
        """Whether `auto` may keep its weights. A job that asks for a plain average gets one."""
        is_average = COMBINERS[self.recipe.combiner].formula is COMBINERS["mean"].formula
        return not self.obstacle and (is_average or COMBINERS[combiner].recalibrates)

    def _find_obstacle(self, unusable: list[str]) -> str | None:
        library, limits, spec = self._problem.library, self._problem.limits, self._problem.spec
        if reason := mismatch(self.recipe, library):
            return reason
        if stopped := [name for name in unusable if limits.positions[name] in limits.stopped]:
            return f"the newest rows lack its member{'s' * (len(stopped) > 1)} {listing(stopped)}"
        if len(unusable) > 1:
            return f"its members {listing(unusable)} are excluded, or are not candidates"
        if unusable:
            return f"its member {listing(unusable)} is excluded, or is not a candidate"
        if lacking := [limits.names[m] for m in limits.include if m not in self.survivors]:
            return f"it lacks {listing(lacking)}, which `include` asks for"
        if (size := limits.size(self.survivors)) > limits.max_members:
            return f"it runs {size} models, and `max_members` is {spec.max_members}"
        return None

    def predicts_as(self, recipe: Recipe) -> bool:
        """Whether a recipe is the incumbent's, apart from its rule for decisions."""
        own = self.recipe
        rule = replace(recipe, threshold=own.threshold, error_costs=own.error_costs)
        return replace(rule, format=own.format) == own

    def unless_retuned(self, tuned: Recipe, score: float) -> tuple[Recipe, float]:
        """The incumbent as it stands, if `tuned` only moves a threshold that still serves."""
        problem, own = self._problem, self.recipe
        if self.obstacle or None in (own.threshold, tuned.threshold) or not self.predicts_as(tuned):
            return tuned, score
        measure, combined = problem.measure, problem.combine(own)
        own_score = measure.score_deployed(measure.as_deployed(own, combined))
        if point := problem.spec.operating_point:
            # Costs give their threshold exactly, so another one is for other costs.
            old, new = (recipe.decisions(combined) for recipe in (own, tuned))
            is_near = np.sum(old != new) <= _MOVED_ALERTS * new.sum()
            supported = achieved(point, old, problem.library).supported
            serves = "error_costs" not in point and supported and is_near
        else:
            loss = measure.metric.loss
            serves = loss(own_score) <= (1 + _THRESHOLD_PRICE) * loss(score)
        return (own, own_score) if serves else (tuned, score)


def find_incumbent(problem: Problem) -> Incumbent | None:
    """None if the spec has none."""
    recipe = problem.spec.incumbent
    return None if recipe is None else Incumbent(problem, recipe)
