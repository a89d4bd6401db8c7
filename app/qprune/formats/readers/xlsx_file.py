"""An Excel workbook as a table for each sheet."""

import zipfile
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.grid import grid_table
from qprune.formats.readers.skipping import is_prose
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import File, Table
from qprune.text import printable


def read_xlsx(
    file: File, archive: zipfile.ZipFile, options: Options, report: Report, usage: CapUsage
) -> list[Table]:
    """The tables on the visible sheets."""
    usage.spend("unpacked_bytes", sum(info.file_size for info in archive.infolist()), file.name)
    # calamine fills the whole rectangle around a sheet's cells, however few they are.
    with reporting_damage(file.name), usage.unpacking():
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        file.stream.seek(0)
        book = CalamineWorkbook.from_filelike(file.stream)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        grids = {}
        for sheet in sheets:
            name = printable(sheet.name)
            if sheet.visible != SheetVisibleEnum.Visible:
                report.note(f"The hidden sheet {name!r} of {file.name} was skipped.")
                continue
            cells = book.get_sheet_by_name(sheet.name)
            usage.spend("cells", cells.height * cells.width, file.name)
            if grid := cells.to_python(skip_empty_area=not options.header_row):
                grids[name] = grid
    for name in [name for name, grid in grids.items() if len(grids) > 1 and _is_remarks(grid)]:
        report.note(f"The sheet {name!r} of {file.name} holds no table, so it was skipped.")
        del grids[name]
    if not grids:
        raise InputError(f"{file.name} has no sheet with a table. Save it again with its rows.")
    return [
        grid_table(
            f"{file.name}/{name}",
            grid,
            name if len(grids) > 1 else file.stem,
            options,
            report,
            usage.caps,
        )
        for name, grid in grids.items()
    ]


def _is_remarks(grid: list[list[Any]]) -> bool:
    lines = ["\t".join(map(cell_text, row)) for row in grid[:100]]
    return len(grid) < 2 or is_prose("\n".join(lines).encode())
