"""A blend's correction as a flat list, which is how a cascade's checkpoint holds it."""

from dataclasses import replace

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.correction_trial import corrected
from qprune.engine.searches.auto.journal import complete


def tried_correction(problem: Problem, blend: Recipe) -> list[float]:
    """Empty unless held-out folds show that it pays."""
    answer = complete(corrected(problem, blend))
    return [number for row in answer.recipe.correction or () for number in row]


def with_correction(blend: Recipe, numbers: list[float]) -> Recipe:
    matrix = np.reshape(numbers, (-1, *blend.row_shape))
    return replace(blend, correction=tuple(map(tuple, matrix.tolist())))
