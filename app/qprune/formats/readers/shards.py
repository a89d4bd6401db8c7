"""The `part-*` files of one folder, as Spark and Dask write them, joined into one table."""

import re
from collections import defaultdict
from dataclasses import replace
from urllib.parse import unquote

from qprune.errors import InputError, listing
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.concatenation import concatenate
from qprune.formats.tables.table import Column, Table, text_cells
from qprune.text import printable

SHARD = re.compile(
    r"(?:^|/)part[-.](?:[rm]-)?\d+(?P<job>-[0-9a-f-]{36})?(?:[-._][^/]*)?$|(?:^|/)as_of=[^/=]*/"
)
"""The name of a file that holds some of a table's rows."""


def join_shards(tables: list[Table], report: Report, caps: Caps) -> list[Table]:
    """The tables, with those of one folder's parts as one."""
    whole = [table for table in tables if not SHARD.search(table.source)]
    folders = defaultdict(list)
    for table in sorted(tables, key=lambda t: re.sub(r"\d+", lambda n: n[0].zfill(20), t.source)):
        if part := SHARD.search(table.source):
            path, columns = table.source.split("/")[:-1], list(table.columns)
            # Folders such as fold=3 hold the rows that have that value.
            while (path[1:] or "as_of=" in "".join(path)) and re.fullmatch(r"\w+=[^=]*", path[-1]):
                name, value = path.pop().split("=")
                if columns and all(column.name != name for column in columns):
                    cells = text_cells([printable(unquote(value))] * len(columns[0]))
                    columns.append(Column(table.source, name, cells))
            folder = "/".join(path) or f"part{part['job'] or 's'}"
            folders[folder].append(replace(table, columns=columns))
    if folders:
        report.note("The part files of each folder were read as rows of one table, in their order.")
    return whole + [_joined(folder, parts, caps) for folder, parts in folders.items()]


def _joined(folder: str, parts: list[Table], caps: Caps) -> Table:
    parts = [part for part in parts if part.columns and len(part.columns[0])] or parts[:1]
    headers = [[(c.name, c.width, c.classes) for c in part.columns] for part in parts]
    for part, own in zip(parts, headers, strict=True):
        if own != headers[0]:
            raise InputError(
                f"{part.source} has the columns {listing(c.name for c in part.columns)}, which "
                f"differ in name or width from those of {parts[0].source}. Put the part files of "
                "each table in a folder of their own."
            )
    columns = [concatenate(own, folder) for own in zip(*(p.columns for p in parts), strict=True)]
    caps.check("rows", len(columns[0]) if columns else 0, folder)
    model = re.sub(r"(?s).*/|\.(parquet|csv|json|zip|tar|tgz)$", "", folder)
    return replace(parts[0], source=folder, columns=columns, model=model)
