"""Completing and checking a job's spec, and only then queueing the job."""

import math
from functools import partial
from typing import NamedTuple

from qprune.api.dependencies import Resources
from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.routes.inheritance import continue_spec, inherit, settings_of
from qprune.callbacks import check_url
from qprune.engine.spec import Spec as EngineSpec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.memory import job_bytes
from qprune.engine.summary import Summary
from qprune.errors import InputError, listing
from qprune.resources import Job
from qprune.settings import Settings
from qprune.spec import Spec
from qprune.store import datasets, jobs, projects
from qprune.store.db.database import Database
from qprune.store.errors import NotFoundError
from qprune.store.idempotency import IdempotentRequest
from qprune.store.records import Joining, NewDataset, Precondition
from qprune.text import check_text


class Submission(NamedTuple):
    """A spec, with the id of its dataset or the dataset that came with it."""

    spec: Spec
    dataset: str | NewDataset
    grows: str | None = None
    """The project's latest dataset, if this one grew from it."""
    takes_back: str | None = None
    """The batch that this dataset no longer has."""


def submit(
    service: Resources,
    tenant: str,
    submission: Submission,
    once: IdempotentRequest | None,
    if_match: Precondition | None,
) -> Job:
    """Complete a submission's spec, and queue the job. `if_match` tests the job's project."""
    db, settings = service.db, service.settings
    spec, dataset, grows, takes_back = submission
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
    incumbent, inherited = _named_incumbent(db, tenant, spec), {}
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
    check = partial(projects.check_project, if_match)
    joining = Joining(inherited, grows, takes_back, check) if spec.project else None
    job = jobs.create_job(db, tenant, dataset, spec, once, settings.max_unfinished_jobs, joining)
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


def _named_incumbent(db: Database, tenant: str, spec: Spec) -> Job | None:
    if not isinstance(spec.incumbent, str):
        return None
    try:
        job = jobs.get_job(db, tenant, spec.incumbent)
    except NotFoundError as error:
        raise ProblemError(Kind.NOT_FOUND, f"incumbent: {error}") from error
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
        Kind.TOO_LARGE,
        f"This job would take about {needed:,} bytes of memory, and this server allows "
        f"{limit:,}. To make it fit, {''.join(fixes)}upload fewer rows or models; or raise "
        "QPRUNE_MAX_JOB_BYTES.",
    )


def _parent_spec(db: Database, tenant: str, job_id: str) -> Spec:
    try:
        return jobs.get_settled_job(db, tenant, job_id).spec
    except NotFoundError as error:
        raise ProblemError(Kind.NOT_FOUND, f"continue_from: {error}") from error
