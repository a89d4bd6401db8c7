"""What can be wrong with a recipe, as after a person has edited it.

Each check relies on those before it, so only the first fault is asked for.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.recipe.stages import CASCADE_FORMAT, Stage
from qprune.engine.tasks import TASKS
from qprune.errors import listing

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe


def faults(recipe: "Recipe") -> Iterator[str]:
    """Each fault of a recipe whose combiner is known, as a clause for a message."""
    task, combiner = TASKS[recipe.task], COMBINERS[recipe.combiner]
    count, levels = len(recipe.classes or ()), list(recipe.quantiles or ())
    if not task.allows(count):
        yield f"it is {task.name}, so it cannot have {count} classes"
    if task.has_levels != bool(levels):
        yield f"it is {task.name}, so it cannot have {len(levels)} `quantiles`"
    if (np.diff([0, *levels, 1]) <= 0).any():
        yield f"it has the `quantiles` {levels}, which must increase within (0, 1)"
    if misfit := combiner.misfit(task):
        yield f"it has the combiner {recipe.combiner!r}, which {misfit}"
    if recipe.stand_ins and not combiner.takes_gaps:
        yield f"it has `stand_ins`, which the combiner {recipe.combiner!r} cannot use"
    if recipe.trim is not None and (recipe.trim < 0 or recipe.stages or task.sums_to_one):
        yield "it has a `trim`, which must be 0 or more, and is for no multiclass recipe or cascade"
    if recipe.is_bounded and task.name != "regression":
        yield "it has a bound, which is only for regression"
    if recipe.correction is not None:
        is_blend = recipe.combiner == "log_linear"
        yield from _correction_faults(recipe, recipe.correction, len(recipe.members), is_blend)
    if recipe.combiner == "cascade":
        yield from _cascade_faults(recipe)
    elif recipe.stages is not None:
        yield f"it has `stages`, which the combiner {recipe.combiner!r} would ignore"
    if not _passes_trial(recipe):
        yield f"it lacks members or numbers that {recipe.combiner!r} needs, or has too many"


def _cascade_faults(recipe: "Recipe") -> Iterator[str]:
    if recipe.format < CASCADE_FORMAT:
        yield f"it is a cascade, so its `format` must be {CASCADE_FORMAT}, not {recipe.format}"
    for name, value in (("clip", recipe.clip), ("doubt_peak", recipe.doubt_peak)):
        if value is None or not 0 < value < 1:
            yield f"it has the `{name}` {value}, but a cascade needs one between 0 and 1"
    members, stages = [member.model for member in recipe.members], recipe.stages or ()
    for member in recipe.members:
        if member.share is not None and not 0 <= member.share <= 1 + 1e-9:
            yield f"it gives {member.model!r} the `share` {member.share}, which is not from 0 to 1"
        if strays := sorted(set(member.requires) - {*members, *recipe.requires}):
            yield f"it says that {member.model!r} reads {listing(strays)}, which `requires` lacks"
    if not stages or len(stages[0].after) != 1:
        yield "it is a cascade, so its first stage must have exactly one model in `after`"
    sets = [frozenset(stage.after) for stage in stages]
    for i, stage in enumerate(stages):
        for fault in _stage_faults(recipe, stage, sets):
            yield f"in `stages[{i}]`, after {listing(stage.after)}, {fault}"
    reached = {frozenset([*stage.after, rule.run]) for stage in stages for rule in stage.rules}
    for i in range(1, len(stages)):
        if sets[i] not in reached:
            yield f"it has no rule that leads to `stages[{i}]`, after {listing(stages[i].after)}"
    if sorted(members) != sorted(frozenset().union(*sets)):
        yield f"it has the members {listing(members)}, but must list each model that runs, once"


def _stage_faults(recipe: "Recipe", stage: Stage, sets: list[frozenset[str]]) -> Iterator[str]:
    members = [member.model for member in recipe.members]
    runs = [rule.run for rule in stage.rules if rule.run is not None]
    if strays := [model for model in (*stage.after, *runs) if model not in members]:
        yield f"{strays[0]!r} is not one of the members {listing(members)}"
    if len(set(stage.after)) < len(stage.after) or set(runs) & set(stage.after):
        yield "it runs a model twice"
    outputs = TASKS[recipe.task].outputs(len(recipe.classes or ()))
    for name, shape in (("weights", len(stage.after)), ("intercepts", outputs)):
        numbers = getattr(stage, name)
        if len(numbers) != shape or not (np.abs(numbers) < 1e100).all():
            yield f"its `{name}` must be {shape} finite number{'s' * (shape > 1)}"
    if stage.correction is not None:
        yield from _correction_faults(recipe, stage.correction, len(stage.after))
    doubts = [rule.doubt for rule in stage.rules]
    if doubts[-1:] != [1] or doubts[0] < 0 or not (np.diff(doubts) > 0).all():
        yield f"its rules have the doubts {doubts}, which must rise from 0 or more and end at 1"
    if unknown := [model for model in runs if {*stage.after, model} not in sets]:
        yield f"a rule runs {unknown[0]!r}, and no stage says what follows"
    if sets.count(frozenset(stage.after)) > 1:
        yield "another stage has the same `after`"


def _correction_faults(
    recipe: "Recipe", matrix: Any, models: int, is_blend: bool = True
) -> Iterator[str]:
    count = len(recipe.classes or ())
    has_shape = [*map(len, matrix)] == [count] * (rows := models * count + 1)
    if not (is_blend and count > 2 and has_shape and (np.abs(matrix) < 1e100).all()):
        yield (
            "a `correction` is for only a multiclass `log_linear` recipe or stage, and must be "
            f"{rows} rows of {count} finite numbers"
        )


def _passes_trial(recipe: "Recipe") -> bool:
    """Whether it has the numbers that its combiner and its decisions need, on a few rows."""
    count = len(recipe.classes or ())
    uniform = np.full((3, *recipe.row_shape), 1 / (count or 2))
    if recipe.coefficients is not None and len(recipe.coefficients) != len(recipe.members):
        return False
    try:
        with np.errstate(all="ignore"):
            combined = recipe.combine({member.model: uniform for member in recipe.members})
        if (listed := recipe.listed_costs) is not None:
            cells = np.ravel_multi_index((listed.true, listed.predicted), (count, count))
            if not count or len(set(cells)) < len(cells):
                return False
        elif recipe.error_costs is not None and recipe.cost_matrix().shape != (count, count):
            return False
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        return False
    return combined.shape == uniform.shape and bool(np.isfinite(combined).all())
