"""A recipe's score on rows that had no part in choosing it."""

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.measure import Measure


def held_out_score(recipe: Recipe, library: Library, metric: str) -> float:
    """Score a recipe as it would be deployed, with the threshold that it carries.

    `fmax` is by definition the F1 at the best threshold, so it alone is tuned on these rows.
    """
    combined = recipe.combine(dict(zip(library.models, library.predictions, strict=True)))
    measure = Measure(library, metric)
    if measure.tunes_threshold and metric != "fmax":
        return measure.score_decisions(recipe.is_positive(combined).astype(float))
    return measure.score(combined)
