"""What is known of a library without its arrays: enough to check a spec against."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field

from qprune.engine.arrays import Floats, Ints, Predictions, by_model, stored
from qprune.engine.library import Library, Values
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.tasks import TASKS, TaskName
from qprune.engine.threads import map_in_threads, shares_of


class ModelSummary(BaseModel):
    """One model of a library."""

    name: str
    cost: float
    candidate: bool = Field(description="False if a job uses the model only when it names it.")
    benched: bool = Field(False, description="True while it waits for a batch of new rows.")
    requires: list[str] = Field(description="The inputs of a stacked model.")
    scores: dict[str, float] = Field(description="Its own scores on the uploaded rows, by metric.")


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
        return {name: [m.scores[name] for m in self.models] for name in self.models[0].scores}


def summarise(library: Library, threads: int = 1) -> Summary:
    """Describe a library, and score each model in one pass over its predictions."""
    scores = upload_scores(library, range(len(library.models)), [np.arange(library.rows)], threads)
    return describe(library, {metric: of[:, 0] for metric, of in scores.items()})


def describe(library: Library, scores: Mapping[str, Floats]) -> Summary:
    """The summary of a library whose models' scores are known."""
    return Summary(
        task=library.task,
        rows=library.rows,
        classes=list(library.classes) or None,
        positive_class=library.classes[1] if TASKS[library.task].has_threshold else None,
        values=library.values,
        quantiles=list(library.quantiles) or None,
        has_groups=library.groups is not None,
        models=[
            ModelSummary(
                name=name,
                cost=library.costs.get(name, 1.0),
                candidate=name not in library.withheld,
                benched=name in library.benched,
                requires=list(library.requires.get(name, ())),
                scores={metric: float(of[model]) for metric, of in scores.items()},
            )
            for model, name in enumerate(library.models)
        ],
    )


def upload_scores(
    library: Library,
    models: Sequence[int],
    parts: Sequence[Ints],
    threads: int = 1,
    *,
    with_accuracy: bool = True,
) -> dict[str, Floats]:
    """By metric, [models, parts]: the scores that an upload of each part of the rows would get.

    Each row's loss is worked out once. Outside a part it has weight 0, and so changes nothing.
    Hard labels have no other score than accuracy, and always get it.
    """
    task, columns = TASKS[library.task], by_model(library.predictions)
    weights, row_weights = np.zeros((len(parts), library.rows)), library.row_weights
    for of_part, rows in zip(weights, parts, strict=True):
        # Scaling by a power of two is exact, so models that are right equally often stay tied.
        of_part[rows] = np.ldexp(row_weights[rows], 1 - np.frexp(row_weights[rows].max())[1])
    totals, of_rows = weights.sum(1), RowMetrics(library)

    def mean(by_row: Floats) -> Floats:
        return np.asarray(weights @ by_row / totals)

    def scores(own: Predictions) -> dict[str, Floats]:
        if library.values == "labels":
            return {"accuracy": mean(of_rows.hits(own))}
        p = task.normalise(np.asarray(own))
        if task.has_levels:
            return {"pinball": mean(of_rows.pinball_losses(p))}
        if not task.has_classes:
            return {"rmse": np.sqrt(mean(of_rows.squared_errors(p)))}
        loss = {"log_loss": mean(of_rows.log_losses(p))}
        return loss | {"accuracy": mean(of_rows.hits(own))} if with_accuracy else loss

    shares = shares_of(models, stored(columns[0]).size, threads)
    by_share = map_in_threads(lambda share: [scores(columns[m]) for m in share], shares, threads)
    scored = [own for share in by_share for own in share]
    return {metric: np.array([own[metric] for own in scored]) for metric in scored[0]}
