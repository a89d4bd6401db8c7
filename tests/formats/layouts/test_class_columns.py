"""Which class a column is for, wherever the class stands in its header."""

import numpy as np
import pandas as pd
import pytest

from qprune.engine.recipe import Member, Recipe
from qprune.formats.pipeline import read_new_values
from tests.formats.uploads import file, read

RANDOM = np.random.default_rng(0)
Y = np.arange(60) % 2
P = {m: (0.2 + 0.2 * Y + 0.4 * RANDOM.random(60)).round(3) for m in ("rf", "gb")}
WORDS, NUMBERS = np.array(["no", "yes"]), np.array([0, 1])


def check(columns, labels, expected, **options):
    """The upload and its new rows both give these probabilities of the second class."""
    frame = pd.DataFrame(columns)
    found = read(frame.assign(target=labels).to_csv(index=False), **options)
    library = found.library
    assert np.asarray(library.predictions).reshape(len(expected), 60, -1)[..., -1] == pytest.approx(
        np.array(expected), abs=1e-6
    )
    members = tuple(Member(model=m, weight=1 / len(expected)) for m in library.models)
    recipe = Recipe(
        task="binary",
        classes=library.classes,
        combiner="convex",
        members=members,
        size=len(members),
        cost=1,
    )
    new = [read_new_values([file("oof.csv", frame.to_csv(index=False))], recipe, found.options)]
    new += [read_new_values(frame, recipe, found.options)] if len(expected) > 1 else []
    for rows in new:
        for model, own in zip(library.models, expected, strict=True):
            assert rows.predictions[model].reshape(60, -1)[:, -1] == pytest.approx(own, abs=1e-6)


@pytest.mark.parametrize("classes", [WORDS, NUMBERS])
@pytest.mark.parametrize("header", ["{c}_{m}", "{m}_{c}_prob", "prob_{c}_{m}", "P({c}) {m}"])
def test_a_models_class_columns_are_gathered(header, classes):
    columns = {
        header.format(c=classes[i], m=m): p if i else 1 - p for m, p in P.items() for i in (1, 0)
    }
    check(columns, classes[Y], list(P.values()))


@pytest.mark.parametrize(
    ("header", "classes"),
    [
        ("no_{m}", WORDS),
        ("{m}_no_prob", WORDS),
        ("prob_no_{m}", WORDS),
        ("{m}_0_prob", NUMBERS),
        ("prob_0_{m}", NUMBERS),
        ("{m}_class0_prob", NUMBERS),
        (".pred_0_{m}_1_1", NUMBERS),
    ],
)
def test_a_lone_column_is_for_the_class_in_its_header(header, classes):
    check({header.format(m=m): 1 - p for m, p in P.items()}, classes[Y], list(P.values()))


@pytest.mark.parametrize(
    ("headers", "classes"),
    [
        (("rf_no_tuning", "gb_no_tuning"), WORDS),
        (("no_scaling", "gb"), WORDS),
        (("no_bias", "yes_bias"), WORDS),
        (("model_0_prob", "model_1_prob"), NUMBERS),
        (("rf_0_prob", "gb_prob"), NUMBERS),
        (("0_rf", "1_rf"), NUMBERS),
        (("rf_2.0_prob", "gb_3.0_prob"), NUMBERS),
    ],
)
def test_a_class_that_is_part_of_a_models_name_changes_nothing(headers, classes):
    check(dict(zip(headers, P.values(), strict=True)), classes[Y], list(P.values()))


@pytest.mark.parametrize("header", ["model_{m}_{c}", "{c}_model_{m}"])
def test_a_models_own_number_is_no_class(header):
    pairs = [(m, c, p if c else 1 - p) for m, p in enumerate(P.values()) for c in (0, 1)]
    check({header.format(m=m, c=c): p for m, c, p in pairs}, Y, list(P.values()))


def test_tidymodels_may_keep_only_the_first_class():
    check({".row": range(60), ".pred_0": 1 - P["rf"]}, Y, [P["rf"]])


@pytest.mark.parametrize("scores", ["predicted", "positive", "raw"])
def test_pycaret_2s_label_is_a_prediction(scores):
    p = P["rf"]
    own = {
        "predicted": {"Score": np.maximum(p, 1 - p)},
        "positive": {"Score": p},
        "raw": {"Score_no": 1 - p, "Score_yes": p},
    }[scores]
    check({"age": RANDOM.random(60), "Label": WORDS[(p >= 0.5) * 1], **own}, WORDS[Y], [p])


def test_a_label_that_the_score_does_not_settle_is_the_truth():
    library = read(pd.DataFrame({"Label": Y, "Score": P["rf"]}).to_csv(index=False)).library
    assert library.labels.tolist() == Y.tolist()
