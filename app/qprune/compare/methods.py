"""The methods to compare, and their common metric."""

from collections.abc import Mapping

from qprune.engine.library import Library
from qprune.engine.spec.metrics import METRICS, fitting_metrics
from qprune.engine.summary import Summary, summarise
from qprune.errors import InputError, listing, unknown
from qprune.spec import Spec

DEFAULT_METHODS = {
    **{name: Spec(method=name) for name in ("auto", "best_single", "all_models")},
    "stacking:penalty=l2": Spec(method="stacking", params={"penalty": "l2"}),
    "stacking:penalty=l1": Spec(method="stacking", params={"penalty": "l1"}),
    **{name: Spec(method=name) for name in ("forward_selection", "eprl", "lattice")},
}
_DEFAULT_METRICS = ("fmax", "log_loss", "accuracy", "rmse", "pinball")


def choose(
    asked: Mapping[str, Spec], metric: str | None, libraries: Mapping[str, Library]
) -> dict[str, Spec]:
    """The methods asked for, or else the usual ones that fit every library, with one metric."""
    summaries = {name: summarise(library) for name, library in libraries.items()}
    shared = {"metric": _common_metric(metric, summaries), "estimate": False}
    specs = {}
    for method, spec in (asked or DEFAULT_METHODS).items():
        specs[method] = spec.model_copy(update=shared)
        for name, summary in summaries.items():
            try:
                specs[method].resolved(summary)
            except InputError as error:
                if asked:
                    raise InputError(f"--method {method!r} on {name!r}: {error}") from None
                del specs[method]
                break
    if not specs:
        raise InputError("none of the default methods fits every library. Name some with --method.")
    return specs


def _common_metric(metric: str | None, summaries: Mapping[str, Summary]) -> str:
    """The metric that was asked for, or a usual one. It fits every library."""
    common = [m for m in METRICS if all(m in fitting_metrics(s) for s in summaries.values())]
    if not common:
        tasks = listing(sorted({summary.task for summary in summaries.values()}))
        raise InputError(f"no metric fits all the tasks {tasks}. Compare each kind separately.")
    if metric is None:
        return next(m for m in _DEFAULT_METRICS if m in common)
    if metric not in METRICS:
        raise unknown("--metric", "metric", metric, common)
    if misfits := [name for name, s in summaries.items() if metric not in fitting_metrics(s)]:
        raise InputError(f"{metric} does not fit {listing(misfits)}. Use one of {listing(common)}.")
    return metric
