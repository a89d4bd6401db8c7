"""Headers: under titles, in several rows, like data, or absent."""

import io

import numpy as np
import openpyxl
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.dispatch import FileReader
from qprune.formats.report import Report
from qprune.formats.tables.caps import NO_CAPS, Caps
from tests.formats.uploads import file, read

ROWS = "7,0.25,0.75,0.4,0.6\n8,0.5,0.5,0.9,0.1\n9,0.3,0.7,1,0\n"
NAMED = ["rf_a", "rf_b", "nb_a", "nb_b"]
NUMBERED = ["rf_0", "rf_1", "nb_0", "nb_1"]
HEADERS = {
    "two rows": (",rf,rf,nb,nb\n,a,b,a,b\n", ["", *NAMED]),
    "index name": (",rf,rf,nb,nb\n,a,b,a,b\nid,,,,\n", ["id", *NAMED]),
    "level names": ("model,rf,rf,nb,nb\nclass,a,b,a,b\n", ["", *NAMED]),
    "level and index names": ("model,rf,rf,nb,nb\nclass,a,b,a,b\nid,,,,\n", ["id", *NAMED]),
    "numbered classes": (",rf,rf,nb,nb\n,0,1,0,1\n", ["", *NUMBERED]),
    "one level for the id": ("id,rf,rf,nb,nb\n,0,1,0,1\n", ["id", *NUMBERED]),
    "saved twice": ("id,rf,rf,nb,nb\nUnnamed: 0_level_1,a,b,a,b\n", ["id", *NAMED]),
    "merged": ("Results,,,,\n,rf,,nb,\n,a,b,a,b\n,,,,\n", ["", *NAMED]),
    "merged and numbered": ("id,rf,,nb,\n,0,1,0,1\n", ["id", *NUMBERED]),
    "one class each": (",p,q,r,s\n,a,a,a,a\n", ["", "p_a", "q_a", "r_a", "s_a"]),
    "three rows": (
        "modality,x,x,x,x\nbase predictor,rf,rf,nb,nb\nsample,0,1,0,1\n",
        ["", *(f"x_{name}" for name in NUMBERED)],
    ),
    "three rows, one sample": (
        "modality,x,x,z,z\nbase predictor,rf,nb,rf,nb\nsample,0,0,0,0\n",
        ["", "x_rf_0", "x_nb_0", "z_rf_0", "z_nb_0"],
    ),
    "numbers": (",0,1,2,3\n", ["", "0", "1", "2", "3"]),
    "floats": (",0.0,1.0,2.0,3.0\n", ["", "0.0", "1.0", "2.0", "3.0"]),
    "unnamed at the end": ("\n=== Predictions ===\n\ni,p,d,,\n", ["i", "p", "d", "", ""]),
    "comment": ("# 0.02 minutes, a forest\ni,p,q,r,s\n", list("ipqrs")),
    "commented header": ("# i,p,q,r,s\n", list("ipqrs")),
    "row names": ('"p","q","r","s"\n', ["", *"pqrs"]),
}


def columns(content):
    reader = FileReader(Options(), Report(), NO_CAPS)
    return reader.read_uploads([file("oof", content)])[0].columns


def sheet(grid):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in grid:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def typed(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None


@pytest.mark.parametrize("form", HEADERS)
def test_a_header_names_the_columns_and_takes_no_row(form):
    header, names = HEADERS[form]
    found = columns(header + ROWS)
    assert [column.name for column in found] == names
    assert found[1].numbers.tolist() == [0.25, 0.5, 0.3]


@pytest.mark.parametrize("form", ["index name", "merged", "numbers", "three rows"])
def test_a_grid_of_typed_cells_has_the_same_header(form):
    header, names = HEADERS[form]
    grid = [list(map(typed, line.split(","))) for line in (header + ROWS).splitlines()]
    found = columns(sheet(grid))
    assert [column.name for column in found] == names
    assert found[1].numbers.tolist() == [0.25, 0.5, 0.3]


def test_a_grid_may_mix_numbers_with_typed_text():
    grid = [["Title"], [], [None, "y", "rf"], [None, True, "12,5%"], [], [None, False, 0.5]]
    labels, model = columns(sheet(grid))
    assert (labels.distinct[0], model.numbers.tolist()) == (["True", "False"], [0.125, 0.5])


def test_a_distribution_may_have_more_columns_than_the_header_has_names():
    row = "1,1:a,1:a,,*0.45" + ",0.05" * 11 + "\n"
    found = columns("inst#,actual,predicted,error,distribution" + "," * 11 + "\n" + row * 3)
    assert [column.name for column in found[4:]] == ["distribution"] + [""] * 11


def test_a_first_row_of_whole_numbers_is_not_taken_for_a_second_header():
    with pytest.raises(InputError, match="Two models"):
        read("y,rf,rf\n0,0,1\n1,0.2,0.3\n0,0.4,0.5\n")


def test_one_column_may_have_row_names():
    found = columns('"x"\n"1" 0.25\n"2" 0.5\n"3" 0.75\n"4" 0.75\n')
    assert [(column.name, len(column)) for column in found] == [("", 4), ("x", 4)]


def test_the_zero_above_an_unnamed_series_is_its_header():
    assert columns("0\n0.25\n0.0\n0.5\n")[0].numbers.tolist() == [0.25, 0, 0.5]
    assert columns("0\n0.25\n1\n0.5\n")[0].numbers.tolist() == [0, 0.25, 1, 0.5]


@pytest.mark.parametrize("header", ["", "rf\n"])
def test_a_list_of_new_rows_may_begin_with_a_gap(header):
    reader = FileReader(Options(missing="keep"), Report(), Caps(partly_read=("rf",)))
    (table,) = reader.read_uploads([file("rf.csv", header + "\n0.25\n\n0.5\n")])
    np.testing.assert_array_equal(table.columns[0].numbers, [np.nan, 0.25, np.nan, 0.5])


def test_bare_rows_that_sum_to_one_are_one_model():
    (model,) = columns("0.25 0.25 0.5\n0.1 0.2 0.7\n")
    assert model.numbers.tolist() == [[0.25, 0.25, 0.5], [0.1, 0.2, 0.7]]
