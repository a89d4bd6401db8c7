"""Filling a page of a list, up to a number of items and of bytes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from qprune.resources import Page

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
    connection: sa.Connection,
    query: sa.Select[Any],
    limit: int,
    read: Callable[[Any], Item],
    cursor_after: Callable[[Any], str],
) -> Page[Item]:
    """A page of an ordered query. A row may hold megabytes, so few are fetched at a time."""
    streamed = query.limit(limit + 1).execution_options(yield_per=_ROWS_A_FETCH)
    with connection.execute(streamed) as rows:
        return fill_page(rows, limit, read, cursor_after)
