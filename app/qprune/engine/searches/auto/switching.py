"""Whether `auto` keeps the incumbent, refits its weights, or changes its members.

Everything is valued by its distance from the reference, never by its loss on the labels. So the
incumbent gains nothing from having been chosen on some of these rows.
"""

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.blend import Blend
from qprune.engine.searches.auto.reference import LOSSES, loss_unit
from qprune.engine.summary import PROBABILITY_FLOOR


def distance(problem: Problem, reference: Blend, recipe: Recipe) -> float:
    """A recipe's loss against the reference's predictions, in shares of the reference's loss."""
    features, task = reference.goal.features, problem.task
    total = 0.0
    for block, rows in enumerate(features.blocks):
        f = problem.combine(recipe, rows)
        if task.has_classes:
            f = task.to_link(f, PROBABILITY_FLOOR)
        else:
            f = (f - problem.library.labels[rows]) / features.scale
        mean = reference.on(block)[1].mean
        total += LOSSES[task.link](np.atleast_2d(f.T), mean, features.weights[rows]).loss
    return total / loss_unit(reference)
