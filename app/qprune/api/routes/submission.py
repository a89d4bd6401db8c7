"""Completing a job's spec with what it inherits, checking it, and only then queueing the job."""

import math
from functools import partial
from typing import Any

from qprune.api.dependencies import Caller
from qprune.api.errors.problems import Kind, ProblemError
from qprune.callbacks import check_url
from qprune.engine.spec import Spec as EngineSpec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.memory import job_bytes
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import Summary
from qprune.errors import InputError, listing
from qprune.formats.tables.caps import TooLargeError
from qprune.resources import Job
from qprune.settings import Settings
from qprune.spec import Spec
from qprune.store import datasets, jobs, projects
from qprune.store.errors import NotFoundError
from qprune.store.idempotency import IdempotentRequest
from qprune.store.records import Joining, NewDataset, Precondition
from qprune.text import check_text

_INHERITED = {
    *("method", "params", "metric", "scale_series", "operating_point"),
    *("max_members", "max_cost", "time_limit", "candidates", "include", "exclude"),
}
_EXTENDABLE_PARAMS = {"episodes", "steps", "patience"}
_OWN_FIELDS = {"continue_from", "time_limit", "name", "project", "callback_url"}


def submit(
    caller: Caller,
    sent: Spec,
    dataset: str | NewDataset,
    once: IdempotentRequest | None,
    if_match: Precondition | None,
    takes_back: str | None,
) -> Job:
    """Complete a spec, and queue its job. `if_match` tests the job's project."""
    db, tenant, settings, spec = caller.db, caller.tenant, caller.service.settings, sent
    summary = (
        datasets.get_dataset(db, tenant, dataset) if isinstance(dataset, str) else dataset.summary
    )
    if if_match and spec.project is None:
        raise InputError("If-Match tests the job's `project`, and it has none. Leave it out.")
    if spec.callback_url is not None:
        check_url(spec.callback_url, settings)
    if spec.incumbent_recipe is not None:
        raise InputError("incumbent_recipe: only the server sets it. Send it as `incumbent`.")
    check_text("The spec", spec.model_dump(include={"incumbent"}))
    incumbent, inherited = _named_incumbent(caller, spec), dict[str, object]()
    if spec.project is not None:
        current, inherited = projects.get_inheritance(db, tenant, spec.project)
        if "incumbent" not in spec.model_fields_set:
            incumbent = current
    if spec.continue_from is not None:
        spec = continue_spec(spec, _named_job(caller, "continue_from", spec.continue_from).spec)
    else:
        spec = inherit(spec, inherited, summary)
        inherited = settings_of(spec)
        if incumbent is not None:
            recipe = jobs.best_of(incumbent).ensemble
            spec = spec.model_copy(update={"incumbent": incumbent.id, "incumbent_recipe": recipe})
    spec = _resolved(spec, summary, sent)
    _check_memory(summary, spec.for_engine, settings)
    seconds = min(spec.time_limit or math.inf, settings.max_search_seconds)
    spec = spec.model_copy(update={"time_limit": seconds})
    grows = None if isinstance(dataset, str) or not dataset.parent else dataset.parent.dataset.id
    check = partial(projects.check_project, if_match)
    joining = Joining(inherited, grows, takes_back, check) if spec.project else None
    job = jobs.create_job(db, tenant, dataset, spec, once, settings.max_unfinished_jobs, joining)
    caller.service.workers.ring()
    return job


def _resolved(spec: Spec, summary: Summary, sent: Spec) -> Spec:
    try:
        return spec.resolved(summary)
    except InputError as error:
        inherited = sorted(settings_of(spec).keys() - sent.model_fields_set)
        if not inherited or sent.continue_from is not None:
            raise
        raise InputError(
            f"{error} The job inherits {listing(inherited)} from its project. Null clears one."
        ) from None


def _named_job(caller: Caller, field: str, job_id: str) -> Job:
    try:
        return jobs.get_job(caller.db, caller.tenant, job_id)
    except NotFoundError as error:
        raise ProblemError(Kind.NOT_FOUND, f"{field}: {error}") from error


def _named_incumbent(caller: Caller, spec: Spec) -> Job | None:
    if not isinstance(spec.incumbent, str):
        return None
    job = _named_job(caller, "incumbent", spec.incumbent)
    if not job.ended:
        fault = f"is still {job.status}. Cancel it or wait for its end."
    elif job.held is not None:
        fault = (
            "is held, so it was never deployed. Leave `incumbent` out to compare with the "
            "project's current job, or promote that job first."
        )
    elif job.best is None:
        fault = "ended before it had an ensemble. Name another job, or send a recipe."
    else:
        return job
    raise InputError(f"incumbent: job {job.id} {fault}")


def _check_memory(summary: Summary, spec: EngineSpec, settings: Settings) -> None:
    limit, states = settings.max_job_bytes, settings.max_states
    if (needed := job_bytes(summary, spec, states)) <= limit:
        return
    limits = Limits(summary, spec)
    lighter: dict[str, dict[str, object]] = {
        'set `"estimate": false`': {"estimate": False},
        "name fewer `candidates`": {"candidates": [limits.names[m] for m in limits.pool[:2]]},
        "use the method 'forward_selection'": {"method": "forward_selection", "estimate": False},
    }
    fixes = [
        f"{fix}; "
        for fix, change in lighter.items()
        if job_bytes(summary, spec.model_copy(update=change), states) <= limit
    ]
    raise TooLargeError(
        f"This job would take about {needed:,} bytes of memory, and this server allows "
        f"{limit:,}. To make it fit, {''.join(fixes)}upload fewer rows or models; or raise "
        "QPRUNE_MAX_JOB_BYTES."
    )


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
