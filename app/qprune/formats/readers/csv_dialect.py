"""A delimited file's separator, header and decimal mark, told from its first lines."""

import csv
import re
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO

from qprune.engine.recipe.inputs import parse_decimal
from qprune.formats.readers.headers import SAMPLE_ROWS, find_header, usual_width
from qprune.formats.report import Report
from qprune.formats.tables.numerals import find_decimal_mark, has_decimal_comma

END_OF_FILE = b"\x1a"
"""DOS programs end a file with Ctrl-Z."""
_SAMPLE_BYTES = 2**17
_FEWEST_LINES = 30
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """How to read a file's rows."""

    separator: str
    decimal: str
    headers: list[str]
    start: int
    """The byte at which the rows begin."""
    sample: list[list[str]]
    """The first rows."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int
    end: int


def sniff(name: str, stream: BinaryIO, report: Report) -> Dialect:
    """The dialect of the UTF-8 text that begins where the stream stands."""
    origin = stream.tell()
    lines = _first_lines(stream)
    declared = _DECLARATION.fullmatch(lines[0].decode()) if lines else None
    separators = [declared[1]] if declared and declared[1] in ",;\t|: " else ["\t", ";", "|", ","]
    text = b"".join(lines)
    separators = [mark for mark in separators if mark.encode() in text] or separators[:1]
    splits = {mark: _split(lines, mark)[bool(declared) :] for mark in separators}
    separator = max(separators, key=lambda mark: _regularity(splits[mark]))
    rows = splits[separator]
    if not _regularity(rows) or _is_one_column_of_decimals(rows, separator):
        separator, rows = "\x1f", _split(lines, "\x1f")[bool(declared) :]
        spaced = _split(lines, " ")
        if (
            _regularity(spaced[1:]) > 0.9
            and any(parse_decimal(c) is not None for c in spaced[-1].cells[1:])
            and not any(has_decimal_comma(row.cells[0]) for row in rows)
        ):
            separator, rows = " ", spaced

    gaps = {i for i in range(1, len(rows)) if rows[i].start > rows[i - 1].end}
    header = find_header(name, [row.cells for row in rows], gaps, report)
    sample = [row.cells for row in rows[header.rows :]]
    decimal = find_decimal_mark(name, sample, report, comma_likely=separator == ";")
    start = rows[header.rows - 1].end if header.rows else rows[0].start
    return Dialect(separator, decimal, header.names, origin + start, sample)


def _first_lines(stream: BinaryIO) -> list[bytes]:
    data = b""
    while more := stream.read(max(len(data), _SAMPLE_BYTES)):
        data += more
        # The last line may be cut short.
        if len(lines := data.splitlines(keepends=True)[:-1]) > _FEWEST_LINES:
            if stream.read(1):
                return lines[: 5 * SAMPLE_ROWS]
            break
    return data.removesuffix(END_OF_FILE).splitlines(keepends=True)[: 5 * SAMPLE_ROWS]


def _split(lines: list[bytes], separator: str) -> list[_Row]:
    """The rows that are not blank."""
    ends = [0, *accumulate(map(len, lines))]
    reader = csv.reader(
        map(bytes.decode, lines), delimiter=separator, skipinitialspace=separator != " "
    )
    rows, start = [], 0
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(cells, start, ends[reader.line_num]))
            start = ends[reader.line_num]
            if len(rows) == SAMPLE_ROWS:
                break
    except csv.Error:
        # With the wrong separator, a line of a wide table is one field that is too long.
        return rows or [_Row([line.decode().strip()], 0, len(line)) for line in lines[:1]]
    return rows


def _regularity(rows: list[_Row]) -> float:
    """The share of rows with the usual number of fields, if that is more than one."""
    width = usual_width([row.cells for row in rows])
    share = sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0
    # Decimal commas split rows evenly too, but leave the real separator inside the fields.
    leftover = (
        share and sum(any(";" in c or "\t" in c for c in r.cells) for r in rows) > len(rows) / 2
    )
    return share / 2 if leftover else share


def _is_one_column_of_decimals(rows: list[_Row], separator: str) -> bool:
    values = [",".join(row.cells) for row in rows[1:]]
    if separator != "," or not all(parse_decimal(v.rstrip("% ")) is not None for v in values):
        return False
    return len(rows[0].cells) == 1 or (
        has_decimal_comma(",".join(rows[0].cells)) and rows[0].cells != ["0", "1"]
    )
