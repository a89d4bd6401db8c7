"""Delimited text as a table."""

import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from qprune.errors import InputError
from qprune.formats.readers.csv_dialect import END_OF_FILE, Dialect, sniff
from qprune.formats.readers.grid import REMARK, keeps_blank_rows, trimmed_table
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.text import blocks
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Table, text_cells

_EMPTY_LINE = re.compile(rb"(?<![^\n])(?=\r?\n)")
_BLOCKS_A_BATCH = 8
"""Arrow's threads share a batch of blocks. Only one batch is in memory, as bytes or parsed."""
_MANY_CELLS = 10**6
"""After so many, the memory that Arrow keeps for reuse is worth handing back."""


def read_csv(file: InputFile) -> list[Table]:
    """The one table in a CSV or TSV file, whose stream stands at the start of UTF-8 text."""
    dialect, stream = sniff(file), file.stream
    width = len(dialect.headers)
    file.check("models", width // file.caps.classes)
    if width == 1 and keeps_blank_rows(file):  # With one column, an empty line is an empty cell.
        stream = io.BytesIO(_EMPTY_LINE.sub(b'""', stream.read()))
    start, lines = stream.tell(), _count_lines(stream)
    file.check("rows", lines)
    file.check("cells", lines * width)
    try:
        stream.seek(start)
        cells = _parse_in_batches(stream, dialect, lines)
    except pa.ArrowInvalid:
        stream.seek(start)
        cells = _parse_as_text(file, stream.read().removesuffix(END_OF_FILE), dialect)
    if lines * width > _MANY_CELLS:
        pa.default_memory_pool().release_unused()
    table = trimmed_table(file, dialect.headers, cells, dialect.decimal)
    file.spend("cells", sum(len(column) * column.width for column in table.columns))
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
    fractions, width = _fractions(dialect), len(dialect.headers)
    # As rows of one matrix, a model's class columns can be viewed together without a copy.
    numbers = dict(zip(sorted(fractions), np.empty((len(fractions), lines)), strict=True))
    texts = {i: [text_cells([])] for i in range(width) if i not in fractions}
    rows = 0
    for batch in _batches(stream, _BLOCKS_A_BATCH * _block_size(dialect)):
        parsed = _parse(batch, dialect, fractions)
        for i, column in enumerate(parsed.columns):
            if i in fractions:
                pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
                np.concatenate(pieces or [[]], out=numbers[i][rows : rows + len(column)])
            else:
                texts[i].append(_tidy(column))
        rows += parsed.num_rows
    return [
        pa.concat_arrays(texts.pop(i)) if i in texts else numbers[i][:rows] for i in range(width)
    ]


def _batches(stream: BinaryIO, size: int) -> Iterator[Any]:
    """Whole lines, about `size` bytes at a time."""
    while batch := stream.read(size):
        end = len(batch) - batch.endswith(END_OF_FILE)
        if len(batch) == size:
            end = max(batch.rfind(b"\n"), batch.rfind(b"\r", size // 2)) + 1
            if not end or (b'"' in batch and batch.count(b'"', 0, end) % 2):
                raise pa.ArrowInvalid("A row spans two batches.")
            stream.seek(end - size, io.SEEK_CUR)
        yield pa.py_buffer(batch)[:end]


def _block_size(dialect: Dialect) -> int:
    """Arrow pays for each column of each block, so a wide table gets large blocks."""
    return min(max(2**20, 2048 * len(dialect.headers)), 2**26)


def _fractions(dialect: Dialect) -> set[int]:
    """The columns to parse as floats. Whole numbers may be ids or classes, and stay text."""
    mark = re.escape(dialect.decimal)
    has_fraction = re.compile(rf"-?\d*{mark}\d*[1-9]\d*([eE][+-]?\d+)?").fullmatch
    is_plain = re.compile(rf"[-+\d{mark}eE]*").fullmatch
    rows = [row for row in dialect.sample if len(row) == len(dialect.headers)]
    return {
        i
        for i, cells in enumerate(zip(*rows, strict=True))
        if any(map(has_fraction, cells))
        and (is_plain("".join(cells)) or all(is_plain(c) or is_missing(c) for c in cells))
    }


def _parse(body: Any, dialect: Dialect, fractions: set[int], on_ragged: Any = None) -> Any:
    """With `on_ragged`, one thread reads, so that rows are numbered and cells may span lines."""
    width, slow = len(dialect.headers), on_ragged is not None
    types = {str(i): pa.float64() if i in fractions else pa.string() for i in range(width)}
    mark, size = dialect.separator, _block_size(dialect) * (4 if slow else 1)
    return csv.read_csv(
        pa.BufferReader(body),
        csv.ReadOptions(column_names=list(types), use_threads=not slow, block_size=size),
        csv.ParseOptions(delimiter=mark, newlines_in_values=slow, invalid_row_handler=on_ragged),
        csv.ConvertOptions(column_types=types, decimal_point=dialect.decimal),
    )


def _parse_as_text(file: InputFile, body: bytes, dialect: Dialect) -> list[Any]:
    """The slow way, which can say what is wrong and where."""
    faults = []

    def on_ragged(row: Any) -> str:
        text = row.text.strip(f' \t"`{dialect.separator}')
        if row.actual_columns == 1 and REMARK.fullmatch(text):
            file.report.note(f"Comment lines in {file.name} were skipped.")
        elif text:
            faults.append(
                f"{file.name}, row {row.number} has {row.actual_columns} fields but the header has "
                f"{row.expected_columns}: {row.text[:60]!r}. Complete the row, and quote any value "
                "that holds the separator, or set the options `separator` and `header_row`."
            )
        return "error" if faults else "skip"

    try:
        return [_tidy(column) for column in _parse(body, dialect, set(), on_ragged).columns]
    except pa.ArrowInvalid as error:
        faults.append(f"{file.name} cannot be read as a table ({error}). Save it again as CSV.")
        raise InputError(faults[0]) from None


def _tidy(column: Any) -> Any:
    text = pc.utf8_trim_whitespace(column.combine_chunks())
    # After ", " a quote opens no quoted field, so it is still there.
    if pc.any(pc.starts_with(text, '"')).as_py():
        text = pc.replace_substring_regex(text, r'^"(.*)"$', r"\1")
    return text
