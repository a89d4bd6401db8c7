"""New rows for a cascade, in which the values that a row does not need may be anything."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values
from qprune.formats.tables.table import File
from qprune.formats.writing.answers import Answer, csv_pieces, json_pieces
from tests.cascades import CLASSES, cascade_rows, make_cascade, spoiled

JUNK = [[None], ["junk", 55, None, "12%", -3.5, "yes", [1], [0.5, "?"], {"a": 1}], [0], [70.0]]


def frame_of(values, headers):
    """A column for each class. Any other value fills them all."""
    rows = [
        v if isinstance(v, list) and len(v) == len(headers) else [v] * len(headers) for v in values
    ]
    return pd.DataFrame(rows, columns=headers, dtype=object)


def frames(given, task, suffixes=None):
    suffixes = [""] if task == "binary" else [f"_{name}" for name in suffixes or CLASSES[task]]
    return {m: frame_of(values, [m + s for s in suffixes]) for m, values in given.items()}


def as_csv(name, frame):
    return File(name, io.BytesIO(frame.to_csv(index=False).encode()))


def own_lines(given, task, ran):
    """For each model, only the rows that need it, by id. The first model's keep their order."""
    for i, (model, frame) in enumerate(frames(given, task).items()):
        frame.columns = ["prediction"] if task == "binary" else CLASSES[task]
        frame["id"] = [f"r{row}" for row in range(len(frame))]
        yield model, frame[[model in models for models in ran]][:: -1 if i else 1]


LAYOUTS = {
    "mapping": lambda given, task, ran: given,
    "frame of lists": lambda given, task, ran: pd.DataFrame(given),
    "wide": lambda given, task, ran: [
        as_csv("new.csv", pd.concat(frames(given, task).values(), axis=1))
    ],
    "numbered": lambda given, task, ran: [
        as_csv("new.csv", pd.concat(frames(given, task, range(3)).values(), axis=1))
    ],
    "lists in cells": lambda given, task, ran: [as_csv("new.csv", pd.DataFrame(given))],
    "json": lambda given, task, ran: [
        File("new.json", io.BytesIO(json.dumps({"predictions": given}).encode()))
    ],
    "file per model": lambda given, task, ran: [
        as_csv(f"{model}.csv", frame) for model, frame in own_lines(given, task, ran)
    ],
    "long": lambda given, task, ran: [
        as_csv("new.csv", pd.concat(f.assign(model=m) for m, f in own_lines(given, task, ran)))
    ],
}


def answer_to(recipe, given, **options):
    rows = read_new_values(given, recipe, Options(values="probabilities", **options))
    return Answer(recipe, rows)


@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("missing", ["refuse", "keep"])
def test_values_that_a_row_does_not_need_change_nothing(task, layout, missing):
    recipe, columns = make_cascade(task), cascade_rows(task)
    ran = recipe.ran(columns)
    for junk in JUNK:
        given = LAYOUTS[layout](spoiled(columns, ran, junk), task, ran)
        answer = answer_to(recipe, given, missing=missing)
        assert answer.probabilities == pytest.approx(recipe.predict_proba(columns), abs=1e-12)
        assert list(map(list, answer.model_lists["ran"])) == ran
        assert not answer.report.warnings


@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_value_that_a_row_needs_is_refused(task, layout):
    recipe, columns = make_cascade(task), cascade_rows(task)
    ran = recipe.ran(columns)
    row = max(row for row, models in enumerate(ran) if "forest" in models)
    ran[row].remove("forest")
    with pytest.raises(InputError, match=f"(?i)row {row + 1}\\b") as refusal:
        answer_to(recipe, LAYOUTS[layout](spoiled(columns, ran, [None]), task, ran))
    assert "forest" in str(refusal.value)


def test_numbered_columns_that_cannot_be_read_do_not_pass_for_an_absent_model():
    recipe, columns = make_cascade("multiclass"), cascade_rows("multiclass")
    given = spoiled(columns, recipe.ran(columns), [None]) | {
        "linear": [70.0] * len(columns["tree"])
    }
    with pytest.raises(InputError, match=r"'linear_0'.* not probabilities"):
        answer_to(recipe, LAYOUTS["numbered"](given, "multiclass", None), missing="keep")


def test_a_model_that_no_row_needs_may_be_absent():
    for others in ({}, {"linear": None, "forest": []}, {"linear": [[], []]}):
        answer = answer_to(make_cascade("binary"), {"tree": [0.001, 0.999], **others})
        assert answer.model_lists["ran"].tolist() == [("tree",), ("tree",)]


def test_words_on_the_first_line_of_values_are_no_part_of_the_header():
    file = File(
        "new.csv", io.BytesIO(b"tree,linear,forest\n1,skipped,unused\n0.5,0.6,0.7\n0.5,0.4,0.3\n")
    )
    ran = answer_to(make_cascade("binary"), [file]).model_lists["ran"]
    assert [len(models) > 1 for models in ran] == [
        False,
        True,
        True,
    ]


def test_each_member_keeps_the_scale_of_the_upload():
    recipe, columns = make_cascade("binary"), cascade_rows("binary")
    columns["linear"] = columns["linear"].round()
    scaled = {
        "tree": 100 * columns["tree"],
        "linear": np.where(columns["linear"], "yes", "no"),
        "forest": np.log(columns["forest"] / (1 - columns["forest"])),
    }
    scales = {"tree": "percentages", "linear": "labels", "forest": "logits"}
    given = spoiled(scaled, recipe.ran(columns), ["junk", 0.5, None])
    answer = answer_to(recipe, given, values_by_model=scales)
    assert answer.probabilities == pytest.approx(recipe.predict_proba(columns))


def test_a_shorter_file_without_real_ids_is_refused():
    recipe, columns = make_cascade("binary"), cascade_rows("binary")
    files = [
        File(
            f"{m}.csv",
            io.BytesIO(pd.DataFrame({m: p[: 100 if m == "tree" else 99]}).to_csv().encode()),
        )
        for m, p in columns.items()
    ]
    with pytest.raises(InputError, match="Give both the same rows"):
        answer_to(recipe, files)


def test_json_and_csv_say_which_models_each_row_ran():
    models = ["=a", 'b,"c"', "é"]
    recipe, columns = make_cascade("binary", models), cascade_rows("binary", models)
    answer = answer_to(recipe, columns)
    assert json.loads(b"".join(json_pieces(answer)))["ran"] == recipe.ran(columns)
    lines = csv.DictReader(io.StringIO(b"".join(csv_pieces(answer)).decode()))
    assert [json.loads(line["ran"]) for line in lines] == recipe.ran(columns)
