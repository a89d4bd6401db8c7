"""Scoring a deployed ensemble on a batch of rows that it has never seen."""

import numpy as np

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.results import BatchScores
from qprune.engine.run.scaling import ScaledMeasure, row_scales
from qprune.engine.scoring.decisions import achieved
from qprune.engine.scoring.measure import Measure
from qprune.engine.spec import Spec
from qprune.engine.spec.metrics import METRICS
from qprune.engine.tasks import same_levels


def batch_scores(batch: Library, spec: Spec, best: Recipe, best_single: Recipe) -> BatchScores:
    """`spec` is that of the job that chose the two recipes."""
    assert spec.metric is not None
    labels = batch.labels[batch.row_weights > 0]
    is_ranked = METRICS[spec.metric].area is not None
    if not len(labels) or (is_ranked and len(np.unique(labels)) < 2):
        return BatchScores()
    measure = Measure(batch, spec.metric)
    if spec.scale_series and batch.groups is not None:
        measure = ScaledMeasure(batch, spec.metric, row_scales(batch, spec.metric))
    columns, scores = batch.columns, BatchScores()
    if _applies(best, batch):
        combined = measure.answered(best.combine(columns))
        scores.score = measure.score_recipe(best, combined)
        if spec.operating_point:
            scores.operating_point = achieved(spec.operating_point, best.decisions(combined), batch)
    if _applies(best_single, batch):
        combined = measure.answered(best_single.combine(columns))
        scores.best_single_score = measure.score_recipe(best_single, combined)
    return scores


def _applies(recipe: Recipe, batch: Library) -> bool:
    return (
        (recipe.task, recipe.classes or ()) == (batch.task, batch.classes)
        and same_levels(recipe.quantiles, batch.quantiles)
        and {member.model for member in recipe.members} <= set(batch.models)
    )
