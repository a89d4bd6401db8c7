"""The ids of datasets and jobs. They sort by age, so the last id of a page is its cursor."""

import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from qprune.store.db.database import Condition, Transaction
from qprune.store.errors import NotFoundError

_PREFIXES = {"datasets": "ds", "jobs": "job"}


def new_id(table: sa.Table, now: datetime) -> str:
    """Microseconds since 1970, then 56 random bits."""
    age = (now - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
    return f"{_PREFIXES[table.name]}_{age:014x}{secrets.token_hex(7)}"


def is_id(table: sa.Table, text: str) -> bool:
    """Whether `new_id` could have made this. Other text may hold a NUL, which Postgres refuses."""
    return re.fullmatch(rf"{_PREFIXES[table.name]}_[0-9a-f]{{28}}", text) is not None


def owned(table: sa.Table, tenant: str, id: str) -> Condition:
    return (table.c.tenant == tenant) & (table.c.id == id) if is_id(table, id) else sa.false()


def find(tx: Transaction, query: sa.Select[Any], tenant: str, id: str) -> Any:
    """The query's row for a tenant's dataset or job, whose table has the first column."""
    table = query.selected_columns[0].table
    if (row := tx.first(query.where(owned(table, tenant, id)))) is None:
        raise NotFoundError(table.name.removesuffix("s"), id)
    return row


def among(column: sa.ColumnElement[str], ids: Iterable[str]) -> Condition:
    """IN, for any number of ids: a database limits only how many parameters a statement has."""
    return column.in_(sa.bindparam(None, list(ids), sa.Text, literal_execute=True))
