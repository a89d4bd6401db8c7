"""The one way in which a job ends, and whether it then takes over its project or is held."""

from typing import Any

import sqlalchemy as sa

from qprune.engine.findings import Finding
from qprune.engine.recipe import Recipe
from qprune.engine.results import Decision, StopReason, change_of
from qprune.resources import Delivery, Hold, ProjectDecision
from qprune.store.db.database import Transaction
from qprune.store.project_rows import ProjectRows
from qprune.store.quota import count_job
from qprune.store.statistics import count_event
from qprune.store.tables import datasets, deliveries, jobs, project_history, results, snapshots

NO_WORKER = {"worker": None, "lease_until": None}


def end_job(
    tx: Transaction, job_id: str, stop_reason: StopReason | None = None, error: str | None = None
) -> None:
    """End an unfinished job that the caller has locked, with a `stop_reason` or an `error`."""
    status = {None: "failed", "cancelled": "cancelled"}.get(stop_reason, "succeeded")
    own, ending = jobs.c.id == job_id, {"stop_reason": stop_reason, "error": error}
    tx.update(jobs, own, status=status, finished_at=tx.db.now(), **ending, **NO_WORKER)
    job = tx.first(sa.select(jobs).where(own))
    count_event(tx, status, max(0.0, (job.finished_at - job.created_at).total_seconds()))
    if job.project is not None:
        _take_over_or_hold(ProjectRows(tx, job.tenant, job.project), job)
    if url := job.spec.get("callback_url"):
        due_at = job.finished_at
        tx.insert(deliveries, job_id=job_id, tenant=job.tenant, url=url, attempts=0, due_at=due_at)
        tx.update(jobs, own, delivery=Delivery(status="pending", attempts=0).model_dump())
    count_job(tx, job_id)
    tx.announce(job_id)


def make_current(rows: ProjectRows, job_id: str, before: str | None, *, promoted: bool) -> None:
    """The caller has locked the job and the project, whose current job was `before`."""
    tx = rows.tx
    own = tx.value(results.c.result, job_id).get("decision")
    was_held = own and own["action"] == "hold"
    if own and before and not (promoted or was_held):
        decision = Decision.model_validate(own)
    else:
        reason = "The job was promoted." if promoted else "The project had no current job."
        decision = change_of(_best(tx, before) if before else None, _best(tx, job_id), reason)
    if was_held:
        _set_decision(tx, job_id, decision)
    change = {"job_id": job_id, "compared_with": before, "promoted": promoted}
    entry = ProjectDecision(**dict(decision, **change), finished_at=tx.time())
    rows.append(project_history, entry=entry.model_dump(mode="json"))
    rows.update(job_id=job_id, held_job_id=None)
    tx.update(jobs, jobs.c.id == job_id, became_current=True, held=None)


def _take_over_or_hold(rows: ProjectRows, job: Any) -> None:
    tx, project = rows.tx, rows.existing(lock=True)
    blocking = [found for found in map(Finding.model_validate, job.findings) if found.blocking]
    if (obstacle := _obstacle(tx, job, project, blocking)) is None:
        make_current(rows, job.id, project.job_id, promoted=False)
        return
    code, reason = obstacle
    hold = Hold(job_id=job.id, code=code, reason=reason, findings=blocking)
    tx.update(jobs, jobs.c.id == job.id, became_current=False, held=hold.model_dump(mode="json"))
    rows.update(held_job_id=job.id)
    _set_decision(tx, job.id, Decision(action="hold", added=[], removed=[], reason=reason))


def _obstacle(
    tx: Transaction, job: Any, project: Any, blocking: list[Finding]
) -> tuple[str, str] | None:
    """The code and the reason of a `Hold`."""
    if job.status == "failed":
        return "failed", f"The job failed. {job.error}"
    if job.status == "cancelled":
        return "cancelled", "The job was cancelled. Submit it again."
    promote = "To deploy it all the same, promote it."
    if blocking:
        return "blocking_finding", " ".join([*(found.message for found in blocking), promote])
    if (current := project.job_id) is None:
        return None
    # A dataset's age goes by its rows, and then by its models.
    age = sa.select(datasets.c.as_of, datasets.c.created_at).join_from(datasets, jobs)
    if tx.first(age.where(jobs.c.id == job.id)) < tx.first(age.where(jobs.c.id == current)):
        return "older_data", f"It ran on older data than the current job, {current}. {promote}"
    incumbent = job.spec.get("incumbent")
    is_its_recipe = isinstance(incumbent, dict) and Recipe.load(incumbent) == _best(tx, current)
    if incumbent != current and not is_its_recipe:
        return "not_compared", (
            f"It was not compared with the current job, {current}. Submit it again, with no "
            f"`incumbent` or `continue_from`. {promote}"
        )
    if project.pinned:
        return "pinned", f"The project is pinned to {current}. {promote}"
    return None


def _best(tx: Transaction, job_id: str) -> Recipe:
    query = sa.select(snapshots.c.ensemble).filter_by(job_id=job_id)
    return Recipe.load(tx.first(query.order_by(snapshots.c.seq.desc()).limit(1)).ensemble)


def _set_decision(tx: Transaction, job_id: str, decision: Decision) -> None:
    result = (tx.value(results.c.result, job_id) or {}) | {"decision": decision.model_dump()}
    tx.update(results, results.c.job_id == job_id, result=result)
