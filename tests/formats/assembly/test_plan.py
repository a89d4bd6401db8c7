"""A later batch and new rows are read as the upload was, whatever they look like on their own."""

import numpy as np
import pandas as pd
import pytest

from qprune.engine.recipe import Member, Recipe
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values, read_values
from tests.formats.growing import grown
from tests.formats.uploads import file

RNG = np.random.default_rng(0)
TRUTH = np.append(RNG.integers(0, 2, 200), [1, 1])
WORDS = np.array(["no", "yes"])[TRUTH]
# The last two rows have one class, and logits that lie in 0..1.
A, B = (np.append(4 * TRUTH[:-2] - 2 + RNG.normal(size=200), [0.25, 0.75]) for _ in "ab")
P, Q = 1 / (1 + np.exp(-A)), 1 / (1 + np.exp(-B))
SMALL = np.append(100 * P[:-2], [0.25, 0.75])
OTHER = np.append(-A[:-2], [0.125, 0.5])

UPLOADS = {
    "logits": {"a": A, "b": B, "label": WORDS},
    "percentages": {"a": SMALL, "b": Q, "label": WORDS},
    "logits of numbered classes": {"a_0": OTHER, "a_1": A, "b": Q, "label": TRUTH},
    "the class before the model": {"no_a": 1 - P, "no_b": 1 - Q, "label": WORDS},
    "the negative class": {"a_no": 1 - P, "b_no": 1 - Q, "label": WORDS},
    "a name that only ends like a class": {"casi_no": P, "b": Q, "label": WORDS},
    "labels under another header": {"a": P, "b": np.append(Q[:-2], [1, 1]), "churned": TRUTH},
}


def csv(frame):
    return [file("rows.csv", frame.to_csv(index=False))]


def read(frame, **options):
    return read_values(csv(frame), None, Options(**options))


def first_model(library):
    members = (Member(model=library.models[0], weight=1),)
    return Recipe(
        task=library.task, classes=library.classes, combiner="mean", members=members, size=1, cost=1
    )


@pytest.mark.parametrize("name", UPLOADS)
def test_later_rows_are_read_as_the_upload_was(name):
    frame = pd.DataFrame(UPLOADS[name])
    whole, upload = read(frame).library, read(frame[:-2])
    library = grown(upload, "rows", csv(frame[-2:])).library
    np.testing.assert_allclose(library.predictions, whole.predictions)
    np.testing.assert_equal(library.labels, whole.labels)
    rows = read_new_values(csv(frame[-2:]), first_model(whole), upload.options)
    np.testing.assert_allclose(rows.predictions[whole.models[0]], whole.predictions[0, -2:])


def test_a_column_keeps_its_class_in_a_mapping():
    frame = pd.DataFrame(UPLOADS["the negative class"])
    upload, later = read(frame[:-2]), frame[-2:].to_dict("list")
    rows = read_new_values(later, first_model(upload.library), upload.options)
    np.testing.assert_allclose(rows.predictions["a_no"], P[-2:])
    np.testing.assert_allclose(grown(upload, "rows", later).library.predictions, [P, Q])


def test_a_tools_frame_that_names_no_model_is_read_again():
    frame = pd.DataFrame({".pred_0": 1 - P})
    upload = read_values(frame, TRUTH, Options())
    rows = read_new_values(frame[-2:], first_model(upload.library), upload.options)
    np.testing.assert_allclose(rows.predictions[upload.library.models[0]], P[-2:])


def test_an_added_model_keeps_its_class():
    upload = read(pd.DataFrame({"a": P, "label": WORDS}))
    both = grown(upload, "models", csv(pd.DataFrame({"b_no": 1 - Q, "c_no": 1 - P})))
    assert both.options.class_by_model == {"b_no": "no", "c_no": "no"}


def test_the_caller_may_give_a_model_its_class():
    frame = pd.DataFrame({"a": 1 - P, "b": Q, "label": WORDS})
    np.testing.assert_allclose(read(frame, class_by_model={"a": "no"}).library.predictions, [P, Q])
    for wrong, named in [({"a": "maybe"}, "'maybe'"), ({"c": "no"}, "'c'")]:
        with pytest.raises(InputError, match=named):
            read(frame, class_by_model=wrong)


def test_the_plan_records_each_models_columns():
    columns = {f"{m}_{name}": p for m in "ab" for name, p in (("no", 1 - P), ("yes", P))}
    options = read(pd.DataFrame({**columns, "c": Q, "label": WORDS})).options
    assert options.column_pattern == "{model}_{class}"
    assert options.column_pattern_by_model == {"c": "{model}"}


def test_new_rows_are_found_by_the_plans_pattern_where_no_guess_would_find_them():
    reading = read(pd.DataFrame({"a": P, "label": WORDS}))
    options = reading.options.model_copy(update={"column_pattern": "P({class}|{model})"})
    rows = csv(pd.DataFrame({"P(no|a)": [0.25], "other": [0.5]}))
    assert read_new_values(rows, first_model(reading.library), options).predictions["a"] == [0.75]
