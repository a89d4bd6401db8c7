"""CSV, JSON and .npz files."""

import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from tests.formats.uploads import file, npz, read

CSV = "id,label,forêt,knn\n7,no,0.125,0.5\n8,yes,0.75,1\n9,no,0.25,0\n"
VALUES = [[0.125, 0.75, 0.25], [0.5, 1, 0]]
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
SAVED = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "spaces": CSV.replace(",", " "),
    "padded": CSV.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "BOM": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.encode("utf-16"),
    "UTF-16 unmarked": CSV.encode("utf-16-be"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "CR": CSV.replace("\n", "\r"),
    "title": "Results, final\n\n" + CSV,
    "padded title": "Results,,,\n,,,\n" + CSV,
    "blank rows": CSV.replace("\n8", "\n\n,,,\n  \n8") + ",,,\n",
    "empty columns": CSV.replace("\n", ",,\n"),
    "totals": CSV + "Total,,1.125,1.5\n",
    "case": CSV.replace("label", "Label").replace("9,no", "9,no "),
    "percent signs": "label,forêt,knn\nno,12.5%,50%\nyes,75 %,100%\nno,25%,0%\n",
    "R row names": "label,forêt,knn\n" + CSV.split("\n", 1)[1],
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form):
    library = read(SAVED[form]).library
    assert (library.models, library.classes) == (("forêt", "knn"), ("no", "yes"))
    assert library.predictions.tolist() == VALUES
    assert library.labels.tolist() == [0, 1, 0]


def test_spellings_of_one_class_are_merged():
    library = read("y,a\n1,0.5\n1.0,0.5\nTRUE,0.5\n0,0.5\nfalse,0.5\n").library
    assert library.labels.tolist() == [1, 1, 1, 0, 0]


def test_rows_are_joined_by_id():
    library = read("id,a\n2,0.2\n3,0.3\n1,0.1\n", "id,risk\n1,no\n2,yes\n3,no\n").library
    pairs = set(zip(library.predictions[0], library.labels, strict=True))
    assert pairs == {(0.1, 0), (0.2, 1), (0.3, 0)}


def test_lists_with_no_header_keep_their_first_row():
    files = [file("rf.txt", "1\n-1\n1\n"), file("nb.txt", "-1\n-1\n1\n")]
    library = read_values(files, file("y.txt", "+1\n-1\n+1\n"), Options()).library
    assert library.models == ("rf", "nb")
    assert library.predictions.tolist() == [[1, 0, 1], [0, 0, 1]]


def test_class_columns_are_matched_by_name_even_for_a_class_with_no_row():
    library = read("y,r_f_b,r_f_c,r_f_a\na,0.2,0.1,0.7\nb,0.6,0.3,0.1\n").library
    assert (library.models, library.classes) == (("r_f",), ("a", "b", "c"))
    assert library.predictions[0].tolist() == [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]]


def test_numbered_columns_are_classes_only_if_they_sum_to_one():
    library = read("y,nb.0,nb.1,rf_0,rf_1\n0,0.2,0.3,0.9,0.1\n1,0.7,0.8,0.4,0.6\n").library
    assert library.models == ("nb.0", "nb.1", "rf")


def test_a_long_table_is_split_by_its_model_column():
    table = "id,algo,y,p\n1,a,0,0.1\n2,b,1,0.8\n2,a,1,0.7\n1,b,0,0.2\n"
    library = read(table, model_column="algo").library
    assert (library.models, library.predictions.tolist()) == (("a", "b"), [[0.1, 0.7], [0.2, 0.8]])


def test_bookkeeping_columns_are_no_models_and_the_report_says_so():
    reading = read(",fold,weight,x,y,a\n0,1,2,9,1.5,1.4\n1,2,1,9,2.5,2.2\n", ignore_columns=["x"])
    assert reading.library.models == ("a",)
    assert all(word in " ".join(reading.report.notes) for word in ("'fold'", "weight_column"))


def test_npz_integer_labels_are_positions_and_the_values_are_for_the_second_class():
    arrays = {"predictions": np.float32([[0.25, 0.75]]), "labels": [0, 1], "classes": ["1", "0"]}
    library = read(npz(**arrays, models=["rf"], cost=[2.5], weights=[1, 3], groups=[5, 2])).library
    assert (library.classes, library.labels.tolist()) == (("1", "0"), [0, 1])
    assert (library.predictions.dtype, library.predictions.tolist()) == ("f4", [[0.25, 0.75]])
    assert (library.costs, library.weights.tolist()) == ({"rf": 2.5}, [1, 3])
    flipped = read(npz(**arrays), positive_class="1").library
    assert (flipped.classes, flipped.predictions.tolist()) == (("0", "1"), [[0.75, 0.25]])


def test_a_json_file_is_read_like_a_request():
    body = {"predictions": {"y": [0.2, 0.9]}, "labels": [0, 1], "options": {"costs": {"y": 3}}}
    assert read(json.dumps(body)).library.costs == {"y": 3}


def lying_npz():
    header, stream = io.BytesIO(), io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (1000, 900_000)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("predictions.npy"), header.getvalue())
    return stream.getvalue()


REFUSED = {
    "is empty": ("", None),
    "no rows": ("y,a\n", None),
    "no header": ("1,0.25,0.5\n0,0.75,0.125\n", None),
    "'knn', row 2.*missing": (CSV.replace("0.75,1", "0.75,"), None),
    "'forêt', row 3.*'x'": (CSV.replace("0.25", "x"), None),
    "row 2 has 3 fields": (CSV.replace("0.75,1", "0.75"), None),
    "Two models": (CSV.replace("forêt", "knn"), None),
    "NUL": (CSV.replace("knn", "k\0") + CSV * 9, None),
    "label_column": ("y,target,a\n0,1,0.5\n1,0,0.5\n", None),
    "decimals or thousands": ('y,a\n"1,234","2,345"\n"3,456","4,567"\n', None),
    "'1' appears twice": ("id,a\n1,0.1\n1,0.2\n", "id,y\n1,0\n2,1\n"),
    "lacks 1 of the ids": ("id,a\n1,0.1\n3,0.2\n", "id,y\n1,0\n2,1\n"),
    "has the label": ("y,a\n1,0.1\n0,0.2\n", "y\n0\n1\n"),
    "a pickle": (pickle.dumps([1]), None),
    'duplicate key "a"': ('{"a": [1], "a": [2]}', None),
    "starts on line 3": ('{"y": 0, "a": 0.5}\n\n{"y": 1, "a": }', None),
    "not valid JSON": ("[" * 100_000, None),
    "shorter than its header": (lying_npz(), None),
    "pickled objects": (npz(predictions=np.array([[None]])), None),
    "row 2: 2 is not a valid position": (
        npz(predictions=[[0.1, 0.2]], labels=[1, 2], classes=[1, 2]),
        None,
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_by_name(message):
    with pytest.raises(InputError, match=message) as refusal:
        read(*REFUSED[message])
    assert "oof." in str(refusal.value)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["csv", "classes", "json", "npz"])
def test_a_damaged_file_gives_a_sound_library_or_a_refusal(kind):
    whole = {
        "csv": EUROPEAN.encode(),
        "classes": b"id,y,m_a,m_b,m_c\n1,a,0.5,0.25,0.25\n2,b,0.1,0.8,0.1\n3,c,0,0,1\n",
        "json": b'{"predictions": {"a": [[0.5, 0.5], [1, 0]], "b": [1, 0]}, "labels": [0, 1]}',
        "npz": npz(predictions=VALUES, labels=[0, 1, 0], classes=["n", "y"]).stream.getvalue(),
    }[kind]
    rng = random.Random(0)
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            new = rng.choice([b"", rng.randbytes(1), *(bytes([c]) for c in b',;\n"[]e9-. ')])
            data[at : at + rng.choice([0, 1, 1, 1, 4, 10**6])] = new
        try:
            library = read(bytes(data)).library
        except InputError:
            continue
        assert np.isfinite(library.predictions).all()
        assert library.predictions.shape[:2] == (len(library.models), library.rows)


def test_dates_are_read_in_any_form_whose_order_is_certain():
    table = "y,a,day,Notes\n0,0.5,{},ok\n1,0.5,{},\n"
    for later, earlier in [("02.03.2024", "13.02.2024"), ("1 Feb 2024", "9 Jan 2024")]:
        assert read(table.format(later, earlier), time_column="day").library.times.tolist() == [
            1,
            0,
        ]
    with pytest.raises(InputError, match="the day or the month"):
        read(table.format("01/02/2024", "02/01/2024"), time_column="day")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("gap", ["\n", "\r\n", " \n\n"])
def test_json_documents_may_follow_each_other(indent, gap):
    records = [{"y": "}\n{", "rf": "}\n{"}, {"y": "b", "rf": "b"}]
    library = read(gap.join(json.dumps(record, indent=indent) for record in records)).library
    assert [library.classes[label] for label in library.labels] == ["}\n{", "b"]
