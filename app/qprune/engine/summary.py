"""What is known of a library without its arrays: enough to check a spec against."""

import math
from collections.abc import Mapping, Sequence
from itertools import starmap

import numpy as np
from pydantic import BaseModel, Field

from qprune.engine.arrays import Bools, Floats, Ints, Predictions, by_model, on_rows, stored
from qprune.engine.comparison import comparable_losses
from qprune.engine.library import Library, Values
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.tasks import TASKS, TaskName
from qprune.engine.threads import map_in_threads

COMPARABLE = "comparable_loss"
"""Among the scores of a library with gaps, the loss to rank its models by."""
_COMPARED_VALUES, _LEAST_COMPARED_ROWS = 2**22, 5000


class ModelSummary(BaseModel):
    """One model of a library."""

    name: str
    cost: float
    candidate: bool = Field(description="False if a job uses the model only when it names it.")
    benched: bool = Field(False, description="True while it waits for a batch of new rows.")
    requires: list[str] = Field(description="The inputs of a stacked model.")
    scores: dict[str, float] = Field(
        description="Its own scores on the rows that it has, by metric."
    )
    share: float = Field(1.0, description="The share of the rows for which it has a prediction.")
    comparable_loss: float | None = Field(
        None,
        description="In a dataset with gaps, the loss to rank it by: its first score, or its "
        "error rate, adjusted by comparing models on the rows that they have in common.",
    )


class Summary(BaseModel):
    """A library's task, classes and models."""

    task: TaskName
    rows: int
    classes: list[str] | None
    positive_class: str | None
    values: Values | None
    models: list[ModelSummary]
    quantiles: list[float] | None = Field(None, description="The levels of a quantile task.")
    has_groups: bool
    has_gaps: bool = Field(False, description="Whether some model lacks some row.")

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one model's prediction for one row."""
        return TASKS[self.task].row_shape(len(self.classes or self.quantiles or ()))

    @property
    def outputs(self) -> int:
        """How many numbers one model predicts for one row."""
        return math.prod(self.row_shape)

    def scores_by_metric(self) -> Mapping[str, Sequence[float]]:
        """Every model's scores. The engine reads them here, as a fold keeps its own apart."""
        scores = {name: [m.scores[name] for m in self.models] for name in self.models[0].scores}
        comparable = [m.comparable_loss for m in self.models if m.comparable_loss is not None]
        return scores | {COMPARABLE: comparable} if comparable else scores


def summarise(library: Library, threads: int = 1) -> Summary:
    """Describe a library, and score each model in one pass over its predictions."""
    by_part = row_means(library, range(len(library.models)), [np.arange(library.rows)], threads)
    means = {metric: of[:, 0] for metric, of in by_part.items()}
    if (present := library.present) is None:
        return describe(library, from_means(means))
    means[COMPARABLE] = _compared(library, present)
    return describe(library, from_means(means), present.mean(1))


def describe(
    library: Library, scores: Mapping[str, Floats], shares: Floats | None = None
) -> Summary:
    """The summary of a library whose models' scores are known. `shares` is None without gaps."""

    def model(position: int, name: str) -> ModelSummary:
        own = {metric: float(of[position]) for metric, of in scores.items()}
        return ModelSummary(
            name=name,
            cost=library.costs.get(name, 1.0),
            candidate=name not in library.withheld,
            benched=name in library.benched,
            requires=list(library.requires.get(name, ())),
            comparable_loss=own.pop(COMPARABLE, None),
            scores=own,
            share=1.0 if shares is None else float(shares[position]),
        )

    return Summary(
        task=library.task,
        rows=library.rows,
        classes=list(library.classes) or None,
        positive_class=library.classes[1] if TASKS[library.task].has_threshold else None,
        values=library.values,
        quantiles=list(library.quantiles) or None,
        has_groups=library.groups is not None,
        has_gaps=shares is not None,
        models=list(starmap(model, enumerate(library.models))),
    )


def row_means(
    library: Library, models: range, parts: Sequence[Ints], threads: int = 1, accuracy: bool = True
) -> dict[str, Floats]:
    """By metric, [models, parts]: the mean of what the rows of each part add to a model's score.

    Each row's loss is worked out once. Hard labels have no other score than `accuracy`, and always
    get it. With gaps, the mean is over a model's own rows, and NaN if it has none.
    """
    columns = by_model(library.predictions)
    weights, row_weights = np.zeros((len(parts), library.rows)), library.row_weights
    for of_part, rows in zip(weights, parts, strict=True):
        # Scaling by a power of two is exact, so models that are right equally often stay tied.
        of_part[rows] = np.ldexp(row_weights[rows], 1 - np.frexp(row_weights[rows].max())[1])
    totals, of_rows, present = weights.sum(1), RowMetrics(library), library.present

    def means(model: int) -> dict[str, Floats]:
        by_row = _row_scores(library, of_rows, columns[model], accuracy)
        if present is None:
            return {metric: weights @ own / totals for metric, own in by_row.items()}
        has = present[model]
        total = np.where((total := weights @ has) > 0, total, np.nan)
        return {metric: weights @ np.where(has, own, 0) / total for metric, own in by_row.items()}

    scored = map_in_threads(means, models, threads, stored(columns[0]).size)
    return {metric: np.array([own[metric] for own in scored]) for metric in scored[0]}


def from_means(means: Mapping[str, Floats]) -> dict[str, Floats]:
    """Scores from the means of what each row adds to them. NaN becomes the worst model's."""
    scores = {}
    for metric, own in means.items():
        worst = (np.fmin if metric == "accuracy" else np.fmax).reduce(own)
        own = np.where(np.isnan(own), worst, own)
        scores[metric] = np.sqrt(own) if "rmse" in means else own
    return scores


def _row_scores(
    library: Library, of_rows: RowMetrics, own: Predictions, with_accuracy: bool
) -> dict[str, Floats]:
    if library.values == "labels":
        return {"accuracy": of_rows.hits(own)}
    task = TASKS[library.task]
    p = task.normalise(np.asarray(own))
    if task.has_levels:
        return {"pinball": of_rows.pinball_losses(p)}
    if not task.has_classes:
        return {"rmse": of_rows.squared_errors(p)}
    loss = {"log_loss": of_rows.log_losses(p)}
    return loss | {"accuracy": of_rows.hits(own)} if with_accuracy else loss


def _compared(library: Library, present: Bools) -> Floats:
    """Each model's comparable loss, from a sample of the rows of a large library."""
    size = min(library.rows, max(_LEAST_COMPARED_ROWS, _COMPARED_VALUES // len(library.models)))
    rows = np.sort(np.random.default_rng(0).choice(library.rows, size, replace=False))
    of_rows = RowMetrics(library.labelled(rows))
    sampled = (on_rows(own, rows) for own in by_model(library.predictions))
    scores = np.vstack([[*_row_scores(library, of_rows, own, False).values()] for own in sampled])
    losses = np.where(present[:, rows], 1 - scores if library.values == "labels" else scores, 0)
    return comparable_losses(losses, 1.0 * present[:, rows], library.relative_weights[rows])
