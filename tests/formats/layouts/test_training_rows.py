"""Rows that are marked as training rows are left out."""

import numpy as np
import pytest

from qprune.errors import InputError
from tests.formats.growing import grown
from tests.formats.layouts.test_side_columns import ROWS, reading, table
from tests.formats.uploads import file

TRAINED = np.arange(ROWS) % 3 == 0
MARKS = {
    "split": np.where(TRAINED, "train", "week 2"),
    "z": np.where(TRAINED, "Training", "Validation"),
    "is_train": TRAINED,
    "is_test": 1 - TRAINED,
    "holdout": 1 - TRAINED,
    "train_flag": 1 * TRAINED,
    "partition": np.where(TRAINED, "trn", "tst"),
    "Usage": np.where(TRAINED, "Training", "Leaderboard"),
    "x": np.where(TRAINED, "Training", np.where(np.arange(ROWS) % 2, "PublicTest", "PrivateTest")),
    "in_train": np.where(TRAINED, "yes", "no"),
    "is_valid": np.where(TRAINED, np.nan, 1),
}


@pytest.mark.parametrize("labels", ["inside", "by position", "by id"])
@pytest.mark.parametrize("header", MARKS)
def test_training_rows_are_left_out_with_a_note(header, labels):
    frame = table().assign(id=np.arange(ROWS) + 7, **{header: MARKS[header]})
    apart = {"inside": None, "by position": frame[["y"]], "by id": frame[["id", "y"]][::-1]}[labels]
    found = reading(frame if apart is None else frame.drop(columns="y"), apart)
    rows = np.column_stack([found.library.labels, found.library.predictions.T])
    assert sorted(rows.tolist()) == sorted(frame[["y", "a", "b"]][~TRAINED].to_numpy().tolist())
    assert any("20 training rows" in note for note in found.report.notes)


def test_a_later_batch_loses_its_training_rows_and_the_groups_that_its_parent_lacks():
    batch = table(shift=1).assign(split=MARKS["split"], group=np.arange(ROWS) // 6)
    library = grown(reading(table()), "rows", [file("new.csv", batch.to_csv(index=False))]).library
    assert library.labels[ROWS:].tolist() == batch.y[~TRAINED].tolist()
    assert library.groups is None


@pytest.mark.parametrize(
    "split",
    [TRAINED, 1 * TRAINED, (np.arange(ROWS) % 5 - 2).clip(0), np.where(TRAINED, "test", "build")],
)
def test_a_split_that_does_not_name_its_training_rows_is_refused(split):
    frame = table().assign(split=split)
    with pytest.raises(InputError, match="Write 'train' and 'test' in it"):
        reading(frame)
    assert reading(frame, ignore_columns=["split"]).library.rows == ROWS


@pytest.mark.parametrize("split", [np.arange(ROWS) % 3, 0, np.where(TRAINED, "val", "test")])
def test_folds_and_held_out_sets_under_the_header_split_keep_their_rows(split):
    library = reading(table().assign(split=split)).library
    assert (library.rows, library.models) == (ROWS, ("a", "b"))


def test_a_predicted_class_named_train_marks_no_rows():
    y = np.array(["train", "bus", "test tube"])[np.arange(ROWS) % 3]
    frame = table().assign(y=y, a=np.roll(y, 1), b=np.sort(y)[::-1])
    assert reading(frame).library.rows == ROWS


def test_a_table_of_training_rows_alone_is_refused_until_the_column_is_ignored():
    frame = table().assign(split="train")
    with pytest.raises(InputError, match="ignore_columns"):
        reading(frame)
    assert reading(frame, ignore_columns=["split"]).library.rows == ROWS


@pytest.mark.parametrize("header", ["id", "image"])
def test_ids_that_begin_with_train_and_val_mark_no_rows(header):
    ids = [f"{'train' if row % 3 else 'val'}_{row}" for row in range(ROWS)]
    found = reading(table().assign(**{header: ids}))
    assert (found.library.rows, found.roles["id"].name) == (ROWS, header)


@pytest.mark.parametrize("header", ["usage", "phase"])
def test_a_feature_of_numbers_is_no_split(header):
    assert reading(table().assign(**{header: 1 * TRAINED})).library.rows == ROWS
