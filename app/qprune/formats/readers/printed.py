"""What Weka and LIBSVM print as predictions: text that only looks like a delimited table."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.csv_file import read_csv
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.table import Column, File, Table, text_cells

LIBSVM_START = re.compile(rb"\s*labels( [+-]?\d+){2,} *[\r\n]")
WEKA_HEADER = re.compile(
    rb"inst#,? +actual,? +predicted,? +error"
    rb"(?:,? +(?:probability )?(?P<kind>prediction|distribution))?"
    rb"(?: +\((?P<attributes>[^\r\n]*)\))? *(?=[\r\n]|$)"
)
_NUMBER = r"(?:\?|NaN|-?[\d.]+(?:E-?\d+)?)"
_CLASS = r"(\?|\d+:.{0,200}?\S|\d+:)"
_ATTRIBUTES = r"(?: +\((.*)\))?"
_CLASSIFIED = re.compile(
    rf"\d+ +{_CLASS} +{_CLASS} +(?:\+ +)?(\*?{_NUMBER}(?:(?:,| +)\*?{_NUMBER})*){_ATTRIBUTES}"
)
_REGRESSED = re.compile(rf"\d+ +({_NUMBER}) +({_NUMBER}) +({_NUMBER}){_ATTRIBUTES}")


def read_libsvm(file: File, options: Options, report: Report, usage: CapUsage) -> list[Table]:
    """`svm-predict -b 1` lists the classes, then each row's predicted class and probabilities."""
    start = file.stream.tell()
    above = file.stream.read(4096).partition(b"labels")[0]
    file.stream.seek(start + len(above))
    (table,) = read_csv(file, Options(separator=" ", header_row=1), report, usage)
    if options.label_column == "labels":
        return [table]
    first, *rest = table.columns
    classes = tuple(column.name for column in rest)
    cells = np.column_stack([column.finite() for column in rest])
    chosen = cells[np.arange(len(cells)), first.class_positions(Classes(classes))]
    if (chosen < cells.max(axis=1)).any():
        return [table]  # These are true labels, as LIBSVM always predicts the likeliest class.
    report.note(
        "Files that begin with 'labels' and the classes were read as LIBSVM output, whose first "
        "field is the predicted class. If that field is the true class, set `label_column` to "
        "'labels'."
    )
    return [replace(table, columns=[Column(file.name, "", cells, classes)])]


def read_weka(file: File, options: Options, report: Report, usage: CapUsage) -> list[Table]:
    """Weka's plain text, as the table that its CSV output would be."""
    text = file.stream.read()
    headers = list(WEKA_HEADER.finditer(text))
    if len(headers) != 1:
        raise InputError(
            f"{file.name} holds {len(headers)} tables of Weka's predictions. Keep the one of "
            "the test or cross-validation rows, and save each run to a file of its own."
        )
    header = headers[0]
    kind = (header["kind"] or b"error").decode()
    lines = [own for line in text[header.end() :].splitlines() if (own := line.decode().strip())]
    usage.caps.check("rows", len(lines), file.name)
    rows = _weka_rows(file.name, lines, _REGRESSED if kind == "error" else _CLASSIFIED)
    actual, predicted, numbers, attributes = zip(*rows, strict=True)
    spread = _fields(file.name, numbers, ",| +")
    named = [("inst#", [""] * len(rows)), ("actual", actual), ("predicted", predicted)]
    named += zip([kind, *[""] * (len(spread) - 1)], spread, strict=True)
    if header["attributes"]:
        names = header["attributes"].decode().split(",")
        named += zip(names, _fields(file.name, attributes, ","), strict=False)
    usage.spend("cells", len(rows) * len(named), file.name)
    columns = [Column(file.name, name, text_cells(list(cells))) for name, cells in named]
    return [Table(file.name, columns, file.stem)]


def _weka_rows(name: str, lines: list[str], row: re.Pattern[str]) -> list[tuple[str, ...]]:
    """The cells of the table's lines, without the summary that may follow them."""
    matches = [row.fullmatch(line) for line in lines]
    end = next((i for i, match in enumerate(matches) if not match), len(lines))
    if end < len(lines) and (lines[end][0].isdigit() or any(matches[end:])):
        raise InputError(
            f"{name}, row {end + 1}: {lines[end][:60]!r} is not one of Weka's predictions. "
            "Correct it, or save them again with Weka's CSV output."
        )
    if not end:
        raise InputError(f"{name} has a header and no rows. Save it again with its rows.")
    return [match.groups("") for match in matches if match]


def _fields(name: str, cells: tuple[str, ...], separator: str) -> list[tuple[str, ...]]:
    """Cells that each hold a list, as columns."""
    rows = [re.split(separator, cell) for cell in cells]
    for at, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{name}, row {at + 1} has {len(row)} values in {cells[at][:60]!r} but row 1 has "
                f"{len(rows[0])}. Correct it, or save the predictions again with Weka's CSV output."
            )
    return list(zip(*rows, strict=True))
