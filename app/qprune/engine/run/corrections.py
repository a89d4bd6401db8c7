"""What an ensemble's correction does to its answers."""

from dataclasses import replace

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.results import ClassChange
from qprune.engine.scoring.problem import Problem

_MOST_CHANGES = 10


def class_changes(problem: Problem, recipe: Recipe) -> list[ClassChange] | None:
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
