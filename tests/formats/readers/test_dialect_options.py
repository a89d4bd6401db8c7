"""The options `separator`, `decimal` and `header_row`."""

import io

import openpyxl
import pytest

from qprune.errors import InputError
from tests.formats.uploads import file, read

PLAIN = "y,rf\n1.5,1.25\n2.5,2.75\n3.5,3.25\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PLAIN, {"separator": ",", "decimal": ".", "header_row": 1}),
        (PLAIN.replace(",", "~"), {"separator": "~"}),
        ("run,7\n\nseed,0.5\n" + PLAIN, {"header_row": 4}),
        ("sep=;\n" + PLAIN.replace(",", ";"), {"header_row": 2}),
        ("y\trf\n1,500\t1,250\n2,500\t2,750\n3,500\t3,250\n", {"decimal": ","}),
        ("y;rf\n1,5;1.250\n2,5;2.75\n3,5;3.250\n", {"decimal": ","}),
        (PLAIN.replace("rf", "0.1"), {"header_row": 1}),
        (PLAIN[5:], {"header_row": 0, "label_column": "column_0"}),
    ],
)
def test_an_option_settles_how_text_is_read(text, options):
    assert read(text, **options).library.predictions.tolist() == [[1.25, 2.75, 3.25]]


def test_a_comma_marks_thousands_if_the_point_is_stated():
    text = "y;rf\n1,500;1,250\n2,500;2,750\n"
    library = read(text, decimal=".", task="regression").library
    assert library.predictions.tolist() == [[1250, 2750]]


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        (PLAIN, "separator", ";"),
        (PLAIN.replace(",", ";").replace(".", ","), "separator", ","),
        (PLAIN, "decimal", ","),
        (PLAIN.replace(",", ";").replace(".", ","), "decimal", "."),
        (PLAIN, "header_row", 0),
        (PLAIN, "header_row", 2),
        (PLAIN, "header_row", 50),
        ("y,rf\na,a\nb,b\na,b\nb,a\n", "header_row", 2),
        ("Results\n" + PLAIN, "header_row", 1),
        ("\n" + PLAIN, "header_row", 1),
    ],
)
def test_a_wrong_value_is_refused_by_the_options_name(text, option, value):
    with pytest.raises(InputError, match=f"`{option}`"):
        read(text, **{option: value})


def test_each_guess_names_its_option():
    notes = " ".join(read("Results\n" + PLAIN.replace(",", ";").replace(".", ",")).report.notes)
    assert all(f"`{option}`" in notes for option in ("separator", "decimal", "header_row"))


def test_a_sheets_rows_count_from_its_top():
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in [[], [], ["run", 7], ["y", "rf"], [1.5, "1,250"], [2.5, "2,750"]]:
        book.active.append(row)
    book.save(stream)
    library = read(file("oof.xlsx", stream.getvalue()), header_row=4, decimal=",").library
    assert library.predictions.tolist() == [[1.25, 2.75]]
