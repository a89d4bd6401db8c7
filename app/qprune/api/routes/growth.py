"""Storing a dataset that grows from another."""

from functools import partial

from qprune.api.dependencies import Resources
from qprune.api.routes.intake import create_once
from qprune.api.uploads.bodies import read_addition
from qprune.api.uploads.fingerprints import fingerprint
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.formats.growth import Addition
from qprune.resources import Dataset
from qprune.store import datasets
from qprune.store.idempotency import IdempotentRequest


def accept_addition(
    service: Resources, tenant: str, key: str | None, parent_id: str, adds: Addition, body: Body
) -> Dataset:
    """Store the parent with the models or the rows in a request's body, as a new dataset."""
    db, route = service.db, f"datasets/{parent_id}/{adds}"
    request = None if key is None else IdempotentRequest(key, fingerprint(route, body))

    def create() -> Dataset:
        parent = datasets.load_parent(db, tenant, parent_id)
        new = read_isolated(partial(read_addition, parent, adds), service.caps, body)
        return datasets.create_dataset(db, tenant, new, request, parent)

    return create_once(db, tenant, request, create, datasets.get_dataset)
