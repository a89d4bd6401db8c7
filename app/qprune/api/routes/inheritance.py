"""The settings that a job inherits from its project."""

from typing import Any

from qprune.engine.spec import Spec
from qprune.engine.summary import Summary

_INHERITED = {
    *("method", "params", "metric", "scale_series", "operating_point"),
    *("max_members", "max_cost", "time_limit", "candidates", "include", "exclude"),
}


def inherit(spec: Spec, settings: dict[str, Any], summary: Summary) -> Spec:
    """The spec, with the project's settings wherever it sets none of its own."""
    given, default = spec.model_fields_set, Spec.model_fields["method"].default
    kept = {name: value for name, value in settings.items() if name not in given}
    if "method" in given and spec.method != settings.get("method", default):
        kept.pop("params", None)
    models = {model.name for model in summary.models}
    for name in kept.keys() & {"candidates", "exclude"}:  # These may name retired models.
        kept[name] = [model for model in kept[name] if model in models]
    return Spec.model_validate(kept | {name: getattr(spec, name) for name in given})


def settings_of(spec: Spec) -> dict[str, Any]:
    """What later jobs inherit from a spec that has not been resolved."""
    return spec.model_dump(mode="json", include=_INHERITED, exclude_defaults=True)
