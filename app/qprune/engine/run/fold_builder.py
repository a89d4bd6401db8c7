"""A problem on some of its rows, made a few models at a time so that it can be interrupted."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, Predictions, by_model, stored
from qprune.engine.run.scaling import scaled, unscaled
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem

_VALUES_A_STEP = 2**23


class FoldBuilder:
    """`scores` are those that an upload of these rows would get; a checkpoint keeps them."""

    def __init__(self, whole: Problem, rows: Ints, scores: Floats | None) -> None:
        whole = unscaled(whole)  # its scales come from the held-out labels too
        self._whole, self._rows, self._copied = whole, rows, 0
        held = stored(whole.predictions)
        models, _, *classes = held.shape
        labelled = replace(whole.library, predictions=whole.predictions[:0]).take(rows)
        self._copy = np.empty((models, len(rows), *classes), held.dtype)
        predictions: Predictions = self._copy
        if isinstance(whole.predictions, OneHot):
            predictions = OneHot(self._copy, whole.predictions.classes)
        self._columns = by_model(predictions)
        self._library = replace(labelled, predictions=predictions)
        self._metrics = list(whole.summary.models[0].scores)
        self.scores = np.full((models, len(self._metrics)), np.nan) if scores is None else scores

    def step(self) -> Problem | None:
        """Copy and score some more models. Returns the problem after the last."""
        whole, predictions = self._whole, self._copy
        start = self._copied
        self._copied = min(len(predictions), start + _VALUES_A_STEP // predictions[0].size + 1)
        models = slice(start, self._copied)
        stored(whole.predictions)[models].take(self._rows, 1, predictions[models], "clip")
        measures = [Measure(self._library, metric) for metric in self._metrics]
        for model in start + np.flatnonzero(np.isnan(self.scores[models, 0])):
            own = self._columns[model]
            p = own if isinstance(own, OneHot) else whole.task.normalise(own)
            self.scores[model] = [measure.score(p) for measure in measures]
        if self._copied < len(predictions):
            return None
        scored = [
            model.model_copy(update={"scores": dict(zip(self._metrics, scores, strict=True))})
            for model, scores in zip(whole.summary.models, self.scores.tolist(), strict=True)
        ]
        summary = whole.summary.model_copy(update={"rows": len(self._rows), "models": scored})
        # These rows may have chosen the incumbent, so a fold selects without it.
        spec = whole.spec.model_copy(update={"incumbent": None, "incumbent_recipe": None})
        return scaled(Problem(self._library, summary, spec, whole.max_states, whole.threads))
