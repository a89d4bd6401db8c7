"""Whether a recipe, such as a spec's `baseline` or `incumbent`, can be applied to a library."""

import numpy as np

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.summary import Summary
from qprune.engine.tasks import LEVEL_TOLERANCE
from qprune.errors import InputError, listing


def mismatch(recipe: Recipe, data: Library | Summary) -> str | None:
    """How the recipe's task, classes, levels or members differ from the data's, if they do."""
    ours, theirs = recipe.classes or (), tuple(data.classes or ())
    if (recipe.task, set(ours)) != (data.task, set(theirs)):
        own, other = (f" with the classes {listing(c)}" if c else "" for c in (ours, theirs))
        return (
            f"it is for another task, or for other classes. It is {recipe.task}{own}, and the "
            f"dataset is {data.task}{other}"
        )
    if ours != theirs:
        return f"its classes are in the order {listing(ours)}, and the dataset's {listing(theirs)}"
    levels, found = list(recipe.quantiles or ()), list(data.quantiles or ())
    if len(levels) != len(found) or not np.allclose(levels, found, rtol=0, atol=LEVEL_TOLERANCE):
        return f"it is for the quantiles {levels}, and the dataset has {found}"
    names = {model if isinstance(model, str) else model.name for model in data.models}
    if gone := [member.model for member in recipe.members if member.model not in names]:
        return f"the dataset no longer has its member{'s' * (len(gone) > 1)} {listing(gone)}"
    return None


def check_recipes(baseline: str | Recipe | None, incumbent: Recipe | None, data: Summary) -> None:
    """Refuse a faulty recipe. An incumbent that does not fit the data only forces a switch."""
    for field, recipe in ("baseline", baseline), ("incumbent", incumbent):
        if isinstance(recipe, Recipe):
            try:
                recipe.check_usable()
            except InputError as error:
                raise InputError(f"`{field}`: {error}") from None
    if isinstance(baseline, Recipe) and (reason := mismatch(baseline, data)):
        raise InputError(
            f"`baseline` cannot be scored: {reason}. Upload each of its members' predictions with "
            "the same `task`, `classes`, `positive_class` and `quantiles`, or leave out `baseline`."
        )
