"""Ids that sort by age, so that the last id of a page is its cursor."""

import re
import secrets
from datetime import UTC, datetime, timedelta

from qprune.errors import InputError
from qprune.store.errors import NotFoundError

_PREFIXES = {"dataset": "ds", "job": "job"}


def new_id(kind: str, now: datetime | None = None) -> str:
    """Microseconds since 1970, then 56 random bits. `now` defaults to this machine's clock."""
    age = (now or datetime.now(UTC)) - datetime.fromtimestamp(0, UTC)
    return f"{_PREFIXES[kind]}_{age // timedelta(microseconds=1):014x}{secrets.token_hex(7)}"


def checked_id(kind: str, id: str) -> str:
    """Keep text that is no id, which may hold a NUL, away from the database."""
    if not is_id(kind, id):
        raise NotFoundError(kind, id)
    return id


def checked_cursor(kind: str, cursor: str) -> str:
    """Refuse a cursor that no page of this kind gave."""
    if not is_id(kind, cursor):
        raise InputError(f"cursor: {cursor!r} is not valid. Pass the previous page's `next`.")
    return cursor


def is_id(kind: str, text: str) -> bool:
    """Whether `new_id` could have made this."""
    return re.fullmatch(rf"{_PREFIXES[kind]}_[0-9a-f]{{28}}", text) is not None
