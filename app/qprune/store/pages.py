"""Filling a page of a list, up to a number of items and of bytes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from qprune.errors import InputError
from qprune.resources import Page
from qprune.store.db.database import Database, Transaction
from qprune.store.ids import is_id

Row = TypeVar("Row")
Item = TypeVar("Item", bound=BaseModel)

PAGE_BYTES = 4 << 20
"""The most JSON in a page's items, unless its only item is larger."""
_ROWS_A_FETCH = 4


def fill_page(
    rows: Iterable[Row], limit: int, read: Callable[[Row], Item], cursor_after: Callable[[Row], str]
) -> Page[Item]:
    """Take rows until the page is full, and no further. The first one always fits."""
    items: list[Item] = []
    size, cursor = 0, None
    for row in rows:
        if len(items) == limit:
            break
        item = read(row)
        size += len(item.model_dump_json().encode()) + len(",")
        if items and size > PAGE_BYTES:
            break
        items.append(item)
        cursor = cursor_after(row)
    else:
        cursor = None
    return Page(items=items, next=cursor)


def query_page(
    tx: Transaction, query: sa.Select[Any], limit: int, read: Callable[[Any], Item], key: str
) -> Page[Item]:
    """A page of a query in the order of `key`. A row may hold megabytes, so few come at a time."""
    with tx.execute(query.limit(limit + 1).execution_options(yield_per=_ROWS_A_FETCH)) as rows:
        return fill_page(rows, limit, read, lambda row: str(getattr(row, key)))


def newest_first(
    db: Database, query: sa.Select[Any], limit: int, cursor: str | None, read: Callable[[Any], Item]
) -> Page[Item]:
    """A page of datasets or jobs, whose id is the query's first column."""
    id = query.selected_columns[0]
    if cursor is not None:
        if not is_id(id.table, cursor):
            raise InputError(f"cursor: {cursor!r} is not valid. Pass the previous page's `next`.")
        query = query.where(id < cursor)
    with db.read() as tx:
        return query_page(tx, query.order_by(id.desc()), limit, read, "id")
