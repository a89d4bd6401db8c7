"""A problem on each fold's rows, made a few models at a time so that it can be interrupted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, Predictions, stored
from qprune.engine.run.scaling import scaled, unscaled
from qprune.engine.scoring.jit import in_place_kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import Summary, upload_scores
from qprune.engine.threads import map_in_threads, shares_of

_VALUES_A_STEP = 2**23


class FoldSummary(Summary):
    """Its models have no scores, so that all the folds can share them."""

    scores: dict[str, list[float]]

    def scores_by_metric(self) -> Mapping[str, Sequence[float]]:
        return self.scores


class FoldBuilder:
    """`trainings` are each fold's rows.

    `scores` [models, folds, metrics] are those that an upload of these rows would get. One pass
    makes them for all the folds, and a checkpoint keeps them.

    Each fold overwrites the last one's predictions, as fresh memory costs more than the copying.
    """

    def __init__(self, whole: Problem, trainings: Sequence[Ints], scores: Floats | None) -> None:
        self._whole = whole = unscaled(whole)  # its scales come from the held-out labels too
        self._trainings, self._copied = trainings, 0
        self._room: Floats | None = None
        self._metrics = list(whole.upload_scores)
        if not whole.measure.metric.counts_rows_right:  # then nothing reads more than the loss
            self._metrics = [whole.upload_metric]
        self._models = [model.model_copy(update={"scores": {}}) for model in whole.summary.models]
        shape = len(whole.predictions), len(trainings), len(self._metrics)
        self.scores = np.full(shape, np.nan) if scores is None else scores

    def step(self, fold: int) -> Problem | None:
        """Score and copy some more models. Returns the fold's problem after the last."""
        whole, rows, source = self._whole, self._trainings[fold], stored(self._whole.predictions)
        of_row, start, size = source[:, 0].size, self._copied, source[0].size
        if self._room is None:
            self._room = np.empty(of_row * max(map(len, self._trainings)), source.dtype)
        copy = self._room[: of_row * len(rows)].reshape(len(source), len(rows), *source.shape[2:])
        self._copied = min(len(source), start + whole.threads * _VALUES_A_STEP // size + 1)
        models = range(start, self._copied)
        if unscored := (start + np.flatnonzero(np.isnan(self.scores[models, 0, 0]))).tolist():
            scores = upload_scores(
                whole.library,
                unscored,
                self._trainings,
                whole.threads,
                with_accuracy="accuracy" in self._metrics,
            )
            self.scores[unscored] = np.stack([scores[name] for name in self._metrics], -1)

        def take(share: Sequence[int]) -> None:
            part = slice(share[0], share[-1] + 1)
            if source.ndim == 2 and source.dtype.kind == "f":
                _take_columns(source[part], rows, copy[part])
            else:
                source[part].take(rows, 1, copy[part], "clip")

        map_in_threads(take, shares_of(models, size, whole.threads), whole.threads)
        if self._copied < len(source):
            return None
        self._copied = 0
        if fold == len(self._trainings) - 1:
            self._room = None
        if isinstance(whole.predictions, OneHot):
            return self._problem(fold, OneHot(copy, whole.predictions.classes))
        return self._problem(fold, copy)

    def _problem(self, fold: int, predictions: Predictions) -> Problem:
        whole, rows = self._whole, self._trainings[fold]
        labelled = replace(whole.library, predictions=whole.predictions[:0]).take(rows)
        library = replace(labelled, predictions=predictions)
        scores = dict(zip(self._metrics, self.scores[:, fold].T.tolist(), strict=True))
        own = {"rows": len(rows), "models": self._models, "scores": scores}
        summary = FoldSummary(**dict(whole.summary) | own)
        # These rows may have chosen the incumbent, so a fold selects without it.
        spec = whole.spec.model_copy(update={"incumbent": None})
        return scaled(Problem(library, summary, spec, whole.max_states, whole.threads))


@in_place_kernel()
def _take_columns(source: Floats, columns: Ints, out: Floats) -> None:
    """Quicker than numpy's `take`, which checks every position again in each row."""
    for j in range(len(source)):
        for i in range(len(columns)):
            out[j, i] = source[j, np.uint64(columns[i])]
