"""The checks of the recipes that a spec gives as its `baseline` and its `incumbent`."""

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS, same_levels
from qprune.errors import InputError, listing, unknown

_REMEDY = "Send a snapshot's `ensemble` unchanged."


def check_baseline_recipe(recipe: Recipe, summary: Summary) -> None:
    """Refuse a recipe that cannot be applied to this library."""
    recipe.check_format()
    if recipe.task != summary.task and not (recipe.classes or summary.classes):
        raise InputError(
            f"`baseline` is for a {recipe.task} task, but the dataset is {summary.task}. Upload it "
            "with the same `task`."
        )
    if (recipe.task, list(recipe.classes or ())) != (summary.task, summary.classes or []):
        raise InputError(
            f"`baseline` is for a {recipe.task} task with the classes "
            f"[{listing(recipe.classes or ())}], but the dataset is {summary.task} with "
            f"[{listing(summary.classes or ())}]. Upload it with the same `classes` and "
            "`positive_class`."
        )
    if not same_levels(recipe.quantiles, summary.quantiles):
        raise InputError(
            f"`baseline` is for the quantiles {list(recipe.quantiles or ())}, but the dataset has "
            f"{summary.quantiles or []}. Upload it with the same `quantiles`."
        )
    if recipe.combiner not in COMBINERS:
        raise unknown("`baseline`", "combiner", recipe.combiner, COMBINERS)
    if misfit := COMBINERS[recipe.combiner].misfit(TASKS[recipe.task]):
        raise InputError(f"`baseline`: its combiner {recipe.combiner!r} {misfit}. {_REMEDY}")
    if not recipe.members:
        raise InputError(f"`baseline` has no members. {_REMEDY}")
    names = {model.name for model in summary.models}
    if gone := [member.model for member in recipe.members if member.model not in names]:
        raise InputError(
            f"`baseline` cannot be scored, because the dataset lacks {listing(gone)}. Add the "
            "predictions of each of its members, or leave out `baseline`."
        )
    if not recipe.is_complete():
        raise InputError(
            f"`baseline` lacks numbers that {recipe.combiner!r} needs, or has too many: check its "
            f"weights, `intercepts` and other fields. {_REMEDY}"
        )


def check_incumbent(recipe: Recipe) -> None:
    """Refuse a recipe that is faulty. One that does not fit the library only forces a switch."""
    try:
        recipe.check_format()
        recipe.check_usable()
    except InputError as error:
        raise InputError(f"`incumbent`: {error}") from None
