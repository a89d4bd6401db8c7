"""A delimited file's separator, header and decimal mark, told from its first lines."""

import csv
import re
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO

from qprune.engine.recipe.inputs import parse_decimal
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.headers import SAMPLE_ROWS, find_header, stated_header, usual_width
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.numerals import find_decimal_mark, has_decimal_comma, is_numeric

END_OF_FILE = b"\x1a"
"""DOS programs end a file with Ctrl-Z."""
_SAMPLE_BYTES = 2**17
_FEWEST_LINES = 30
_ONE_COLUMN = "\x1f"
"""A separator that no text holds."""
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


def sniff(name: str, stream: BinaryIO, options: Options, report: Report, caps: Caps) -> Dialect:
    """The dialect of the UTF-8 text that begins where the stream stands."""
    origin = stream.tell()
    lines = _first_lines(stream)
    declared = _DECLARATION.fullmatch(lines[0].decode()) if lines else None
    stated = options.separator or (declared[1] if declared and declared[1] in ",;\t|: " else None)
    above: list[bytes] = []
    while lines and (left := max((options.header_row or 1) - 1, bool(declared)) - len(above)):
        above += lines[:left]
        stream.seek(origin := origin + sum(map(len, lines[:left])))
        lines = _first_lines(stream)

    separator = _separator(name, lines, stated, options.decimal, report)
    rows = _split(lines, separator)
    cells = [row.cells for row in rows]
    gaps = {i for i, row in enumerate(rows) if row.start > (rows[i - 1].end if i else 0)}
    if options.header_row is None:
        header = find_header(name, cells, gaps - {0}, report, caps.partly_read)
    else:
        title = [row.cells for row in _split(above[bool(declared) :], separator)]
        header = stated_header(name, options.header_row, title, cells, gaps, report)
    sample = cells[header.rows :]
    decimal = find_decimal_mark(
        name, sample, options.decimal, report, comma_likely=separator == ";"
    )
    start = rows[header.rows - 1].end if header.rows else rows[0].start
    return Dialect(separator, decimal, header.names, origin + start, sample)


def _separator(
    name: str, lines: list[bytes], stated: str | None, decimal: str | None, report: Report
) -> str:
    """The stated separator, unless the file plainly has another; or else a guess."""
    if stated and _regularity(_split(lines, stated)) > 0.5:
        return stated
    guess = _guess_separator(lines, decimal)
    if not stated:
        if guess not in (",", _ONE_COLUMN):
            report.note(
                f"Cells were read as separated by {guess!r}. Set `separator` to change that."
            )
        return guess
    if guess not in (stated, _ONE_COLUMN):
        # A single column of names or of decimals may hold any other separator.
        rows, whole = _split(lines, guess), _split(lines, _ONE_COLUMN)
        if any(map(is_numeric, rows[-1].cells)) and not is_numeric(whole[-1].cells[0]):
            raise InputError(
                f"{name} is separated by {guess!r}, not by {stated!r}. "
                "Correct the option `separator`, or leave it out if the files differ."
            )
    return stated


def _guess_separator(lines: list[bytes], decimal: str | None) -> str:
    text = b"".join(lines)
    splits = {mark: _split(lines, mark) for mark in "\t;|," if mark.encode() in text}
    if separator := max(splits, key=lambda mark: _regularity(splits[mark]), default=None):
        rows = splits[separator]
        if _regularity(rows) and (
            decimal == "." or not _is_one_column_of_decimals(rows, separator)
        ):
            return separator
    spaced = _split(lines, " ")
    if (
        _regularity(spaced[1:]) > 0.9
        and any(parse_decimal(c) is not None for c in spaced[-1].cells[1:])
        and not any(has_decimal_comma(row.cells[0]) for row in _split(lines, _ONE_COLUMN))
    ):
        return " "
    return _ONE_COLUMN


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
