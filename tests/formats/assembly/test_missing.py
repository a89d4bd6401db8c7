"""The option `missing`, and rows that were never predicted."""

import numpy as np
import pytest

import qprune
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values, read_values
from tests.formats.uploads import file, read
from tests.runs import findings_of

LABELS = ["cat", "dog", "cat", "dog", "dog", "cat"]
P = [0.1, 0.8, 0.3, 0.6, 0.9, 0.2]


def lines(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def layouts(gap):
    """Files in which the model `b` lacks the fourth row, and `a` is whole."""
    b, hard = [*P[:3], gap, *P[4:]], [*LABELS[:3], gap, *LABELS[4:]]
    rows = list(zip(range(6), LABELS, P, b, hard, strict=True))
    long = [(i, y, m, v) for i, y, p, q, _ in rows for m, v in (("a", p), ("b", q))]
    wide = [row[:4] for row in rows]
    return {
        "wide": {"oof": lines("id,label,a,b", wide)},
        "hard labels": {"oof": lines("id,label,a,b", [(i, y, y, h) for i, y, *_, h in rows])},
        "class columns": {
            "oof": lines(
                "label,a_cat,a_dog,b_cat,b_dog", [(y, 1 - p, p, 1 - p, q) for _, y, p, q in wide]
            )
        },
        "long": {"oof": lines("id,label,model,prediction", long)},
        "long, lacking an id": {
            "oof": lines("id,label,model,prediction", [r for r in long if r[3] != gap])
        },
        "a file lacking an id": {
            "b": lines("id,label,prediction", [(i, y, q) for i, y, _, q in wide if q != gap]),
            "a": lines("id,label,prediction", [row[:3] for row in wide]),
        },
        "repeats": {
            "oof": lines(
                "repeat,id,label,a,b", [(1, *r) for r in wide] + [(2, *r[:3], r[2]) for r in wide]
            )
        },
        "folds": {
            "fold1": lines("id,label,a,b", wide[:3]),
            "fold2": lines("id,label,a,b", wide[3:]),
        },
    }


@pytest.mark.parametrize("gap", ["", "NA", "nan", "inf"])
@pytest.mark.parametrize("layout", layouts(""))
def test_a_gap_is_refused_or_takes_its_model_or_its_row(layout, gap):
    def reading(missing):
        files = [file(f"{name}.csv", text) for name, text in layouts(gap)[layout].items()]
        return read_values(files, None, Options(missing=missing, positive_class="dog"))

    with pytest.raises(InputError, match="option `missing`"):
        reading("refuse")
    models = reading("drop_models")
    assert (models.library.models, models.library.rows) == (("a",), 6)
    assert ("left_out", [], False) in findings_of(models.report)
    rows = reading("drop_rows")
    assert rows.library.labels.tolist() == [0, 1, 0, 1, 0]
    np.testing.assert_allclose(*rows.library.predictions)
    assert ("left_out", [], False) in findings_of(rows.report)


def test_only_drop_rows_drops_a_row_with_no_label():
    text = "label,a,b\n1.5,1,2\n,2,3\n2.5,3,2\n3.5,3,4\n"
    assert read(text, missing="drop_rows").library.labels.tolist() == [1.5, 2.5, 3.5]
    for missing in ("refuse", "drop_models"):
        with pytest.raises(InputError, match=r"row 2: the label is missing.*'drop_rows'"):
            read(text, missing=missing)


def test_a_stacked_model_goes_with_its_input_and_options_may_name_both():
    text = "label,a,b,top\n1.5,1,,2\n2.5,3,2,3\n3.5,3,4,4\n"
    reading = read(text, missing="drop_models", costs={"a": 2, "b": 3}, requires={"top": ["b"]})
    assert (reading.library.models, reading.library.costs) == (("a",), {"a": 2})
    assert "'top' cannot run" in reading.report.warnings[0]


@pytest.mark.parametrize("missing", ["drop_models", "drop_rows"])
def test_nothing_left_is_refused(missing):
    with pytest.raises(InputError, match=r"left: .*'a', 'b'"):
        read("label,a,b\n1.5,,1\n2.5,3,\n", missing=missing)


@pytest.mark.parametrize("b", ["id,b\n1,2\n2,\n", "id,b\n1,2\n"])
def test_new_rows_are_never_dropped(b):
    recipe = qprune.select({"a": P, "b": P[::-1]}, P, method="all_models").recipe("best")
    files = [file("a.csv", "id,a\n1,2\n2,3\n"), file("b.csv", b)]
    with pytest.raises(InputError, match=r"b\.csv") as error:
        read_new_values(files, recipe, Options(missing="drop_rows"))
    assert "`missing`" not in str(error.value)


def library(task):
    """Four models' predictions for 300 rows, and the labels."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(300, 3))
    seen, truth = signal + rng.normal(0, 0.5, (4, 300, 3)), signal + rng.normal(0, 0.5, (300, 3))
    if task == "regression":
        return seen[..., 0], truth[:, 0]
    if task == "binary":
        return 1 / (1 + np.exp(-2 * seen[..., 0])), (truth[:, 0] > 0).astype(int)
    return np.exp(seen) / np.exp(seen).sum(2, keepdims=True), truth.argmax(1)


def read_arrays(predictions, labels, **options):
    return read_values(dict(zip("abcd", predictions, strict=True)), labels, Options(**options))


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("fill", [0, -1])
@pytest.mark.parametrize("rows", [slice(50), slice(3, None, 6)])
def test_rows_that_hold_a_fill_value_are_refused_or_dropped(task, fill, rows):
    predictions, labels = library(task)
    predictions[:, rows] = fill
    with pytest.raises(InputError, match=r"50 rows on which every model is exactly .*'drop_rows'"):
        read_arrays(predictions, labels)
    kept = read_arrays(predictions, labels, missing="drop_rows").library
    np.testing.assert_array_equal(kept.labels, np.delete(labels, rows))


def test_a_first_block_of_zeros_among_hard_labels_is_warned_of():
    predictions, labels = library("binary")
    predictions[:, :50] = 0
    assert read_arrays(predictions.round(), labels).report.findings[0].code == "misread"


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_rows_on_which_every_model_is_rightly_zero_stay(task):
    predictions, labels = library(task)
    predictions[:, :100], labels[1:100] = 0, 0
    reading = read_arrays(predictions, labels, missing="drop_rows")
    assert (reading.library.rows, reading.report.warnings) == (300, [])
