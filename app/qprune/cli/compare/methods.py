"""The methods to compare, as the command line writes them, and their common metric."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from qprune.cli.parsing import parse_params
from qprune.engine.spec.metrics import METRICS, fitting_metrics
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown
from qprune.spec import Spec

DEFAULT_METHODS = (
    "auto",
    "best_single",
    "all_models",
    "stacking:penalty=l2",
    "stacking:penalty=l1",
    "forward_selection",
    "eprl",
    "lattice",
)
_DEFAULT_METRICS = ("fmax", "log_loss", "accuracy", "rmse", "pinball")


def parse_method(text: str) -> Spec:
    """Read `name` or `name:parameter=value,parameter=value`."""
    method, _, rest = text.partition(":")
    pairs = re.sub(r"\s*([=,])\s*", r"\1", rest.strip()).split(",") if rest else []
    params = parse_params(pairs, "--method lattice:exploration=yule,epsilon=0.1")
    return Spec(method=method.strip(), params=params)


def choose_metric(metric: str | None, summaries: Mapping[str, Summary]) -> str:
    """The metric that was asked for, or a usual one. It fits every library."""
    common = [m for m in METRICS if all(m in fitting_metrics(s) for s in summaries.values())]
    if not common:
        numeric = [name for name, s in summaries.items() if not TASKS[s.task].has_classes]
        raise InputError(
            f"no metric fits both regression ({listing(numeric)}) and classification. "
            "Compare the two kinds of library separately."
        )
    if metric is None:
        return next(m for m in _DEFAULT_METRICS if m in common)
    if metric not in METRICS:
        raise unknown("--metric", "metric", metric, common)
    if misfits := [name for name, s in summaries.items() if metric not in fitting_metrics(s)]:
        raise InputError(
            f"--metric {metric!r} does not fit {listing(misfits)}. Use one of {listing(common)}."
        )
    return metric


def choose_methods(
    texts: Sequence[str], metric: str, summaries: Mapping[str, Summary]
) -> dict[str, Spec]:
    """Each method's spec under its text. With none given, the defaults that fit every library."""
    if texts:
        return {text: _checked(text, metric, summaries) for text in texts}
    specs = {}
    for text in DEFAULT_METHODS:
        with suppress(InputError):
            specs[text] = _checked(text, metric, summaries)
    if not specs:
        raise InputError("none of the default methods fits every library. Name some with --method.")
    return specs


def _checked(text: str, metric: str, summaries: Mapping[str, Summary]) -> Spec:
    place = f"--method {text!r}"
    try:
        spec = parse_method(text).model_copy(update={"metric": metric, "estimate": False})
        for name, summary in summaries.items():
            place = f"--method {text!r} on {name!r}"
            spec.resolved(summary)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return spec
