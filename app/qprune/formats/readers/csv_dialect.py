"""A delimited file's separator, header and decimal mark, told from its first lines."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from qprune.engine.recipe.inputs import parse_decimal
from qprune.errors import InputError
from qprune.formats.readers.grid import find_decimal_mark
from qprune.formats.readers.headers import SAMPLE_ROWS, Rows, find_header, usual_width
from qprune.formats.readers.input_file import InputFile
from qprune.formats.tables.numerals import COMMA_NUMBER, is_numeric

END_OF_FILE = b"\x1a"
"""DOS programs end a file with Ctrl-Z."""
_SAMPLE_BYTES, _FEWEST_LINES = 2**17, 31
_ONE_COLUMN = "\x1f"
"""A separator that no text holds."""
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """How to read a file's rows, and the first of them."""

    separator: str
    decimal: str
    headers: list[str]
    sample: Rows


def sniff(file: InputFile) -> Dialect:
    """The dialect of the UTF-8 text where the stream stands. It moves on to the first row."""
    origin, text = file.stream.tell(), io.TextIOWrapper(file.stream, "utf-8", newline="")
    declared = _DECLARATION.fullmatch(first := text.readline())
    stated = declared[1] if declared and declared[1] in ",;\t|: " else None
    every = chain([first], text)
    above = list(islice(every, max((file.options.header_row or 1) - 1, bool(declared))))
    lines = [*islice(every, _FEWEST_LINES), *text.readlines(_SAMPLE_BYTES)][: 5 * SAMPLE_ROWS]
    lines = [line.removesuffix(END_OF_FILE.decode()) for line in lines]
    text.detach()

    separator = _separator(file, lines, file.options.separator or stated)
    by_line = _rows_by_last_line(lines, separator)
    rows = list(by_line.values())
    headers, start = find_header(file, _split(above[bool(declared) :], separator), rows)
    above += lines[: [0, *by_line][start]]
    file.stream.seek(origin + len("".join(above).encode()))
    sample = list(filter(any, rows[start:]))
    decimal = find_decimal_mark(file, sample, comma_likely=separator == ";")
    return Dialect(separator, decimal, headers, sample)


def _separator(file: InputFile, lines: list[str], stated: str | None) -> str:
    """The stated separator, unless the file plainly has another; or else a guess."""
    if stated and _regularity(_split(lines, stated)) > 0.5:
        return stated
    guess = _guess_separator(lines, file.options.decimal)
    if not stated and guess not in (",", _ONE_COLUMN):
        file.report.note(
            f"Cells were read as separated by {guess!r}. Set `separator` to change that."
        )
    if stated and guess not in (stated, _ONE_COLUMN):
        # A single column of names or of decimals may hold any other separator.
        cells, whole = _split(lines, guess)[-1], _split(lines, _ONE_COLUMN)[-1][0]
        if any(map(is_numeric, cells)) and not is_numeric(whole):
            raise InputError(
                f"{file.name} is separated by {guess!r}, not by {stated!r}. "
                "Correct the option `separator`, or leave it out if the files differ."
            )
    return stated or guess


def _guess_separator(lines: list[str], decimal: str | None) -> str:
    text = "".join(lines)
    splits = {mark: _split(lines, mark) for mark in "\t;|," if mark in text}
    best = max(splits, key=lambda mark: _regularity(splits[mark]), default="")
    rows, may_be_decimal = splits.get(best, []), best == "," and decimal != "."
    if _regularity(rows) and not (may_be_decimal and _is_one_column_of_decimals(rows)):
        return best
    spaced = _split(lines, " ")
    if (
        _regularity(spaced[1:]) > 0.9
        and any(parse_decimal(cell) is not None for cell in spaced[-1][1:])
        and not any(COMMA_NUMBER.fullmatch(row[0]) for row in _split(lines, _ONE_COLUMN))
    ):
        return " "
    return _ONE_COLUMN


def _rows_by_last_line(lines: list[str], separator: str) -> dict[int, list[str]]:
    rows, filled = {}, 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    # With the wrong separator, a line of a wide table is one field that is too long.
    with suppress(csv.Error):
        for cells in reader:
            row = rows[reader.line_num] = [cell.strip() for cell in cells]
            if (filled := filled + any(row)) == SAMPLE_ROWS:
                break
        return rows
    return rows if filled else {1: [lines[0].strip()]}


def _split(lines: list[str], separator: str) -> Rows:
    """The rows that are not blank."""
    return list(filter(any, _rows_by_last_line(lines, separator).values()))


def _regularity(rows: Rows) -> float:
    """The share of rows with the usual number of fields, if that is more than one."""
    if (width := usual_width(rows)) < 2:
        return 0
    share = sum(len(row) == width for row in rows) / len(rows)
    # Decimal commas split rows evenly too, but leave the real separator inside the fields.
    leftovers = sum(any(";" in cell or "\t" in cell for cell in row) for row in rows)
    return share / 2 if leftovers > len(rows) / 2 else share


def _is_one_column_of_decimals(rows: Rows) -> bool:
    """Whether the commas at which these rows were split are decimal marks."""
    first, *values = [",".join(row) for row in rows]
    may_begin = len(rows[0]) == 1 or bool(COMMA_NUMBER.fullmatch(first) and first != "0,1")
    return may_begin and all(parse_decimal(value.rstrip("% ")) is not None for value in values)
