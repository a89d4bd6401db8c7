"""Delimited text as a table."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.csv_dialect import END_OF_FILE, Dialect, sniff
from qprune.formats.readers.grid import REMARK, keeps_blank_rows, trimmed_table
from qprune.formats.readers.text import blocks
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, File, Table

_EMPTY_LINE = re.compile(rb"(?<=\n)(?=\r?\n)")
_BLOCKS_A_BATCH = 8
"""Arrow's threads share a batch of blocks. Only one batch is in memory, as bytes or parsed."""
_MANY_CELLS = 10**6
"""After so many, the memory that Arrow keeps for reuse is worth handing back."""


def read_csv(file: File, options: Options, report: Report, usage: CapUsage) -> list[Table]:
    """The one table in a CSV or TSV file, whose stream stands at the start of UTF-8 text."""
    stream, caps = file.stream, usage.caps
    dialect = sniff(file.name, stream, options, report, caps)
    caps.check("models", len(dialect.headers) // caps.classes, file.name)
    if (keeps_blank := keeps_blank_rows(options, caps)) and len(dialect.headers) == 1:
        # With one column, an empty line is an empty cell.
        stream.seek(0)
        head = stream.read(dialect.start)
        start = len(head.rstrip(b"\r\n"))
        stream = io.BytesIO(head[:start] + _EMPTY_LINE.sub(b'""', head[start:] + stream.read()))
        dialect = replace(dialect, start=start)
    stream.seek(dialect.start)
    lines = _count_lines(stream)
    caps.check("rows", lines, file.name)
    usage.check("cells", lines * len(dialect.headers), file.name)
    try:
        stream.seek(dialect.start)
        cells = _parse_in_batches(stream, dialect, lines)
    except pa.ArrowInvalid:
        stream.seek(dialect.start)
        body = stream.read().removesuffix(END_OF_FILE)
        parsed = _parse_as_text(file.name, body, dialect, report)
        cells = [_tidy(column) for column in parsed.columns]
    if lines * len(cells) > _MANY_CELLS:
        pa.default_memory_pool().release_unused()
    columns = [
        Column(file.name, header, own, decimal=dialect.decimal)
        for header, own in zip(dialect.headers, cells, strict=True)
    ]
    table = trimmed_table(file.name, columns, file.stem, report, keeps_blank=keeps_blank)
    usage.spend("cells", sum(len(column) * column.width for column in table.columns), file.name)
    return [table]


def _count_lines(stream: BinaryIO) -> int:
    """The lines that are not empty, whatever ends them."""
    lines, after_end = 0, True
    for block in blocks(stream):
        codes = np.frombuffer(block, np.uint8)
        ends = codes == ord("\n")
        if b"\r" in block:
            ends |= codes == ord("\r")
        lines += int(np.count_nonzero(ends[:-1] > ends[1:])) + (after_end and not ends[0])
        after_end = bool(ends[-1])
    return lines


def _parse_in_batches(stream: BinaryIO, dialect: Dialect, lines: int) -> list[Any]:
    """The fast way: each batch's numbers go straight to their final arrays.

    `read_csv` on the whole file would hold every number twice, and `open_csv` has one thread.
    """
    fractions = sorted(_fractions(dialect))
    # As rows of one matrix, a model's class columns can be viewed together without a copy.
    numbers = dict(zip(fractions, np.empty((len(fractions), lines)), strict=True))
    texts: dict[int, list[Any]] = {i: [] for i in range(len(dialect.headers)) if i not in numbers}
    rows = 0
    for batch in _batches(stream, _BLOCKS_A_BATCH * _block_size(dialect)):
        parsed = _parse(batch, dialect, set(numbers), None)
        for i, column in enumerate(parsed.columns):
            if i in numbers:
                pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
                np.concatenate(pieces or [[]], out=numbers[i][rows : rows + len(column)])
            else:
                texts[i].append(_tidy(column))
        rows += parsed.num_rows
    return [
        numbers[i][:rows]
        if i in numbers
        else pa.chunked_array(texts.pop(i), pa.string()).combine_chunks()
        for i in range(len(dialect.headers))
    ]


def _batches(stream: BinaryIO, size: int) -> Iterator[Any]:
    """Whole lines, about `size` bytes at a time."""
    while batch := stream.read(size):
        if len(batch) == size:
            end = max(batch.rfind(b"\n"), batch.rfind(b"\r", size // 2)) + 1
            if not end or (b'"' in batch and batch.count(b'"', 0, end) % 2):
                raise pa.ArrowInvalid("A row spans two batches.")
            stream.seek(end - size, io.SEEK_CUR)
        else:
            end = len(batch) - batch.endswith(END_OF_FILE)
        yield pa.py_buffer(batch)[:end]


def _block_size(dialect: Dialect) -> int:
    """Arrow pays for each column of each block, so a wide table gets large blocks."""
    return min(max(2**20, 2048 * len(dialect.headers)), 2**26)


def _fractions(dialect: Dialect) -> set[int]:
    """The columns to parse as floats. Whole numbers may be ids or classes, and stay text."""
    mark = re.escape(dialect.decimal)
    fraction = re.compile(rf"-?\d*{mark}\d*[1-9]\d*([eE][+-]?\d+)?")
    plain = re.compile(rf"[-+\d{mark}eE]*")
    rows = [row for row in dialect.sample if len(row) == len(dialect.headers)]
    return {
        i
        for i, cells in enumerate(zip(*rows, strict=True))
        if any(map(fraction.fullmatch, cells))
        and (
            plain.fullmatch("".join(cells))
            or all(plain.fullmatch(c) or is_missing(c) for c in cells)
        )
    }


def _parse(body: Any, dialect: Dialect, fractions: set[int], on_ragged: Any) -> Any:
    names = [str(i) for i in range(len(dialect.headers))]
    return pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(
            column_names=names,
            use_threads=on_ragged is None,
            block_size=_block_size(dialect) * (1 if on_ragged is None else 4),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=on_ragged is not None,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            column_types={
                n: pa.float64() if i in fractions else pa.string() for i, n in enumerate(names)
            },
            decimal_point=dialect.decimal,
        ),
    )


def _parse_as_text(name: str, body: Any, dialect: Dialect, report: Report) -> Any:
    """The slow way, which can say what is wrong and where."""
    ragged = []

    def on_ragged(row: Any) -> str:
        text = row.text.strip(f' \t"`{dialect.separator}')
        if text and not (row.actual_columns == 1 and REMARK.fullmatch(text)):
            ragged.append(row)
            return "error"
        if text:
            report.note(f"Comment lines in {name} were skipped.")
        return "skip"

    try:
        return _parse(body, dialect, set(), on_ragged)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(
                f"{name} cannot be read as a table ({error}). Save it again as CSV."
            ) from None
        row = ragged[0]
        raise InputError(
            f"{name}, row {row.number} has {row.actual_columns} fields but the header has "
            f"{row.expected_columns}: {row.text[:60]!r}. Complete the row, and quote any value "
            "that holds the separator, or set the options `separator` and `header_row`."
        ) from None


def _tidy(column: Any) -> Any:
    text = pc.utf8_trim_whitespace(column.combine_chunks())
    # After ", " a quote opens no quoted field, so it is still there.
    if pc.any(pc.starts_with(text, '"')).as_py():
        text = pc.replace_substring_regex(text, r'^"(.*)"$', r"\1")
    return text
