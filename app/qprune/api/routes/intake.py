"""Checking an upload or a submission in full, and only then storing it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from qprune.api.dependencies import Resources
from qprune.api.errors.problems import ProblemError
from qprune.api.routes.inheritance import continue_spec, inherit, settings_of
from qprune.api.uploads.bodies import Submission, read_dataset, read_submission
from qprune.api.uploads.fingerprints import fingerprint
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.callbacks import check_url
from qprune.engine.spec import Spec as EngineSpec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.memory import job_bytes
from qprune.engine.summary import Summary
from qprune.errors import InputError, listing
from qprune.resources import Dataset, Job
from qprune.settings import Settings
from qprune.spec import Spec
from qprune.store import datasets, jobs, projects
from qprune.store.db.database import Database
from qprune.store.errors import KeyTakenError, NotFoundError, StorageQuotaError
from qprune.store.idempotency import IdempotentRequest, find_created
from qprune.store.records import Joining
from qprune.text import check_text

Created = TypeVar("Created")


def accept_dataset(service: Resources, tenant: str, key: str | None, body: Body) -> Dataset:
    """Store the library in a request's body."""
    db = service.db
    request = None if key is None else IdempotentRequest(key, fingerprint("datasets", body))

    def create() -> Dataset:
        new = read_isolated(read_dataset, service.caps, body)
        return datasets.create_dataset(db, tenant, new, request)

    return create_once(db, tenant, request, create, datasets.get_dataset)


def accept_job(service: Resources, tenant: str, key: str | None, body: Body) -> Job:
    """Queue the job in a request's body, with its dataset if it brings one."""
    request = None if key is None else IdempotentRequest(key, fingerprint("jobs", body))

    def create() -> Job:
        return submit(service, tenant, request, read_isolated(read_submission, service.caps, body))

    return create_once(service.db, tenant, request, create, jobs.get_job)


def create_once(
    db: Database,
    tenant: str,
    request: IdempotentRequest | None,
    create: Callable[[], Created],
    get: Callable[[Database, str, str], Created],
) -> Created:
    if request is None:
        return create()
    if (created := find_created(db, tenant, request)) is None:
        try:
            return create()
        except (KeyTakenError, StorageQuotaError):  # The first request may have taken the room.
            if (created := find_created(db, tenant, request)) is None:
                raise
    return get(db, tenant, created)


def submit(
    service: Resources,
    tenant: str,
    request: IdempotentRequest | None,
    submission: Submission,
    joining: Joining | None = None,
) -> Job:
    """Complete a submission's spec, and queue the job. It fills in the settings of `joining`."""
    db, settings, dataset = service.db, service.settings, submission.source
    summary: Summary
    summary = (
        datasets.get_dataset(db, tenant, dataset) if isinstance(dataset, str) else dataset.summary
    )
    spec, inherited = _checked_request(submission.spec, settings), {}
    incumbent = _named_incumbent(db, tenant, spec)
    if spec.project is not None:
        project = projects.get_inheritance(db, tenant, spec.project)
        inherited = project.settings
        if "incumbent" not in spec.model_fields_set:
            incumbent = project.current
    if spec.continue_from is not None:
        spec = continue_spec(spec, _parent_spec(db, tenant, spec.continue_from))
    else:
        spec = inherit(spec, inherited, summary)
        inherited = settings_of(spec)
        if incumbent is not None:
            recipe = jobs.best_of(incumbent).ensemble
            spec = spec.model_copy(update={"incumbent": incumbent.id, "incumbent_recipe": recipe})
    spec = _resolved(spec, summary, submission.spec)
    _check_memory(summary, spec.for_engine, settings)
    seconds = min(spec.time_limit or math.inf, settings.max_search_seconds)
    spec = spec.model_copy(update={"time_limit": seconds})
    joining = replace(joining or Joining({}), settings=inherited) if spec.project else None
    job = jobs.create_job(db, tenant, dataset, spec, request, settings.max_unfinished_jobs, joining)
    service.workers.ring()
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


def _checked_request(spec: Spec, settings: Settings) -> Spec:
    if spec.callback_url is not None:
        check_url(spec.callback_url, settings)
    if spec.incumbent_recipe is not None:
        raise InputError("incumbent_recipe: only the server sets it. Send it as `incumbent`.")
    check_text("The spec", spec.model_dump(include={"incumbent"}))
    return spec


def _named_incumbent(db: Database, tenant: str, spec: Spec) -> Job | None:
    if not isinstance(spec.incumbent, str):
        return None
    try:
        job = jobs.get_job(db, tenant, spec.incumbent)
    except NotFoundError as error:
        raise ProblemError("not-found", f"incumbent: {error}") from error
    if not job.ended:
        raise InputError(
            f"incumbent: job {job.id} is still {job.status}. Cancel it or wait for its end."
        )
    if job.held is not None:
        raise InputError(
            f"incumbent: job {job.id} is held, so it was never deployed. Leave `incumbent` out to "
            "compare with the project's current job, or promote that job first."
        )
    if job.best is None:
        raise InputError(
            f"incumbent: job {job.id} ended before it had an ensemble. Name another job, or send "
            "a recipe."
        )
    return job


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
    raise ProblemError(
        "too-large",
        f"This job would take about {needed:,} bytes of memory, and this server allows "
        f"{limit:,}. To make it fit, {''.join(fixes)}upload fewer rows or models; or raise "
        "QPRUNE_MAX_JOB_BYTES.",
    )


def _parent_spec(db: Database, tenant: str, job_id: str) -> Spec:
    try:
        return jobs.get_settled_job(db, tenant, job_id).spec
    except NotFoundError as error:
        raise ProblemError("not-found", f"continue_from: {error}") from error
