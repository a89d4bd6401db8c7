"""How a run ended: what its conclusion, findings, reasons and decision are drawn from."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qprune.engine.numerals import number, number_pair
from qprune.engine.recipe import Recipe
from qprune.engine.results import Achieved, ClassChange, FrontPoint, Snapshot
from qprune.engine.run.estimate import CrossValidation
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.scoring.decisions import achieved
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Search
from qprune.engine.spec.fit_size import MOST_WORK_AT_ONCE, FitSize
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.operating_point import rule_of

MOST_TO_LEAVE_OUT = 20
_MOST_CHANGES = 10


@dataclass
class Outcome:
    problem: Problem
    search: Search
    singles: SingleModelScores
    validation: CrossValidation | None
    """None unless it is done."""
    best: Snapshot
    policy: Snapshot | None
    cancelled: bool
    front: list[FrontPoint] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.baselines, self.cut_short = self.singles.baselines(), self.search.stop_reason is None
        self.comparison = self.validation.comparison if self.validation else None
        self.estimate = self.comparison.estimate if self.comparison else None
        self.fell_back = bool(self.estimate and self.estimate.fell_back)
        self.corrections = _class_changes(self.problem, self.best.ensemble)

    @cached_property
    def without_each(self) -> dict[int, tuple[Recipe, float]]:
        """For each member, the others as the search refits them. Empty if that would take long."""
        problem, method = self.problem, METHODS[self.problem.spec.method]
        if not method.learns or method.is_per_row or self.cancelled:
            return {}
        members = problem.limits.members_of(self.best.ensemble)
        # To leave a member out, the `logistic` combiner fits each of the later ones again.
        work = FitSize.of(problem.summary, len(members)).work * len(members) ** 2 / 2
        is_slow = problem.spec.params.get("combiner") == "logistic" and work > 4 * MOST_WORK_AT_ONCE
        if is_slow or not 1 < len(members) <= MOST_TO_LEAVE_OUT:
            return {}
        rests = {out: tuple(m for m in members if m != out) for out in members}
        return {out: problem.assess(self.search.recipe(rest)) for out, rest in rests.items()}

    def against(self, ours: float, theirs: float) -> str:
        """Two scores, for a sentence."""
        return f"{self.problem.spec.metric} {number_pair(ours, theirs, 'against')}"

    def against_single(self) -> str:
        assert self.comparison is not None
        return self.against(self.comparison.scores["ensemble"], self.comparison.scores["single"])

    def trade_off(self) -> str:
        if not (self.comparison and self.comparison.loses_on_purpose):
            return ""
        return (
            f"It gives up some {self.problem.spec.metric} on purpose, to meet the operating point "
            "better than the best single model does."
        )

    @cached_property
    def at_operating_point(self) -> tuple[str, bool]:
        """What the decisions achieve, and whether that is what was asked for."""
        problem, recipe = self.problem, self.best.ensemble
        if not (point := problem.spec.operating_point):
            return "", True
        rows, figures = "held-out rows", self.estimate and self.estimate.operating_point
        if not figures:
            decisions = problem.decisions(recipe)
            rows, figures = "the uploaded rows", achieved(point, decisions, problem.library)
        text = f"On {rows} its decisions have {_describe(figures)}."
        if figures.supported:
            return text, True
        rule, target = rule_of(point)
        if "error_costs" in point:
            why = "always predicting one class costs no more. Check the costs and the models."
        elif target == 1 and rule != "alert_rate":
            why = "no number of rows can prove that there will be no errors. Ask for less than 1."
        else:
            why = (
                f"the decisions miss the target of {target:g}, or there are too few rows to "
                "confirm it. Change the target, or send more rows."
            )
        return f"{text} The rows cannot support this `{rule}`: {why}", False


def _class_changes(problem: Problem, recipe: Recipe) -> list[ClassChange] | None:
    """The most common first. None if the recipe and its stages have no correction."""
    stages = recipe.stages and tuple(replace(stage, correction=None) for stage in recipe.stages)
    if recipe.correction is None and stages == recipe.stages:
        return None
    plain = replace(recipe, correction=None, stages=stages)
    names, weights = problem.library.classes, problem.library.row_weights
    before, after = map(problem.decisions, (plain, recipe))
    shares = np.bincount(before * len(names) + after, weights * (before != after)) / weights.sum()
    common = np.argsort(-shares, kind="stable")[: min(_MOST_CHANGES, np.count_nonzero(shares))]
    return [
        ClassChange(before=names[i // len(names)], after=names[i % len(names)], share=shares[i])
        for i in common.tolist()
    ]


def _describe(figures: Achieved) -> str:
    names = "a mean cost", "a precision", "a recall", "an alert rate"
    values = figures.cost, figures.precision, figures.recall, figures.alert_rate
    pairs = zip(names, values, strict=True)
    *first, last = (f"{text} of {number(v, 3)}" for text, v in pairs if v is not None)
    return f"{', '.join(first)} and {last}" if first else last
