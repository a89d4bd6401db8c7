"""Storing a dataset that grows from another, on its own or with a project's next job."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from qprune.api.dependencies import Resources
from qprune.api.routes.intake import create_once, submit
from qprune.api.uploads.bodies import Change, Submission, read_change
from qprune.api.uploads.fingerprints import fingerprint
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.errors import InputError
from qprune.formats.growth import Addition
from qprune.resources import Dataset, Job
from qprune.store import datasets, jobs, projects
from qprune.store.errors import ProjectGrewError
from qprune.store.idempotency import IdempotentRequest
from qprune.store.records import NewDataset


def accept_addition(
    service: Resources, tenant: str, key: str | None, parent_id: str, adds: Addition, body: Body
) -> Dataset:
    """Store the parent with the models or the rows in a request's body, as a new dataset."""
    db, route = service.db, f"datasets/{parent_id}/{adds}"
    request = None if key is None else IdempotentRequest(key, fingerprint(route, body))

    def create() -> Dataset:
        new = _read(service, tenant, parent_id, Change(adds), body).source
        assert isinstance(new, NewDataset)
        return datasets.create_dataset(db, tenant, new, request)

    return create_once(db, tenant, request, create, datasets.get_dataset)


def accept_change(
    service: Resources, tenant: str, key: str | None, project: str, change: Change, body: Body
) -> Job:
    """Change a project's latest dataset, and queue the project's next job on the new one."""
    db, route = service.db, f"projects/{project}/{change.kind}/{change.batch_id}"
    request = None if key is None else IdempotentRequest(key, fingerprint(route, body))
    takes_back = change.batch_id if change.kind == "take_back" else None

    def create() -> Job:
        while True:  # Of requests that start from one dataset, one is stored and the rest go again.
            parent_id = projects.latest_dataset(db, tenant, project)
            submission = _read(service, tenant, parent_id, change, body)
            if submission.spec.project not in (None, project):
                raise InputError("job.project names another project than the path. Leave it out.")
            submission = replace(
                submission, spec=submission.spec.model_copy(update={"project": project})
            )
            with suppress(ProjectGrewError):
                return submit(service, tenant, request, submission, parent_id, takes_back)
            for field in body.fields:
                field.stream.seek(0)

    return create_once(db, tenant, request, create, jobs.get_job)


def _read(
    service: Resources, tenant: str, parent_id: str, change: Change, body: Body
) -> Submission:
    parent = datasets.load_parent(service.db, tenant, parent_id)
    submission = read_isolated(partial(read_change, parent, change), service.caps, body)
    assert isinstance(submission.source, NewDataset)
    return replace(submission, source=replace(submission.source, parent=parent))
