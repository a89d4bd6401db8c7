"""The methods to compare, as the command line writes them, and their common metric."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.spec.metrics import METRICS, fitting_metrics
from qprune.engine.summary import Summary
from qprune.errors import InputError, listing, unknown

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
_DEFAULT_METRICS = ("fmax", "log_loss", "accuracy", "rmse")


def parse_method(text: str) -> Spec:
    """Read `name` or `name:parameter=value,parameter=value`."""
    method, _, rest = text.partition(":")
    params: dict[str, Any] = {}
    for pair in rest.split(",") if rest else ():
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value) or name in params:
            raise InputError(
                f"cannot read {pair!r}. Give each parameter once, as in "
                "'lattice:exploration=yule,epsilon=0.1'."
            )
        try:
            params[name] = json.loads(value)
        except ValueError:
            params[name] = value
    return Spec(method=method.strip(), params=params)


def choose_metric(metric: str | None, summaries: Mapping[str, Summary]) -> str:
    """The metric that was asked for, or a usual one. It fits every library."""
    common = [m for m in METRICS if all(m in fitting_metrics(s) for s in summaries.values())]
    if not common:
        numeric = [name for name, summary in summaries.items() if summary.task == "regression"]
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
    specs = {}
    for text in texts:
        specs[text] = _checked(text, metric, summaries)
    for text in () if texts else DEFAULT_METHODS:
        with suppress(InputError):
            specs[text] = _checked(text, metric, summaries)
    return specs


def _checked(text: str, metric: str, summaries: Mapping[str, Summary]) -> Spec:
    place = f"--method {text!r}"
    try:
        spec = parse_method(text).model_copy(update={"metric": metric, "estimate": False})
        for name, summary in summaries.items():
            place = f"--method {text!r} on {name!r}"
            resolve(spec, summary)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return spec
