"""An Excel workbook as a table for each sheet."""

from dataclasses import replace
from itertools import islice
from typing import Any
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from qprune.errors import InputError
from qprune.formats.readers.grid import find_decimal_mark, keeps_blank_rows, trimmed_table
from qprune.formats.readers.headers import SAMPLE_ROWS, find_header
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.skipping import is_prose
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Table, text_cells
from qprune.text import printable


def read_xlsx(file: InputFile, archive: ZipFile) -> list[Table]:
    """The tables on the visible sheets."""
    file.spend("unpacked_bytes", sum(info.file_size for info in archive.infolist()))
    grids = {}
    # calamine fills the whole rectangle around a sheet's cells, however few they are.
    with reporting_damage(file.name), file.unpacking():
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        file.stream.seek(0)
        book = CalamineWorkbook.from_filelike(file.stream)
        for sheet in (own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet):
            if sheet.visible != SheetVisibleEnum.Visible:
                file.report.note(f"The hidden sheet {sheet.name!r} of {file.name} was skipped.")
                continue
            cells = book.get_sheet_by_name(sheet.name)
            file.spend("cells", cells.height * cells.width)
            if grid := cells.to_python(skip_empty_area=not file.options.header_row):
                grids[printable(sheet.name)] = grid
    for name in [name for name, grid in grids.items() if len(grids) > 1 and _is_remarks(grid)]:
        file.report.note(f"The sheet {name!r} of {file.name} holds no table, so it was skipped.")
        del grids[name]
    if not grids:
        raise InputError(f"{file.name} has no sheet with a table. Save it again with its rows.")
    return [
        replace(_sheet_table(file.inside(name), grid), model=name if len(grids) > 1 else file.stem)
        for name, grid in grids.items()
    ]


def _is_remarks(grid: list[list[Any]]) -> bool:
    lines = ["\t".join(map(cell_text, row)) for row in grid[:100]]
    return len(grid) < 2 or is_prose("\n".join(lines).encode())


def _sheet_table(sheet: InputFile, grid: list[list[Any]]) -> Table:
    """The table in a rectangle of text, numbers, booleans and dates."""
    texts = (list(map(cell_text, row)) for row in grid)
    title = list(islice(texts, (sheet.options.header_row or 1) - 1))
    headers, start = find_header(sheet, title, texts)
    body = grid[len(title) + start :]
    filled = [row for row in body if any(map(cell_text, row))]
    body = body if keeps_blank_rows(sheet) else filled
    sheet.check("rows", len(body))
    typed = [[c.strip() for c in row if isinstance(c, str)] for row in filled[:SAMPLE_ROWS]]
    decimal = find_decimal_mark(sheet, typed, comma_likely=False)
    cells = [_cells(column, decimal) for column in zip(*body, strict=True)]
    return trimmed_table(sheet, headers, cells, decimal)


def _cells(column: tuple[Any, ...], decimal: str) -> Any:
    """Numbers with fractions as an array. Whole ones may be ids or classes, and become text."""
    if set(map(type, column)) <= {float, int} and ((numbers := np.array(column, float)) % 1).any():
        return numbers
    texts = (cell_text(c).replace(".", decimal if type(c) is float else ".") for c in column)
    return text_cells(list(texts))
