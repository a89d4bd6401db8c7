"""Side columns and keys are told as well when the labels are in a file of their own."""

import numpy as np
import pandas as pd
import pytest

from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from tests.formats.layouts.test_side_columns import ROWS, table
from tests.formats.uploads import file


def read_frames(frames, labels):
    files = [file(f"{name}.csv", frame.to_csv(index=False)) for name, frame in frames.items()]
    return read_values(files, file("y.csv", labels.to_csv(index=False)), Options()).library


@pytest.mark.parametrize("layout", ["files", "long", "folds"])
def test_each_models_residual_and_fold_are_left_out(layout):
    t = table(shift=20).assign(id=np.arange(ROWS) + 100, cv=np.arange(ROWS) % 5)
    frames = {m: t[["id", "cv"]].assign(pred=t[m], residual=t.y - t[m])[::-1] for m in "ab"}
    if layout == "long":
        frames = {"oof": pd.concat(frame.assign(model=m) for m, frame in frames.items())}
    elif layout == "folds":
        frames = {f"{m}_fold{k}": f[k * 30 :][:30] for m, f in frames.items() for k in (0, 1)}
    library = read_frames(frames, t[["id", "y"]])
    np.testing.assert_allclose(library.predictions, t[["a", "b"]].T)


@pytest.mark.parametrize("time", ["", " 00:00:00"])
def test_a_date_and_a_series_under_any_name_match_the_rows(time):
    days = [f"2024-03-{day:02}" for day in range(1, 21)]
    t = table().assign(store=np.repeat([1, 2, 3], 20), date=days * 3)
    shuffled = t.assign(date=t.date + time).drop(columns="y").sample(frac=1, random_state=0)
    library = read_frames({"oof": shuffled}, t[["store", "date", "y"]])
    np.testing.assert_allclose(library.predictions, t[["a", "b"]].T)


def test_two_columns_under_any_names_match_the_rows():
    t = table().assign(store=np.repeat([1, 2, 3], 20), week=np.arange(ROWS) % 20)
    shuffled = t.drop(columns="y").sample(frac=1, random_state=0)
    library = read_frames({"oof": shuffled}, t[["store", "week", "y"]])
    np.testing.assert_allclose(library.predictions, t[["a", "b"]].T)


def test_folds_that_were_saved_with_different_decimal_marks_are_concatenated():
    folds = [
        file("rf_fold0.csv", "id,y,prediction\n1,1.5,1.125\n2,2.5,2\n"),
        file("rf_fold1.csv", "id;y;prediction\n3;3,5;3,0\n4;4,5;4,0\n"),
    ]
    library = read_values(folds, None, Options()).library
    assert library.predictions.tolist() == [[1.125, 2, 3, 4]]
