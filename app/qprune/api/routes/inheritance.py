"""The settings that a job inherits from its project, or from the job that it continues."""

from typing import Any

from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import Summary
from qprune.errors import InputError
from qprune.spec import Spec

_INHERITED = {
    *("method", "params", "metric", "scale_series", "operating_point"),
    *("max_members", "max_cost", "time_limit", "candidates", "include", "exclude"),
}
_EXTENDABLE_PARAMS = {"episodes", "steps", "patience"}
_OWN_FIELDS = {"continue_from", "time_limit", "name", "project", "callback_url"}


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


def continue_spec(spec: Spec, parent: Spec) -> Spec:
    """The spec of a job that goes on from `parent`: what it leaves out is inherited."""
    if not METHODS[parent.method].learns:
        raise InputError(
            f"`continue_from`: that job ran {parent.method!r}, a baseline method, which has no "
            "search to resume. Leave `continue_from` out to run it again."
        )
    given = {name: getattr(spec, name) for name in spec.model_fields_set - _OWN_FIELDS}
    params = given.pop("params", {})
    before = {**dict(parent), **{f"params.{k}": v for k, v in parent.params.items()}}
    given |= {f"params.{k}": v for k, v in params.items() if k not in _EXTENDABLE_PARAMS}
    defaulted = {"metric", "estimate", "params.combiner"}
    for name, value in given.items():
        if value != before.get(name, value) and not (value is None and name in defaulted):
            raise InputError(
                f"`{name}` is {value!r}, but the job in `continue_from` had {before[name]!r}. "
                "Only `episodes`, `steps`, `patience`, `time_limit`, `name`, `project` and "
                "`callback_url` may change."
            )
    kept = {k: v for k, v in params.items() if k in _EXTENDABLE_PARAMS or k not in parent.params}
    own = {name: getattr(spec, name) for name in _OWN_FIELDS}
    return parent.model_copy(update={**own, "params": parent.params | kept})
