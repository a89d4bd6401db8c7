"""The `part-*` files of one folder, as Spark and Dask write them, joined into one table."""

import re
from collections import defaultdict
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from qprune.errors import InputError, listing
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, Table, text_cells
from qprune.text import printable

_SHARD = re.compile(
    r"(?:^|/)part[-.](?:[rm]-)?\d+(?P<job>-[0-9a-f-]{36})?(?:[-._][^/]*)?$|(?:^|/)as_of=[^/=]*/"
)


def is_shard(name: str) -> bool:
    """Whether a file of this name holds some of a table's rows."""
    return bool(_SHARD.search(name))


def join_shards(tables: list[Table], report: Report, usage: CapUsage) -> list[Table]:
    """The tables, with those of one folder's parts as one."""
    whole = [table for table in tables if not is_shard(table.source)]
    folders = defaultdict(list)
    for table in sorted(tables, key=lambda table: _natural(table.source)):
        if part := _SHARD.search(table.source):
            path = table.source.split("/")[:-1]
            # Folders such as fold=3 hold the rows that have that value.
            while (
                (path[1:] or "as_of=" in "".join(path))
                and re.fullmatch(r"\w+=[^=]*", path[-1])
                and table.columns
            ):
                table = _with_constant(table, *path.pop().split("="))
            folders["/".join(path) or f"part{part['job'] or 's'}"].append(table)
    if folders:
        report.note("The part files of each folder were read as rows of one table, in their order.")
    return whole + [_joined(folder, parts, usage) for folder, parts in folders.items()]


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _with_constant(table: Table, name: str, value: str) -> Table:
    if any(column.name == name for column in table.columns):
        return table
    cells = text_cells([printable(unquote(value))] * len(table.columns[0]))
    return replace(table, columns=[*table.columns, Column(table.source, name, cells)])


def _joined(folder: str, parts: list[Table], usage: CapUsage) -> Table:
    parts = [part for part in parts if part.columns and len(part.columns[0])] or parts[:1]
    first = parts[0]
    for part in parts[1:]:
        if _headers(part) != _headers(first):
            raise InputError(
                f"{part.source} has the columns {listing(c.name for c in part.columns)}, which "
                f"differ in name or width from those of {first.source}. Put the part files of each "
                "table in a folder of their own."
            )
    columns = [_stacked(folder, own) for own in zip(*(p.columns for p in parts), strict=True)]
    usage.caps.check("rows", len(columns[0]) if columns else 0, folder)
    model = re.sub(r"(?s).*/|\.(parquet|csv|json|zip|tar|tgz)$", "", folder)
    return replace(first, source=folder, columns=columns, model=model)


def _headers(table: Table) -> list[tuple[object, ...]]:
    return [(column.name, column.width, column.classes) for column in table.columns]


def _stacked(folder: str, pieces: tuple[Column, ...]) -> Column:
    if not any(piece.is_text for piece in pieces):
        cells = np.concatenate([piece.cells for piece in pieces])
    else:
        cells = pa.concat_arrays([_as_text(piece) for piece in pieces])
    return replace(pieces[0], source=folder, cells=cells, origins=None)


def _as_text(piece: Column) -> object:
    if piece.is_text:
        return piece.cells
    return text_cells([cell_text(cell).replace(".", piece.decimal) for cell in piece.cells])
