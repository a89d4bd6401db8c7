"""What sheets and text files share: a decimal mark, and blank rows and footers to trim."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError
from qprune.formats.readers.input_file import InputFile
from qprune.formats.tables.numerals import COMMA_NUMBER, DOT_NUMBER
from qprune.formats.tables.table import Column, Table

REMARK = re.compile(r"#.*|[^\W\d]\S*:? \S+ .*|[^\W\d]+: .*")
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_DECIMALS_OR_THOUSANDS = re.compile(r"[(+\-−]?[1-9]\d{0,2}([.,]\d{3})+\s*[%)]?")


def find_decimal_mark(file: InputFile, sample: list[list[str]], *, comma_likely: bool) -> str:
    """The decimal mark of a table's first rows. `comma_likely` settles the doubt in 1,234."""
    cells = dict.fromkeys(cell for row in sample for cell in row[:100])
    unclear = [cell for cell in cells if _DECIMALS_OR_THOUSANDS.fullmatch(cell)]
    clear = cells.keys() - unclear
    commas = [cell for cell in clear if COMMA_NUMBER.fullmatch(cell)]
    dots = [cell for cell in clear if DOT_NUMBER.fullmatch(cell)]
    if stated := file.options.decimal:
        own, other = (commas, dots) if stated == "," else (dots, commas)
        if other and not own and not any(stated in cell for cell in unclear):
            raise InputError(
                f"{file.name} has numbers such as {min(other)!r}, but the option `decimal` is "
                f"{stated!r}. Correct the option, or leave it out if the files differ."
            )
        return stated
    doubtful = [] if dots or commas else [cell for cell in unclear if "," in cell]
    if doubtful and not comma_likely and all(cell.count(",") == 1 for cell in doubtful):
        raise InputError(
            f"{file.name}: the comma in {doubtful[0]!r} could mark decimals or thousands. "
            "Set the option `decimal` to ',' or '.', or save the numbers with a decimal point "
            "and no thousands mark."
        )
    if len(commas) <= len(dots) and not (doubtful and comma_likely):
        return "."
    file.report.note(
        f"Commas in the numbers of {file.name} were read as decimal marks. Set `decimal` to change "
        "that."
    )
    return ","


def keeps_blank_rows(file: InputFile) -> bool:
    """Whether these are new rows with gaps, where a blank one may be a row that no member has."""
    return file.options.missing == "keep" and bool(file.caps.partly_read)


def without_blank_rows(columns: list[Column]) -> list[Column]:
    """The columns on the rows that have any cell filled."""
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        if not (blank := blank & _empty_cells(column.cells)).any():
            break
    return [column.take(np.flatnonzero(~blank)) for column in columns] if blank.any() else columns


def trimmed_table(file: InputFile, headers: list[str], cells: list[Any], decimal: str) -> Table:
    """The table without its blank rows, its blank columns and what stands under it."""
    pairs = zip(headers, cells, strict=True)
    whole = [Column(file.name, header, own, decimal=decimal) for header, own in pairs]
    whole = [column for column in whole if column.name or not _empty_cells(column.cells).all()]
    if not whole or not len((filled := without_blank_rows(whole))[0]):
        raise InputError(f"{file.name} has a header and no rows. Save it again with its rows.")
    columns = _without_footer(file, filled)
    if keeps_blank_rows(file) and (kept := columns[0].origins) is not None:
        # The blank rows between a table and its footer are not the table's.
        end = len(whole[0]) if len(kept) == len(filled[0]) else kept[-1] + 1
        columns = [column.take(np.arange(end)) for column in whole]
    if len(columns) > 1 and not any(headers):
        file.report.note(
            f"The rows of {file.name} sum to 1, so it was read as one model's probabilities."
        )
        columns = [Column(file.name, "", np.column_stack([column.finite() for column in columns]))]
    return file.table(columns)


def _empty_cells(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells).all(tuple(range(1, cells.ndim)))
    return pc.equal(cells, "").to_numpy(zero_copy_only=False)


def _without_footer(file: InputFile, columns: list[Column]) -> list[Column]:
    """Drop what a spreadsheet has under its rows: remarks, and a row of totals."""
    first, rows = columns[0], len(columns[0])
    while rows > 1 and first.is_text and len(columns) > 1:
        text = first.cells[rows - 1].as_py()
        alone = all(_empty_cells(column.cells[rows - 1 : rows])[0] for column in columns[1:])
        says_total = normalise_name(text).rstrip(":") in _TOTALS
        is_total = says_total and pc.equal(first.cells, text).true_count == 1
        if not is_total and not (alone and REMARK.fullmatch(text)):
            break
        file.report.note(f"The line {text[:60]!r} at the end of {file.name} was not read as a row.")
        rows -= 1
    return columns if rows == len(first) else [column.take(np.arange(rows)) for column in columns]
