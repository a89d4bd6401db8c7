"""An Excel workbook as a table for each sheet."""

import io
import re
import zipfile
from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.archives import zip_member
from qprune.formats.readers.grid import grid_table
from qprune.formats.readers.skipping import is_prose
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import File, Table
from qprune.text import printable

_CELL_BYTES = 128
"""About what a cell takes, in calamine and then in Python."""
_REFERENCE = re.compile(r"([A-Za-z]*)(\d+)")


def read_xlsx(
    file: File, archive: zipfile.ZipFile, options: Options, report: Report, usage: CapUsage
) -> list[Table]:
    """The tables on the visible sheets."""
    with reporting_damage(file.name):
        _check_size(file, archive, usage)
        file.stream.seek(0)
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.stream.read()))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        grids = {}
        for sheet in sheets:
            name = printable(sheet.name)
            if sheet.visible != SheetVisibleEnum.Visible:
                report.note(f"The hidden sheet {name!r} of {file.name} was skipped.")
            elif grid := book.get_sheet_by_name(sheet.name).to_python(
                skip_empty_area=not options.header_row
            ):
                usage.spend("cells", len(grid) * len(grid[0]), file.name)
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


def _check_size(file: File, archive: zipfile.ZipFile, usage: CapUsage) -> None:
    """Measure the sheets first: calamine fills the whole rectangle around a sheet's cells."""
    cells = shared = longest = 0
    for info in archive.infolist():
        with zip_member(archive, info, file.name, usage) as stream:
            extent = _Extent(info.file_size)
            parser = expat.ParserCreate()
            parser.StartElementHandler = extent.start
            parser.CharacterDataHandler = extent.text
            try:
                parser.ParseFile(stream)
            except expat.ExpatError:
                stream.seek(0)
                # Pictures and the like are no XML, and calamine does not open them.
                if re.search(rb"[<:](sheetData|sst)\b", stream.read()):
                    raise
        usage.caps.check("rows", extent.height, file.name)
        cells += extent.height * extent.width
        shared += extent.shared
        longest = max(longest, extent.longest)
    usage.check("cells", cells, file.name)
    usage.check("unpacked_bytes", cells * _CELL_BYTES + shared * longest, file.name)


@dataclass
class _Extent:
    """How far the filled cells of a sheet reach, and what its shared strings may come to."""

    size: int
    height: int = 0
    width: int = 0
    shared: int = 0
    longest: int = 0
    _row: int = 0
    _column: int = 0
    _string: int | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag in ("v", "is", "f"):
            self.height, self.width = max(self.height, self._row), max(self.width, self._column)
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "c":
            self._column += 1
            self.shared += attributes.get("t") == "s"
            if reference := _REFERENCE.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(reference[2]), 0
                for letter in reference[1].upper()[:10]:
                    self._column = 26 * self._column + ord(letter) - ord("A") + 1
        elif tag == "si":
            self._string = 0
        elif tag == "sst" and int(attributes.get("uniqueCount", 0)) > self.size:
            raise ValueError("it claims more strings than it can hold")

    def text(self, data: str) -> None:
        if self._string is not None:
            self._string += len(data)
            self.longest = max(self.longest, self._string)
