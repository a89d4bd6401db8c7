"""Whether a job that has ended becomes its project's current job, or is held."""

from typing import Any

import sqlalchemy as sa

from qprune.engine.findings import Finding
from qprune.engine.recipe import Recipe
from qprune.engine.results import Decision, change_of
from qprune.resources import Hold, ProjectDecision
from qprune.store.db.database import Database
from qprune.store.project_rows import ProjectRows, has_older_data
from qprune.store.tables import jobs, project_history, results, snapshots


def take_over_or_hold(db: Database, connection: sa.Connection, job_id: str) -> None:
    """As part of the transaction that ends a job. It does nothing for a job with no project."""
    in_project = sa.select(jobs).where(jobs.c.id == job_id, jobs.c.project.is_not(None))
    if (job := connection.execute(in_project).first()) is None:
        return
    rows = ProjectRows(connection, job.tenant, job.project)
    project = rows.read(lock=True)
    blocking = [found for found in map(Finding.model_validate, job.findings) if found.blocking]
    if (obstacle := _obstacle(connection, job, project, blocking)) is None:
        make_current(db, rows, job_id, project.job_id, promoted=False)
        return
    code, reason = obstacle
    hold = Hold(job_id=job_id, code=code, reason=reason, findings=blocking)
    _update_job(connection, job_id, became_current=False, held=hold.model_dump(mode="json"))
    rows.update(held_job_id=job_id)
    _set_decision(connection, job_id, Decision(action="hold", added=[], removed=[], reason=reason))


def make_current(
    db: Database, rows: ProjectRows, job_id: str, before: str | None, *, promoted: bool
) -> None:
    """The caller has locked the job and the project, whose current job was `before`."""
    connection = rows.connection
    own = _result(connection, job_id).get("decision")
    was_held = bool(own and own["action"] == "hold")
    if own and before and not (promoted or was_held):
        decision = Decision.model_validate(own)
    else:
        reason = "The job was promoted." if promoted else "The project had no current job."
        deployed = _best(connection, before) if before else None
        decision = change_of(deployed, _best(connection, job_id), reason)
    if was_held:
        _set_decision(connection, job_id, decision)
    now = connection.execute(sa.select(db.now())).scalar_one()
    entry = ProjectDecision(
        **dict(decision), job_id=job_id, compared_with=before, promoted=promoted, finished_at=now
    )
    rows.append(project_history, entry=entry.model_dump(mode="json"))
    rows.update(job_id=job_id, held_job_id=None)
    _update_job(connection, job_id, became_current=True, held=None)


def _obstacle(
    connection: sa.Connection, job: Any, project: Any, blocking: list[Finding]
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
    if has_older_data(connection, job.id, current):
        return "older_data", f"It ran on older data than the current job, {current}. {promote}"
    incumbent = job.spec.get("incumbent")
    is_recipe = isinstance(incumbent, dict)
    if not (
        Recipe.load(incumbent) == _best(connection, current) if is_recipe else incumbent == current
    ):
        return "not_compared", (
            f"It was not compared with the current job, {current}. Submit it again, with no "
            f"`incumbent` or `continue_from`. {promote}"
        )
    if project.pinned:
        return "pinned", f"The project is pinned to {current}. {promote}"
    return None


def _best(connection: sa.Connection, job_id: str) -> Recipe:
    last = (snapshots.c.job_id == jobs.c.id) & (snapshots.c.seq == jobs.c.best_seq)
    query = sa.select(snapshots.c.ensemble).where(last, jobs.c.id == job_id)
    return Recipe.load(connection.execute(query).scalar_one())


def _result(connection: sa.Connection, job_id: str) -> dict[str, Any]:
    return connection.scalar(sa.select(results.c.result).where(results.c.job_id == job_id)) or {}


def _set_decision(connection: sa.Connection, job_id: str, decision: Decision) -> None:
    result = _result(connection, job_id) | {"decision": decision.model_dump()}
    connection.execute(sa.update(results).where(results.c.job_id == job_id).values(result=result))


def _update_job(connection: sa.Connection, job_id: str, **values: Any) -> None:
    connection.execute(sa.update(jobs).where(jobs.c.id == job_id).values(values))
