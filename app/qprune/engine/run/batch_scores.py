"""Scoring a deployed ensemble on a batch of rows that it has never seen."""

import numpy as np

from qprune.engine.arrays import Floats, gap_rows
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.results import BatchScores
from qprune.engine.run.scaling import row_scales
from qprune.engine.scoring.decisions import achieved
from qprune.engine.scoring.measure import Measure
from qprune.engine.spec import Spec
from qprune.engine.spec.metrics import METRICS
from qprune.engine.spec.recipes import mismatch


def batch_scores(batch: Library, spec: Spec, best: Recipe, best_single: Recipe) -> BatchScores:
    """`spec` is that of the job that chose the two recipes."""
    scores = BatchScores()
    if answered := _answered(best, batch, spec):
        rows, combined, scores.score = answered
        if spec.operating_point:
            scores.operating_point = achieved(spec.operating_point, best.decisions(combined), rows)
    if answered := _answered(best_single, batch, spec):
        scores.best_single_score = answered[2]
    return scores


def _answered(recipe: Recipe, batch: Library, spec: Spec) -> tuple[Library, Floats, float] | None:
    """The rows that a recipe answers when it is served, its answers, and their score."""
    assert spec.metric is not None
    if mismatch(recipe, batch):
        return None
    combined = recipe.combine(batch.columns)
    if batch.present is not None:
        has_answer = ~gap_rows(combined)
        if recipe.missing != "keep":
            has_answer &= ~recipe.outcome(batch.columns).absent.any(1)
        batch, combined = batch.take(np.flatnonzero(has_answer)), combined[has_answer]
    labels = batch.labels[batch.row_weights > 0]
    is_ranked = METRICS[spec.metric].area is not None
    if not len(labels) or (is_ranked and len(np.unique(labels)) < 2):
        return None
    is_scaled = spec.scale_series and batch.groups is not None
    measure = Measure(batch, spec.metric, row_scales(batch, spec.metric) if is_scaled else None)
    return batch, combined, measure.score_recipe(recipe, combined)
