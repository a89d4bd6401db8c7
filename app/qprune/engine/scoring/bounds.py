"""The natural bounds of a regression's labels, which an intercept or a slope must not cross."""

import math
from dataclasses import replace

from qprune.engine.arrays import Array, Floats
from qprune.engine.recipe import Recipe


def _natural_bounds(least: float, most: float) -> tuple[float, float]:
    """The bounds of labels with this range. Never the range itself, which a trend would leave."""
    if least < 0:
        return -math.inf, 0.0 if most <= 0 else math.inf
    # Much that stays under 100 for a while is no percentage, so a label must reach it.
    return 0.0, 1.0 if most <= 1 else 100.0 if most == 100 else math.inf


def with_bounds(recipe: Recipe, labels: Array, members: list[Floats]) -> Recipe:
    """The recipe with each natural bound that it could cross, and that its members keep to."""
    lower, upper = _natural_bounds(labels.min(), labels.max())
    lower = -math.inf if any((values < lower).any() for values in members) else lower
    upper = math.inf if any((values > upper).any() for values in members) else upper
    least, most = -math.inf, math.inf
    if recipe.intercepts:
        ends = [(m.weight * lower, m.weight * upper) for m in recipe.members if m.weight]
        least, most = (recipe.intercepts[0] + sum(map(end, ends)) for end in (min, max))
    if least >= lower and most <= upper:
        return recipe
    return replace(
        recipe,
        lower_bound=lower if least < lower else None,
        upper_bound=upper if most > upper else None,
    )
