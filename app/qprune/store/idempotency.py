"""Idempotency keys. Each is stored with the dataset or job that it made, and goes with it."""

from dataclasses import dataclass

import sqlalchemy as sa

from qprune.errors import InputError
from qprune.store.db.database import Database
from qprune.store.errors import KeyTakenError
from qprune.store.tables import idempotency_keys


@dataclass(frozen=True)
class Attempt:
    """A caller's key, and a digest of the request that it came with."""

    key: str
    fingerprint: str


def recall(db: Database, tenant: str, attempt: Attempt) -> str | None:
    """The id of what the same request made before, if it did."""
    keys = idempotency_keys.c
    query = sa.select(idempotency_keys).where(keys.tenant == tenant, keys.key == attempt.key)
    with db.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        return None
    made: str = row.job_id or row.dataset_id
    if row.fingerprint != attempt.fingerprint:
        raise InputError(
            f"Idempotency-Key: {attempt.key!r} was used for another request, which made {made}. "
            "Repeat that request unchanged, or send a new key."
        )
    return made


def remember(connection: sa.Connection, tenant: str, attempt: Attempt | None, **made: str) -> None:
    """Tie a key to a `dataset_id` or a `job_id`. Of two transactions that do, one fails."""
    if attempt is None:
        return
    try:
        connection.execute(
            sa.insert(idempotency_keys).values(tenant=tenant, **vars(attempt), **made)
        )
    except sa.exc.IntegrityError as error:
        raise KeyTakenError(
            f"Idempotency-Key: another request took {attempt.key!r} just now. Send this one again."
        ) from error
