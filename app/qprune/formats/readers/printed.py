"""What Weka and LIBSVM print as predictions: text that only looks like a delimited table."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.csv_file import read_csv
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.objects import check_widths
from qprune.formats.tables.table import Column, Table, text_cells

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


def read_libsvm(file: InputFile) -> list[Table]:
    """`svm-predict -b 1` lists the classes, then each row's predicted class and probabilities."""
    file.stream.seek(file.stream.tell() + len(file.stream.read(4096).partition(b"labels")[0]))
    (table,) = read_csv(replace(file, options=Options(separator=" ", header_row=1)))
    if file.options.label_column == "labels":
        return [table]
    first, *rest = table.columns
    classes = tuple(column.name for column in rest)
    cells = np.column_stack([column.finite() for column in rest])
    chosen = cells[np.arange(len(cells)), first.class_positions(Classes(classes))]
    if (chosen < cells.max(axis=1)).any():
        return [table]  # These are true labels, as LIBSVM always predicts the likeliest class.
    file.report.note(
        "Files that begin with 'labels' and the classes were read as LIBSVM output, whose first "
        "field is the predicted class. If that field is the true class, set `label_column` to "
        "'labels'."
    )
    return [file.table([Column(file.name, "", cells, classes)])]


def read_weka(file: InputFile) -> list[Table]:
    """Weka's plain text, as the table that its CSV output would be."""
    text = file.stream.read()
    if len(headers := list(WEKA_HEADER.finditer(text))) != 1:
        raise InputError(
            f"{file.name} holds {len(headers)} tables of Weka's predictions. Keep the one of "
            "the test or cross-validation rows, and save each run to a file of its own."
        )
    kind, listed = (name.decode() for name in headers[0].groups(b""))
    lines = [
        own for line in text[headers[0].end() :].splitlines() if (own := line.decode().strip())
    ]
    file.check("rows", len(lines))
    rows = _weka_rows(file.name, lines, _CLASSIFIED if kind else _REGRESSED)
    actual, predicted, numbers, attributes = zip(*rows, strict=True)
    first, *others = _fields(file.name, numbers, ",| +")
    named = [("inst#", [""] * len(rows)), ("actual", actual), ("predicted", predicted)]
    named += [(kind or "error", first), *(("", cells) for cells in others)]
    if listed:
        named += zip(listed.split(","), _fields(file.name, attributes, ","), strict=False)
    file.spend("cells", len(rows) * len(named))
    return [file.table([Column(file.name, name, text_cells(list(own))) for name, own in named])]


def _weka_rows(name: str, lines: list[str], row: re.Pattern[str]) -> list[tuple[str, ...]]:
    """The cells of the table's lines, without the summary that may follow them."""
    matches = [row.fullmatch(line) for line in lines]
    end = [*matches, None].index(None)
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
    advice = "Correct it, or save the predictions again with Weka's CSV output."
    check_widths(name, np.array(list(map(len, rows))), advice)
    return list(zip(*rows, strict=True))
