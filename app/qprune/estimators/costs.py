"""Measured costs, written into a selection that was made without them."""

import math
from collections.abc import Mapping
from dataclasses import replace

from qprune.engine.recipe import Recipe
from qprune.selection import Selection


def with_costs(selection: Selection, costs: Mapping[str, float]) -> Selection:
    """The same ensembles, each costing what its members do."""

    def priced(recipe: Recipe) -> Recipe:
        return replace(recipe, cost=math.fsum(costs[member.model] for member in recipe.members))

    selection = selection.model_copy(deep=True)
    single = selection.baselines.best_single
    for point in (selection.best, selection.policy, single, *selection.front):
        if point is not None and point.ensemble is not None:
            point.ensemble = priced(point.ensemble)
    for point in selection.front:
        point.cost = point.ensemble.cost
    single.cost = costs[single.model]
    selection.baselines.all_models.cost = math.fsum(costs.values())
    return selection
