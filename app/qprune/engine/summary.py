"""What is known of a library without its arrays: enough to check a spec against."""

import math

import numpy as np
from pydantic import BaseModel, Field

from qprune.engine.arrays import Predictions
from qprune.engine.library import Library, Values
from qprune.engine.tasks import TASKS, TaskName, pinball_losses

PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)
"""Log loss reads any smaller probability of the true class as this, as scikit-learn does."""


class ModelSummary(BaseModel):
    """One model of a library."""

    name: str
    cost: float
    candidate: bool = Field(description="False if a job uses the model only when it names it.")
    requires: list[str] = Field(description="The inputs of a stacked model.")
    scores: dict[str, float] = Field(description="`log_loss` and `accuracy`, `rmse` or `pinball`.")


class Summary(BaseModel):
    """A library's task, classes and models."""

    task: TaskName
    rows: int
    classes: list[str] | None
    positive_class: str | None
    values: Values | None
    models: list[ModelSummary]
    quantiles: list[float] | None = Field(None, description="The levels of a quantile task.")
    has_groups: bool | None = Field(None, description="Null in datasets of the first release.")

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one model's prediction for one row."""
        return TASKS[self.task].row_shape(len(self.classes or self.quantiles or ()))

    @property
    def outputs(self) -> int:
        """How many numbers one model predicts for one row."""
        return math.prod(self.row_shape)


def summarise(library: Library) -> Summary:
    """Describe a library, and score each model in one pass over its predictions."""
    shares = library.row_weights / library.row_weights.sum()
    task, labels = TASKS[library.task], library.labels

    def scores(own: Predictions) -> dict[str, float]:
        if task.has_levels:
            losses = pinball_losses(task.normalise(np.asarray(own)), labels, library.quantiles)
            return {"pinball": float(shares @ losses)}
        if not task.has_classes:
            return {"rmse": float(np.sqrt(shares @ (np.asarray(own, np.float64) - labels) ** 2))}
        right = task.decide(own) == labels
        accuracy = {"accuracy": float(np.average(right, weights=library.weights))}
        if library.values == "labels":
            return accuracy
        p_true = task.label_probability(task.normalise(np.asarray(own)), labels)
        return {"log_loss": float(shares @ -np.log(p_true.clip(PROBABILITY_FLOOR))), **accuracy}

    return Summary(
        task=library.task,
        rows=library.rows,
        classes=list(library.classes) or None,
        positive_class=library.classes[1] if task.has_threshold else None,
        values=library.values,
        quantiles=list(library.quantiles) or None,
        has_groups=library.groups is not None,
        models=[
            ModelSummary(
                name=name,
                cost=library.costs.get(name, 1.0),
                candidate=name not in library.withheld,
                requires=list(library.requires.get(name, ())),
                scores=scores(own),
            )
            for name, own in library.columns.items()
        ],
    )
