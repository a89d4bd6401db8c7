"""Reading a request that changes a dataset, on its own or as a project's latest."""

from functools import partial
from typing import Literal, NamedTuple

from qprune.api.dependencies import Caller
from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.uploads.admission import counted
from qprune.api.uploads.bodies import read_addition, read_correction
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.errors import InputError
from qprune.formats.growth.corrections import take_back
from qprune.formats.growth.parent import Revision
from qprune.spec import Spec
from qprune.store import datasets, projects
from qprune.store.errors import ConflictError
from qprune.store.records import NewDataset
from qprune.store.revisions import read_parent, revise


class Change(NamedTuple):
    """What a request does to a dataset."""

    kind: Literal["rows", "models", "labels", "take_back"]
    batch_id: str | None = None
    """The batch whose labels are corrected, or that is taken back."""
    has_job: bool = True
    """Whether the body may hold a spec."""


def change_project(
    caller: Caller, project: str, change: Change, body: Body
) -> tuple[Spec, NewDataset]:
    """The project's next job, on its latest dataset with the change."""
    parent_id = projects.latest_dataset(caller.db, caller.tenant, project)
    spec, dataset = change_dataset(caller, parent_id, change, body)
    if spec.project not in (None, project):
        raise InputError("job.project names another project than the path. Leave it out.")
    return spec.model_copy(update={"project": project}), dataset


def change_dataset(
    caller: Caller, parent_id: str, change: Change, body: Body
) -> tuple[Spec, NewDataset]:
    """The spec in the body, and the dataset that the change makes of the parent."""
    source = datasets.find_stored(caller.db, caller.tenant, parent_id)
    positions = {batch_id: position for position, batch_id in enumerate(source.contents)}
    if change.batch_id not in (None, *positions):
        raise ProblemError(
            Kind.NOT_FOUND,
            f"The project's latest dataset, {parent_id}, has no batch {change.batch_id!r}. Its "
            "`batches` list those that it has.",
        )
    if change.kind == "take_back" and len(positions) == 1:
        raise ConflictError("This is the only batch. Add other rows first, or delete the project.")
    with datasets.reading(caller.db, caller.tenant, parent_id) as read:
        parent = read_parent(source, partial(counted, read), with_sample=change.kind == "models")
    if change.kind == "rows" or change.kind == "models":
        read_body = partial(read_addition, parent, change.kind, change.has_job)
        spec, revision = read_isolated(read_body, caller.service.caps, body)
    elif change.kind == "labels":
        read_body = partial(read_correction, parent, positions[str(change.batch_id)])
        spec, revision = read_isolated(read_body, caller.service.caps, body)
    else:
        spec, revision = Spec(), take_back(parent, positions[str(change.batch_id)])
    assert isinstance(revision, Revision)
    with datasets.reading(caller.db, caller.tenant, parent_id) as read:
        return spec, revise(source, parent, revision, partial(counted, read), caller.service.caps)
