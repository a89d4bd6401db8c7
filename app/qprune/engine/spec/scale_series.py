"""What `scale_series` asks of a dataset, and of `auto`'s combiner."""

from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.spec import Spec
from qprune.engine.spec.metrics import Metric
from qprune.engine.spec.params import AutoParams, Params
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS, Task
from qprune.errors import InputError


def error_power(metric: Metric, task: Task) -> int:
    """1 for a loss that grows as the error does, and 2 for one that grows as its square."""
    return 1 if metric.favours_median or task.has_levels else 2


def for_scaled_series(params: Params, spec: Spec, summary: Summary, metric: Metric) -> Params:
    """The resolved parameters of a spec that sets `scale_series`, or why it cannot."""
    task = TASKS[summary.task]
    if task.has_classes:
        raise InputError(
            f"`scale_series` is for regression and quantiles, and this is a {summary.task} task. "
            "Leave it out. To make the groups count equally, give the rows weights."
        )
    if not summary.has_groups:
        raise InputError(
            "`scale_series` needs series, and the dataset has no groups. Upload it with the "
            "series' column as `group_column`, or leave `scale_series` out."
        )
    if not isinstance(params, AutoParams):
        return params
    if spec.params.get("combiner") is None:  # one intercept cannot suit series of every size
        return params.model_copy(update={"combiner": "convex"})
    if COMBINERS[spec.params["combiner"]].recalibrates and error_power(metric, task) == 1:
        raise InputError(
            f"`params.combiner`: {params.combiner!r} cannot be fitted to scaled series under "
            f"{metric.name!r}. Leave it out for a weighted average, or leave out `scale_series`."
        )
    return params
