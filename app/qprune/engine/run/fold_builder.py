"""A problem on each fold's rows, made a few models at a time so that it can be interrupted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, Predictions, stored
from qprune.engine.run.scaling import scaled, unscaled
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import ModelSummary, upload_scores
from qprune.engine.threads import map_in_threads, shares_of

_VALUES_A_STEP = 2**23


class FoldBuilder:
    """`trainings` are each fold's rows.

    `scores` [models, folds, metrics] are those that an upload of these rows would get. One pass
    makes them for all the folds, and a checkpoint keeps them.
    """

    def __init__(self, whole: Problem, trainings: Sequence[Ints], scores: Floats | None) -> None:
        self._whole = whole = unscaled(whole)  # its scales come from the held-out labels too
        self._trainings, self._copied = trainings, 0
        self._copy: Floats | None = None
        self._metrics = list(whole.summary.models[0].scores)
        shape = len(whole.predictions), len(trainings), len(self._metrics)
        self.scores = np.full(shape, np.nan) if scores is None else scores

    def step(self, fold: int) -> Problem | None:
        """Score and copy some more models. Returns the fold's problem after the last."""
        whole, rows, source = self._whole, self._trainings[fold], stored(self._whole.predictions)
        if self._copy is None:
            self._copy = np.empty((len(source), len(rows), *source.shape[2:]), source.dtype)
        copy, start, size = self._copy, self._copied, source[0].size
        self._copied = min(len(source), start + whole.threads * _VALUES_A_STEP // size + 1)
        models = range(start, self._copied)
        if unscored := [model for model in models if np.isnan(self.scores[model, 0, 0])]:
            scores = upload_scores(whole.library, unscored, self._trainings, whole.threads)
            self.scores[unscored] = np.stack([scores[name] for name in self._metrics], -1)

        def take(share: Sequence[int]) -> None:
            part = slice(share[0], share[-1] + 1)
            source[part].take(rows, 1, copy[part], "clip")

        map_in_threads(take, shares_of(models, size, whole.threads), whole.threads)
        if self._copied < len(source):
            return None
        self._copy, self._copied = None, 0
        if isinstance(whole.predictions, OneHot):
            return self._problem(fold, OneHot(copy, whole.predictions.classes))
        return self._problem(fold, copy)

    def _problem(self, fold: int, predictions: Predictions) -> Problem:
        whole, rows = self._whole, self._trainings[fold]
        labelled = replace(whole.library, predictions=whole.predictions[:0]).take(rows)
        library = replace(labelled, predictions=predictions)
        scored = [
            ModelSummary(**vars(model) | {"scores": dict(zip(self._metrics, own, strict=True))})
            for model, own in zip(whole.summary.models, self.scores[:, fold].tolist(), strict=True)
        ]
        summary = whole.summary.model_copy(update={"rows": len(rows), "models": scored})
        # These rows may have chosen the incumbent, so a fold selects without it.
        spec = whole.spec.model_copy(update={"incumbent": None, "incumbent_recipe": None})
        return scaled(Problem(library, summary, spec, whole.max_states, whole.threads))
