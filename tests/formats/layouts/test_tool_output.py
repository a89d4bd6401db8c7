"""What caret, Weka, LIBSVM, Hugging Face, Git LFS and Arrow leave in a file."""

import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from tests.formats.uploads import file, npz, read

ABOVE = "=== Run information ===\n\n" + "width <= 0.6: a (50.0)\n" * 400 + "\n"
BELOW = "\n=== Summary ===\n\nKappa statistic    0.9\n\n  a  b   <-- classified as\n 2 0 | a = no\n"
HEADER = "    inst#     actual  predicted error "
WEKA = (
    f"{HEADER}prediction\n 1 1:no 1:no   0.75 \n 2 2:oh yes 1:no  +  0.5 \n 1 2:oh yes 2:oh yes 1\n"
)
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:3a1e\nsize 6200477\n"
TABLE = "y,rf\n0,0.25\n1,0.75\n"


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file("all.zip", stream.getvalue())


def arrow(**columns):
    stream, table = io.BytesIO(), pa.table(columns)
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table)
    return file("oof.arrow", stream.getvalue())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("packed", [False, True])
def test_wekas_plain_text_is_found_in_all_that_it_prints(encoding, packed):
    text = (ABOVE + WEKA + BELOW).replace("\n", "\r\n").encode(encoding)
    library = read(zipped({"rf.txt": text}) if packed else text).library
    assert list(library.classes) == ["no", "oh yes"]
    assert library.predictions[0].tolist() == [0.25, 0.5, 1]


def test_wekas_plain_regression_is_read_without_its_errors():
    library = read(f"{HEADER}\n 1  1.5  2.25  0.75 \n 2  -3.5  -4  -0.5 \n{BELOW}").library
    assert library.predictions.tolist() == [[2.25, -4]]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (None, ["1:category", "2:category", "somethin"]),
        (["category_a", "category_b", "something"], ["category_a", "category_b", "something"]),
    ],
)
def test_class_names_that_weka_cut_short_stay_apart(classes, expected):
    rows = [
        "1 1:category 1:category   *0.5,0.25,0.25",
        "2 2:category 3:somethin + 0,0.25,*0.75",
        "3 3:somethin 3:somethin   0,0,*1",
    ]
    library = read("\n".join([f"{HEADER}distribution", *rows]), classes=classes).library
    assert list(library.classes) == expected
    assert library.predictions[0, 1].tolist() == [0, 0.25, 0.75]


@pytest.mark.parametrize(
    ("text", "cause"), [(WEKA + WEKA, "2 tables"), (WEKA + " 2 1:no\n", "row 4: '2 1:no'")]
)
def test_no_line_of_wekas_predictions_is_passed_over(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("actual", [r"'2:it\'s 5\%'", r"2:'it\'s 5\%'"])
def test_wekas_escapes_do_not_make_another_class(actual):
    text = f"inst#,actual,predicted,error,prediction\n1,1:a,1:a,,0.75\n2,{actual},2:it's 5%,,1\n"
    assert list(read(text).library.classes) == ["a", "it's 5%"]


def test_libsvms_first_line_orders_the_classes_and_its_first_field_is_no_label():
    text = "labels 3 1 2\n3 0.5 0.25 0.25\n1 0 0.75 0.25\n2 0 0 1\n"
    library = read(text, "y\n1\n2\n3\n").library
    assert library.predictions.tolist() == [[[0.25, 0.25, 0.5], [0.75, 0.25, 0], [0, 1, 0]]]
    with pytest.raises(InputError, match="labels"):
        read(text)


@pytest.mark.parametrize("shape", [(6,), (6, 1)])
def test_a_trainers_regression_is_one_model(shape):
    values = np.arange(6) + 0.5
    saved = npz("bert.npz", predictions=values.reshape(shape), label_ids=values / 3, metrics={})
    assert read(saved).library.predictions.tolist() == [values.tolist()]


def test_a_trainers_logits_are_one_model_even_if_a_class_has_no_row():
    logits = np.random.default_rng(0).normal(size=(30, 3))
    library = read(npz("bert.npz", predictions=logits, label_ids=np.arange(30) % 2)).library
    assert np.allclose(library.predictions, [np.exp(logits) / np.exp(logits).sum(1)[:, None]])


@pytest.mark.parametrize("name", ["knn.csv", "knn.npy", "knn.txt"])
def test_a_git_lfs_pointer_is_refused_wherever_it_stands(name):
    for predictions, labels in [
        (file(name, POINTER), None),
        (zipped({"rf.csv": TABLE, name: POINTER}), None),
        (file("rf.csv", TABLE), file(name, POINTER)),
    ]:
        with pytest.raises(InputError, match=f"{name} is a Git LFS pointer"):
            read_values([predictions], labels, Options())


def test_the_pointer_of_a_saved_model_is_skipped():
    reading = read(zipped({"rf.csv": TABLE, "rf.pkl": POINTER}))
    assert any("rf.pkl" in note for note in reading.report.notes)


@pytest.mark.parametrize("view", [pa.list_view, pa.large_list_view])
def test_arrows_views_and_runs_are_read(view):
    rows = [[0.75, 0.25], [0.75, 0.25], [0.5, 0.5]]
    runs = pa.RunEndEncodedArray.from_arrays
    library = read(
        arrow(
            y=runs([2, 3], ["no", "yes"]),
            a=pa.array(rows, view(pa.float64())),
            b=runs([2, 3], [0.25, 0.5]),
            c=runs([2, 3], rows[1:]),
        )
    ).library
    assert library.predictions.tolist() == [[0.25, 0.25, 0.5]] * 3


@pytest.mark.parametrize("cells", [[[[1]], [[2]]], [{}, {}], [["a"], ["b"]]])
def test_a_column_that_cannot_be_read_is_named(cells):
    reading = read(arrow(y=[0, 1], rf=[0.25, 0.75], odd=cells))
    assert any("'odd'" in note for note in reading.report.notes)


def test_splitting_a_file_by_its_one_tuning_column_is_noted():
    lines = [
        f"{value + mtry / 10},{value},{row},{mtry},Fold1"
        for mtry in (2, 4)
        for row, value in enumerate((1.5, 2.5, 4.5), 1)
    ]
    found = read(file("rf.csv", "\n".join(["pred,obs,rowIndex,mtry,Resample", *lines])))
    assert found.library.models == ("rf_mtry=2", "rf_mtry=4")
    assert any("Each value of 'mtry' was read as a model" in note for note in found.report.notes)


def test_pycarets_target_is_not_read_as_mljars_where_one_class_is_rare():
    lines = ["0,0,0.9,0.1,rf"] * 9 + ["1,0,0.6,0.4,rf", "1,1,0.2,0.8,rf"]
    header = "target,prediction_label,prediction_score_0,prediction_score_1,model"
    library = read("\n".join([header, *lines])).library
    assert library.classes == ("0", "1")
    assert library.predictions[0, -2:].tolist() == [0.4, 0.8]
