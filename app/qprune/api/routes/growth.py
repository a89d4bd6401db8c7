"""Storing a dataset that grows from another, on its own or with a project's next job."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from qprune.api.dependencies import Resources
from qprune.api.errors.problems import ProblemError
from qprune.api.routes.intake import create_once, submit
from qprune.api.uploads.admission import count_loaded
from qprune.api.uploads.bodies import Change, Submission, read_addition, read_correction
from qprune.api.uploads.fingerprints import fingerprint
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.errors import InputError
from qprune.formats.growth import Addition
from qprune.formats.growth.corrections import take_back
from qprune.resources import Dataset, Job
from qprune.spec import Spec
from qprune.store import datasets, jobs, projects
from qprune.store.errors import ConflictError, ProjectGrewError
from qprune.store.idempotency import IdempotentRequest
from qprune.store.records import Joining, NewDataset, Precondition
from qprune.store.revisions import read_parent, revise
from qprune.store.serialization import Read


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
    service: Resources,
    tenant: str,
    key: str | None,
    project: str,
    change: Change,
    precondition: Precondition | None,
    body: Body,
) -> Job:
    """Change a project's latest dataset, and queue the project's next job on the new one."""
    db, route = service.db, f"projects/{project}/{change.kind}/{change.batch_id}"
    request = None if key is None else IdempotentRequest(key, fingerprint(route, body))
    takes_back = change.batch_id if change.kind == "take_back" else None
    check = partial(projects.check_project, precondition)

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
                return submit(
                    service, tenant, request, submission, Joining({}, parent_id, takes_back, check)
                )
            for field in body.fields:
                field.stream.seek(0)

    return create_once(db, tenant, request, create, jobs.get_job)


def _read(
    service: Resources, tenant: str, parent_id: str, change: Change, body: Body
) -> Submission:
    source = datasets.find_stored(service.db, tenant, parent_id)
    batch_ids = list(source.contents)
    if change.batch_id not in (None, *batch_ids):
        raise ProblemError(
            "not-found",
            f"The project's latest dataset, {parent_id}, has no batch {change.batch_id!r}. Its "
            "`batches` list those that it has.",
        )
    if change.kind == "take_back" and len(batch_ids) == 1:
        raise ConflictError(
            "This is the project's only batch. Add other rows first, or delete the project."
        )
    with _reading(service, tenant, parent_id) as read:
        parent = read_parent(source, read, with_sample=change.kind == "models")
    if change.kind == "rows" or change.kind == "models":
        read_body = partial(read_addition, parent, change.kind, change.has_job)
        spec, revision = read_isolated(read_body, service.caps, body)
    elif change.kind == "labels":
        read_body = partial(read_correction, parent, batch_ids.index(str(change.batch_id)))
        spec, revision = read_isolated(read_body, service.caps, body)
    else:
        spec, revision = Spec(), take_back(parent, batch_ids.index(str(change.batch_id)))
    with _reading(service, tenant, parent_id) as read:
        return Submission(spec, revise(source, parent, revision, read, service.caps))


@contextmanager
def _reading(service: Resources, tenant: str, dataset_id: str) -> Iterator[Read]:
    """Loading much of a dataset counts as a large upload."""
    with datasets.reading(service.db, tenant, dataset_id) as read:

        def counted(blob_id: str, offset: int, size: int) -> bytes:
            count_loaded(size)
            return read(blob_id, offset, size)

        yield counted
