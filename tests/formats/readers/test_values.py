"""Mappings, data frames and arrays."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.caps import Caps, TooLargeError
from tests.runs import findings_of

P = [0.1, 0.8, 0.3, 0.9]
Y = [0, 1, 0, 1]
THREE = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.33, 0.33, 0.33]]


def read(predictions, labels=Y, **options):
    return read_values(predictions, labels, Options(**options))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("names", [("no", "yes"), ("False", "True"), ("-1", "1"), ("N", "Y")])
def test_row_order_never_decides_the_positive_class(names, step):
    library = read({"a": P[::step]}, [names[y] for y in Y][::step]).library
    assert library.classes == names
    assert library.labels.tolist() == Y[::step]


def test_an_unusual_positive_class_is_told_from_clear_evidence_or_asked_for():
    reading = read({"a": P * 10}, ["stay", "churn"] * 20)
    assert reading.library.classes == ("stay", "churn")
    assert "higher values" in " ".join(reading.report.notes)
    with pytest.raises(InputError, match="positive_class"):
        read({"a": P}, ["stay", "stay", "churn", "churn"])


def test_two_columns_follow_classes_whichever_is_positive():
    rows = [[p, 1 - p] for p in P]
    library = read({"a": rows}, list("sbsb"), classes=["b", "s"], positive_class="b").library
    assert library.classes == ("s", "b")
    assert library.predictions[0].tolist() == P


def test_multiclass_rows_are_kept_as_they_are_with_numeric_classes_in_order_of_value():
    library = read({"a": THREE}, [10, 2, 1]).library
    assert library.classes == ("1", "2", "10")
    assert library.predictions[0].tolist() == THREE


@pytest.mark.parametrize(
    ("given", "kept"), [("f4", "f4"), (">f4", "f4"), ("f2", "f8"), ("f8", "f8")]
)
def test_only_float32_stays_float32(given, kept):
    predictions = read(np.asfortranarray(np.array([P, P], given))).library.predictions
    assert predictions.dtype == kept
    assert predictions.flags.c_contiguous


@pytest.mark.parametrize(
    ("values", "scale"),
    [([np.log(p / (1 - p)) for p in P], "logits"), ([100 * p for p in P], "percentages")],
)
def test_other_scales_become_probabilities_and_are_reported(values, scale):
    reading = read({"a": values})
    np.testing.assert_allclose(reading.library.predictions[0], P)
    assert scale in " ".join(reading.report.notes)


def test_a_float32_series_with_a_gap_stays_float32():
    series = {"a": pd.Series([*P[:3], None], dtype="f4"), "b": pd.Series(P, dtype="f4")}
    assert read(series, missing="drop_rows").library.predictions.dtype == "f4"


def test_hard_labels_become_zeros_and_ones():
    library = read({"a": ["cat", "Dog", "cat"]}, ["cat", "dog", "eel"]).library
    assert library.values == "labels"
    assert library.predictions[0].tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_whole_number_targets_with_fractional_predictions_are_regression():
    assert read({"a": [1.2, 2.5, 2.9]}, [1, 2, 3]).library.task == "regression"


def test_a_data_frame_can_hold_every_role():
    frame = pd.DataFrame({"rf": P, "target": Y, "w": [1, 2, 0, 1], "site": list("baab")})
    frame["day"] = pd.to_datetime(["2024-03-01", "2023-12-31", "2024-03-01", "2024-01-02"])
    library = read(frame, None, weight_column="w", group_column="site", time_column="day").library
    assert library.models == ("rf",)
    assert library.weights.tolist() == [1, 2, 0, 1]
    assert library.groups.tolist() == [1, 0, 0, 1]
    assert library.times.tolist() == [2, 0, 2, 1]


def test_a_frame_for_each_model_is_matched_by_class_name():
    frame = pd.DataFrame(THREE, columns=["a", "b", "c"])
    library = read({"x": frame, "y": frame[["c", "a", "b"]]}, pd.Series(list("abc"))).library
    assert library.predictions.tolist() == [THREE, THREE]


def test_stacked_models_are_withheld_unless_their_inputs_are_named():
    names = ["logreg_L2", "WeightedEnsemble_L2", "KNN_BAG_L1", "KNN_BAG_L2", "3_Xgb_Stacked"]
    library = read(dict.fromkeys(names, P), requires={"KNN_BAG_L2": ["KNN_BAG_L1"]}).library
    assert library.withheld == {"WeightedEnsemble_L2", "3_Xgb_Stacked"}


def test_a_model_that_is_always_right_draws_a_warning():
    assert findings_of(read({"a": P * 10}, Y * 10).report)[0] == ("leak", ["a"], True)


@pytest.mark.parametrize(
    ("predictions", "labels", "options", "message"),
    [
        ({"a": P, "b": [0.1, np.nan, 0.2, 0.3]}, Y, {}, "'b', row 2.*missing"),
        ({"a": [0.1, 0.2, None, 0.3]}, Y, {}, "'a', row 3.*missing"),
        ({"a": [0.1, np.inf, 0.2, 0.3]}, Y, {}, "'a', row 2.*infinite"),
        ({"a": [1.5, 1e200]}, [0.5, 1.5], {}, "'a', row 2.*too large"),
        ({"a": [1.5, 10**400]}, [0.5, 1.5], {}, "'a', row 2"),
        ({"a": [0.1, 1.2, 0.2, 0.3]}, Y, {}, "'a', row 2.*not a probability"),
        ({"a": [0.1, "oops", 0.2, 0.3]}, Y, {}, "'a', row 2.*'oops'"),
        ({"a": P, "b": P, "c": P[:3]}, Y, {}, "'c' has 3 rows"),
        ({"a": P}, Y[:3], {}, "4 rows but labels has 3"),
        ({"a": P}, [1, 1, 1, 1], {}, "single class"),
        ({"a": P}, [0, 1, None, 1], {}, "labels, row 3"),
        ({"a": P}, [0, 1, 0, 7], {}, "row 4.*'7'"),
        ({"a": P}, ["no", "yes", "no", "maybe"], {}, "maybe"),
        ({"a": P}, ["n", "y", "n", "x"], {"classes": ["n", "y"]}, "row 4.*'x'"),
        ({"a": P}, None, {}, "no labels"),
        ({"a": [*THREE[:2], [0.5, 0.1, 0.1]]}, [0, 1, 2], {}, "row 3.*sum to 0.7"),
        ({"a": [[0.5, 0.5], [1.0]]}, [0, 1], {}, "row 2"),
        ({"a": [{"x": 1}, {"x": 2}]}, [0, 1], {}, "row 1"),
        ({"a": 3}, Y, {}, "not a list"),
        ({"a": []}, [], {}, "too few rows"),
        ([], [], {}, "no model"),
        ({"a": list("nyny")}, ["n", "y", "NA", "y"], {}, "row 3.*missing"),
        ({"a": ["n", "y", "x", "y"]}, list("nyny"), {}, "'a', row 3.*'x' is not one of"),
        ({"a": pd.Series(P, list("abcd"))}, pd.Series(Y, list("dcba")), {}, "sort_index"),
        ({}, Y, {}, "no model"),
        ({"a": P, "a ": P}, Y, {}, "Two models"),
        ({"a\0": P}, Y, {}, "not text"),
        ({"a\ud800": P}, Y, {}, "not text"),
        ({"a": P}, ["n", "y", "n", "\ud800"], {}, "row 4.*not text"),
        (np.zeros((4, 2)), Y, {}, "transpose"),
        ("no/such.csv", Y, {}, "cannot be opened"),
        ({"a": P}, Y, {"costs": {"b": 1}}, "no model 'b'"),
        ({"a": P}, Y, {"costs": {"a": -1}}, "negative"),
        ({"a": P}, Y, {"costs": {"a": np.nan}}, "finite"),
        ({"a": P}, Y, {"requires": {"a": ["z"]}}, "no model 'z'"),
        ({"a": P, "b": P}, Y, {"requires": {"a": ["b"], "b": ["a"]}}, "cycle"),
        ({"a": P}, Y, {"positive_class": "yes"}, "no class 'yes'"),
        ({"a": P}, Y, {"task": "multiclass"}, "2 classes"),
        ({"a": P}, Y, {"weight_column": "w"}, "no column 'w'"),
        ({"a": P, "w": [1, -1, 1, 1]}, Y, {"weight_column": "w"}, "row 2.*negative"),
    ],
)
def test_bad_input_is_refused_with_its_place(predictions, labels, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(predictions, labels, **options)
    assert b"\0" not in str(refusal.value).encode()


@pytest.mark.parametrize("cap", ["models", "rows", "cells", "name_length"])
def test_passing_a_cap_is_its_own_error(cap):
    with pytest.raises(TooLargeError, match=cap.replace("_", " ")):
        read_values({"rf": P, "nb": P}, Y, Options(), Caps(**{cap: 1}))


def test_the_callers_own_data_has_no_caps(tmp_path):
    name, classes = "m" * 501, np.arange(2001)
    assert (
        len(read_values({name: classes}, classes, Options(task="multiclass")).library.classes)
        == 2001
    )
    data = f"y,{name}\n0,0.25\n1,0.75\n".encode()
    for _ in range(5):
        data = gzip.compress(data)
    (tmp_path / "oof.gz").write_bytes(data)
    assert read_values(tmp_path / "oof.gz", None, Options()).library.models == (name,)


@pytest.mark.parametrize("options", [{"lable_column": "y"}, {"name": "a\0"}])
def test_options_refuse_unknown_fields_and_unstorable_text(options):
    with pytest.raises(ValidationError):
        Options(**options)


def test_importing_loads_no_heavy_library():
    code = "import sys, qprune.formats; print({'numba', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
