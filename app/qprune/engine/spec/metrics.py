"""The metrics by name, and the data that each one fits. `measure` computes them."""

from pydantic import BaseModel, Field

from qprune.engine.library import Task
from qprune.engine.summary import Summary


class Metric(BaseModel, frozen=True):
    """A measure of predictions against labels."""

    name: str
    tasks: tuple[Task, ...]
    higher_is_better: bool = True
    needs_probabilities: bool = Field(False, description="True if hard labels are not enough.")
    tunes_threshold: bool = Field(
        False, description="True if a binary recipe carries the cut-off that is best for it."
    )


_CLASSES: tuple[Task, ...] = ("binary", "multiclass")

METRICS = {
    metric.name: metric
    for metric in (
        Metric(name="accuracy", tasks=_CLASSES),
        Metric(name="balanced_accuracy", tasks=_CLASSES, tunes_threshold=True),
        Metric(name="f1", tasks=_CLASSES, tunes_threshold=True),
        Metric(name="fmax", tasks=("binary",), tunes_threshold=True),
        Metric(name="mcc", tasks=_CLASSES, tunes_threshold=True),
        Metric(name="roc_auc", tasks=_CLASSES, needs_probabilities=True),
        Metric(name="average_precision", tasks=_CLASSES, needs_probabilities=True),
        Metric(name="log_loss", tasks=_CLASSES, higher_is_better=False, needs_probabilities=True),
        Metric(name="brier", tasks=_CLASSES, higher_is_better=False, needs_probabilities=True),
        Metric(name="rmse", tasks=("regression",), higher_is_better=False),
        Metric(name="mae", tasks=("regression",), higher_is_better=False),
        Metric(name="r2", tasks=("regression",)),
    )
}


def fitting_metrics(summary: Summary) -> list[str]:
    """The metrics that have a meaning for a library."""
    return [
        name
        for name, metric in METRICS.items()
        if summary.task in metric.tasks
        and not (metric.needs_probabilities and summary.values == "labels")
    ]
