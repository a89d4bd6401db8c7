"""A cascade's table, and what can be wrong with it after a person has edited it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from qprune.engine.recipe.file import unwritten
from qprune.engine.tasks import TASKS
from qprune.errors import listing

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

CASCADE_FORMAT = 4
"""Of a recipe with `stages`, whether or not it has `error_costs`."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Up to this doubt, run that model, or stop if there is none."""

    doubt: float
    run: str | None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """The answer after some members have run, in any order, and what to do next."""

    after: tuple[str, ...]
    weights: tuple[float, ...]
    """In the order of `after`. With `intercepts` and the recipe's `clip`, as in `log_linear`."""
    intercepts: tuple[float, ...]
    rules: tuple[Rule, ...]
    """In rising order of doubt. The last one has the doubt 1."""
    correction: tuple[tuple[float, ...], ...] | None = unwritten(None)
    """As a `log_linear` recipe's, for the models in `after`."""

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same stage, with these models under new names."""
        rules = (replace(r, run=r.run and names.get(r.run, r.run)) for r in self.rules)
        return replace(self, after=tuple(names.get(m, m) for m in self.after), rules=tuple(rules))


def first_fault(recipe: "Recipe") -> str | None:
    """The rest of a sentence that starts with "The recipe", or None if nothing is wrong."""
    if recipe.combiner == "cascade":
        return next(_faults(recipe), None)
    if recipe.stages is not None:
        return f"has `stages`, which the combiner {recipe.combiner!r} would ignore"
    return None


def _faults(recipe: "Recipe") -> Iterator[str]:
    """Each check relies on those before it."""
    if not TASKS[recipe.task].has_classes:
        yield f"is a cascade, which needs classes, but its task is {recipe.task}"
    if recipe.format < CASCADE_FORMAT:
        yield f"is a cascade, so its `format` must be {CASCADE_FORMAT}, not {recipe.format}"
    for name, value in (("clip", recipe.clip), ("doubt_peak", recipe.doubt_peak)):
        if value is None or not 0 < value < 1:
            yield f"has the `{name}` {value}, but a cascade needs one between 0 and 1"
    members, stages = [member.model for member in recipe.members], recipe.stages or ()
    if len(set(members)) < len(members):
        yield f"has the members {listing(members)}, but may list each only once"
    for member in recipe.members:
        if member.share is not None and not 0 <= member.share <= 1 + 1e-9:
            yield f"gives {member.model!r} the `share` {member.share}, which is not from 0 to 1"
        if strays := sorted(set(member.requires) - {*members, *recipe.requires}):
            yield f"says that {member.model!r} reads {listing(strays)}, which `requires` lacks"
    if not stages or len(stages[0].after) != 1:
        yield "is a cascade, so its first stage must have exactly one model in `after`"
    sets = [frozenset(stage.after) for stage in stages]
    reached = {sets[0]}
    for i, stage in enumerate(stages):
        place = f"has a fault in `stages[{i}]`, after {listing(stage.after)}"
        yield from (f"{place}: {fault}" for fault in _stage_faults(recipe, stage, members))
        if sets.index(sets[i]) < i:
            yield f"{place}: `stages[{sets.index(sets[i])}]` has the same `after`"
        for model in (rule.run for rule in stage.rules if rule.run is not None):
            reached.add(following := sets[i] | {model})
            if following not in sets:
                yield f"{place}: a rule runs {model!r}, and no stage says what follows"
    for i, stage in enumerate(stages):
        if sets[i] not in reached:
            yield f"has no rule that leads to `stages[{i}]`, after {listing(stage.after)}"
    if idle := [model for model in members if not any(model in own for own in sets)]:
        yield f"has no stage that runs its member {listing(idle)}"


def _stage_faults(recipe: "Recipe", stage: Stage, members: list[str]) -> Iterator[str]:
    runs = [rule.run for rule in stage.rules if rule.run is not None]
    if strays := [model for model in (*stage.after, *runs) if model not in members]:
        yield f"{strays[0]!r} is not one of the members {listing(members)}"
    if len(set(stage.after)) < len(stage.after) or set(runs) & set(stage.after):
        yield "it runs a model twice"
    outputs = TASKS[recipe.task].outputs(len(recipe.classes or ()))
    for name, count in (("weights", len(stage.after)), ("intercepts", outputs)):
        numbers = getattr(stage, name)
        if len(numbers) != count or not (np.abs(numbers) < 1e100).all():
            yield f"its `{name}` must be {count} finite number{'s' * (count > 1)}"
    if (matrix := stage.correction) is not None:
        rows = len(stage.after) * outputs + 1
        if recipe.task != "multiclass":
            yield "only a multiclass cascade can have a `correction`"
        if [*map(len, matrix)] != [outputs] * rows or not (np.abs(matrix) < 1e100).all():
            yield f"its `correction` must be {rows} rows of {outputs} finite numbers"
    doubts = [rule.doubt for rule in stage.rules]
    if doubts[-1:] != [1] or doubts[0] < 0 or not (np.diff(doubts) > 0).all():
        yield f"its rules have the doubts {doubts}, which must rise from 0 or more and end at 1"
