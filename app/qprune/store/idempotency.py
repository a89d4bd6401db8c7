"""Idempotency keys. Each is stored with the dataset or job that it created, and goes with it."""

from dataclasses import dataclass

import sqlalchemy as sa

from qprune.errors import InputError
from qprune.store.db.database import Database, Transaction
from qprune.store.errors import KeyTakenError
from qprune.store.tables import idempotency_keys


@dataclass(frozen=True)
class IdempotentRequest:
    """A caller's key, and a digest of the request that it came with."""

    key: str
    fingerprint: str


def find_created(db: Database, tenant: str, request: IdempotentRequest) -> str | None:
    """The id of what the same request created before, if it did."""
    with db.read_once() as tx:
        row = tx.first(sa.select(idempotency_keys).filter_by(tenant=tenant, key=request.key))
    created: str | None = row and (row.job_id or row.dataset_id)
    if created and row.fingerprint != request.fingerprint:
        raise InputError(
            f"Idempotency-Key: {request.key!r} was used for another request, which made {created}. "
            "Repeat that request unchanged, or send a new key."
        )
    return created


def store_key(tx: Transaction, tenant: str, request: IdempotentRequest, **created: str) -> None:
    """Tie a key to a `dataset_id` or a `job_id`. Of two transactions that do, one fails."""
    try:
        tx.insert(idempotency_keys, tenant=tenant, **vars(request), **created)
    except sa.exc.IntegrityError as error:
        raise KeyTakenError(
            f"Idempotency-Key: another request is using {request.key!r}. Send this one again."
        ) from error
