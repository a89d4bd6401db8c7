"""The natural bounds of a regression's labels, which an intercept or a slope must not cross."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

BOUNDS_FORMAT = 5
"""Of a recipe with a bound, so that a version that would ignore it refuses it instead."""


def natural_bounds(least: float, most: float) -> tuple[float, float]:
    """The bounds of labels with this range. Never the range itself, which a trend would leave."""
    if least < 0:
        return -math.inf, 0.0 if most <= 0 else math.inf
    # Much that stays under 100 for a while is no percentage, so a label must reach it.
    return 0.0, 1.0 if most <= 1 else 100.0 if most == 100 else math.inf


def with_bounds(recipe: "Recipe", lower: float, upper: float) -> "Recipe":
    """The recipe with each of these bounds that it could cross while its members keep to both."""
    least, most = -math.inf, math.inf
    if recipe.intercepts:
        ends = [(m.weight * lower, m.weight * upper) for m in recipe.members if m.weight]
        least, most = (recipe.intercepts[0] + sum(map(end, ends)) for end in (min, max))
    if least >= lower and most <= upper:
        return recipe
    return replace(
        recipe,
        format=BOUNDS_FORMAT,
        lower_bound=lower if least < lower else None,
        upper_bound=upper if most > upper else None,
    )
