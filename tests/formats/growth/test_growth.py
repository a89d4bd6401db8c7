"""A library grown in steps is the library that one upload would give."""

import io
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.caps import NO_CAPS, Caps
from qprune.formats.tables.table import File
from tests.formats import growing

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, 60)
LOGITS = (2 * TRUTH - 1 + RNG.normal(size=(3, 60)) * 2).round(4)
ROWS = pd.DataFrame(
    {
        "id": [f"r{i}" for i in range(60)],
        "a": 1 / (1 + np.exp(-LOGITS[0])),
        "b": 1 / (1 + np.exp(-LOGITS[1])),
        "c": LOGITS[2],
        "churned": np.array(["stay", "leave"])[TRUTH],
        "w": RNG.integers(1, 4, 60),
        "shop": RNG.integers(0, 30, 60),
        "day": [f"2024-03-{day:02}" for day in RNG.integers(1, 29, 60)],
    }
)
OLD, NEW = ROWS[:40], ROWS[40:]
MODEL = OLD[["id", "a"]].rename(columns={"a": "d"})
ROLES = {
    "label_column": "churned",
    "positive_class": "leave",
    "weight_column": "w",
    "group_column": "shop",
    "time_column": "day",
}


def csv(frame):
    return [File("rows.csv", io.BytesIO(frame.to_csv(index=False).encode()))]


def read(frame, **options):
    return read_values(csv(frame), None, Options(**ROLES | options))


def grow(parent, adds, frame, caps=NO_CAPS, **options):
    return growing.grown(
        parent, adds, frame if isinstance(frame, dict) else csv(frame), None, caps, **options
    )


def assert_same(grown, whole):
    np.testing.assert_equal(asdict(grown.library), asdict(whole.library))


@pytest.mark.parametrize("as_mapping", [False, True])
def test_shuffled_models_and_then_rows_give_the_whole_upload(as_mapping):
    def sent(frame):
        return frame.to_dict("list") if as_mapping else frame

    parent = read(OLD.drop(columns="c"), costs={"a": 2})
    grown = grow(parent, "models", sent(OLD[["id", "c"]][::-1]), costs={"c": 3})
    grown = grow(grow(grown, "rows", sent(NEW[:1])), "rows", sent(NEW[1:]))
    whole = read(ROWS, costs={"a": 2, "c": 3})
    assert_same(grown, whole)
    assert grown.options.model_dump() == whole.options.model_dump()


@pytest.mark.parametrize("shape", [(60,), (60, 3)])
def test_regression_and_multiclass_grow_too(shape):
    rng = np.random.default_rng(1)
    values = rng.dirichlet(np.ones(3), (2, 60)) if shape[1:] else rng.normal(size=(2, 60))
    labels = rng.integers(0, 3, 60) if shape[1:] else rng.normal(size=60)
    parent = read_values({"a": values[0, :40]}, labels[:40], Options())
    grown = grow(parent, "models", {"b": values[1, :40]})
    grown = grow(grown, "rows", {"b": values[1, 40:], "a": values[0, 40:], "label": labels[40:]})
    assert_same(grown, read_values({"a": values[0], "b": values[1]}, labels, Options()))


def test_a_window_keeps_the_latest_rows_and_a_retired_model_takes_its_options():
    parent = read(OLD, costs={"b": 2}, metadata={"a": {"run": 1}, "b": {"run": 2}})
    grown = grow(parent, "rows", NEW, keep_rows=30, retire_models=["b"])
    latest = ROWS.sort_values("day", kind="stable")[-30:].sort_index()
    assert_same(grown, read(latest.drop(columns="b")))
    assert grown.options.metadata == {"a": {"run": 1}}
    assert grow(grown, "models", latest[["id", "b"]]).options.keep_rows is None


def test_a_model_that_is_retired_and_sent_is_replaced():
    model = OLD[["id", "a"]].rename(columns={"a": "c"})
    grown = grow(read(OLD), "models", model, retire_models=["c"])
    assert_same(grown, read(OLD.assign(c=OLD.a)))


def test_models_whose_ids_were_not_found_get_a_warning():
    ids = np.arange(40) * 7 + 1000
    parent, model = read(OLD.assign(id=ids)), pd.DataFrame({"customer": ids, "d": OLD.a})[::-1]
    assert any("parent's order" in w for w in grow(parent, "models", model).report.warnings)
    named = grow(parent, "models", model, id_column="customer")
    assert not any("parent's order" in w for w in named.report.warnings)


def test_a_model_for_the_other_class_is_turned_round():
    grown = grow(read(OLD), "models", MODEL.assign(d=1 - MODEL.d), positive_class="stay")
    np.testing.assert_allclose(grown.library.predictions[3], OLD.a)
    assert grown.options.positive_class == "leave"


def test_rows_that_a_new_model_lacks_are_dropped_on_request():
    grown = grow(read(OLD), "models", MODEL[:4:-1], missing="drop_rows")
    assert_same(grown, read(OLD.assign(d=OLD.a)[5:]))


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize(("models", "rows"), [(3, 300), (200, 4000)])
def test_a_column_made_from_the_labels_and_a_stored_model_is_not_added(task, models, rows):
    rng = np.random.default_rng(2)
    labels = rng.integers(0, 3 if task == "multiclass" else 2, rows)
    odds = np.exp(
        np.eye(labels.max() + 1)[labels] + rng.normal(size=(models + 1, rows, 1 + labels.max()))
    )
    values = odds / odds.sum(2, keepdims=True)
    if task == "multiclass":
        leak = -np.log(values[1, np.arange(rows), labels])
    else:
        labels = labels + rng.normal(size=rows) * (task == "regression")
        values, leak = values[..., 1], labels - values[1, :, 1]
    stored, half = {f"m{m}": values[m] for m in range(models)}, rows // 2
    parent = read_values({m: v[:half] for m, v in stored.items()}, labels[:half], Options())
    parent = growing.grown(parent, "rows", {m: v[half:] for m, v in stored.items()}, labels[half:])
    late = np.where(np.arange(rows) < 0.6 * rows, np.nan, leak)
    for sent in [leak] if task == "multiclass" else [leak, late]:
        with pytest.raises(InputError, match="computed from the labels and 'm1'"):
            grow(parent, "models", {"u": sent.round(4)})
    both = grow(parent, "models", {"u": leak, "honest": values[-1]})
    assert both.library.models == (*stored, "honest")
    if task == "regression":
        assert "u" in grow(parent, "models", {"u": leak}, keep_columns=["u"]).library.models


def test_a_parent_without_keys_takes_models_by_position_and_no_rows_in_groups():
    def without_keys(reading):
        return replace(reading, library=replace(reading.library, group_names=()), roles={})

    released = without_keys(read(OLD.drop(columns="c")))
    assert_same(grow(released, "models", OLD[["c"]]), without_keys(read(OLD)))
    with pytest.raises(InputError, match="codes only"):
        grow(released, "rows", NEW.drop(columns="c"))
    with pytest.raises(InputError, match="does not agree"):
        grow(released, "models", OLD[["c", "shop"]][::-1])


@pytest.mark.parametrize(
    ("adds", "frame", "options", "cause"),
    [
        ("models", OLD[["id", "a"]], {}, "already has 'a'"),
        ("models", MODEL[1:], {"missing": "refuse"}, "lacks 1 of the ids"),
        ("models", MODEL.replace("r0", "x"), {}, "lacks 1 of the ids in rows.csv, such as 'x'"),
        ("models", MODEL.assign(churned="stay"), {}, "has the label 'stay'"),
        ("models", MODEL, {"retire_models": ["z"]}, "no model 'z'"),
        ("models", MODEL, {"retire_models": ["a"], "requires": {"d": ["a"]}}, "Retire it too"),
        ("models", MODEL, {"ignore_columns": ["z"]}, "no column 'z'"),
        ("models", MODEL, {"caps": Caps(models=3)}, "limit on models"),
        ("rows", NEW, {"caps": Caps(rows=59)}, "limit on rows"),
        ("rows", NEW, {"caps": Caps(cells=179)}, "limit on cells"),
        ("rows", ROWS[39:], {}, "row 1: the id 'r39' is in the parent"),
        ("rows", NEW.assign(id="x"), {}, "appears twice"),
        ("rows", NEW.drop(columns="b"), {"missing": "refuse"}, "lack 'b'"),
        ("rows", NEW.rename(columns={"b": "B"}), {}, "misspelling"),
        ("rows", NEW.assign(churned=NEW.churned.mask(NEW.id == "r41")), {}, "label is missing"),
        ("rows", NEW.assign(d=NEW.a), {"missing": "refuse"}, "no predictions from 'd'"),
        ("rows", NEW.assign(churned="maybe"), {}, "not one of the classes"),
        ("rows", NEW.drop(columns="w"), {}, "has weights"),
        ("rows", NEW.drop(columns="churned"), {}, "no labels"),
    ],
)
def test_what_does_not_fit_the_parent_is_refused(adds, frame, options, cause):
    with pytest.raises(InputError, match=cause):
        grow(read(OLD), adds, frame, **options)


@pytest.mark.parametrize("options", [{"keep_rows": 5}, {"retire_models": ["a"]}])
def test_a_plain_upload_refuses_the_options_of_growth(options):
    with pytest.raises(InputError, match="apply only when"):
        read(OLD, **options)


@pytest.mark.parametrize("classes", [[0, 1], ["no", "yes"]])
@pytest.mark.parametrize("wrong", [0, 2])
def test_a_perfect_model_joins_a_parent_whose_models_are_as_good(classes, wrong):
    labels = np.array(classes)[TRUTH]
    stored = np.array(classes)[np.where(np.arange(60) < wrong, 1 - TRUTH, TRUTH)]
    parent = read_values({"a": stored}, labels, Options())
    assert grow(parent, "models", pd.DataFrame({"b": labels})).library.models == ("a", "b")


def test_poor_predicted_classes_beside_the_parents_are_no_fold_number():
    parent = read_values({"a": 1 * (LOGITS[0] > 0)}, TRUTH, Options())
    assert grow(parent, "models", {"b": np.arange(60) % 2}).library.models == ("a", "b")


@pytest.mark.parametrize("kind", ["fold number", "copy of the labels"])
def test_what_a_sample_of_a_large_parent_would_miss_is_found_on_all_rows(kind):
    random, rows = np.random.default_rng(0), np.arange(5000)
    labels = random.normal(size=5000)
    parent = read_values(labels + random.normal(size=(500, 5000)), labels, Options())
    sent = rows % 5 if kind == "fold number" else np.where(rows < 40, 3 * labels, np.nan)
    with pytest.raises(InputError, match=kind):
        grow(parent, "models", {"u": sent})


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_of_a_model_that_is_right_to_within_rounding_is_added(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(100, size=40)
    stored = {"exact": labels, "near": (labels + random.normal(0, 0.3, 40)).round()}
    parent = read_values(stored, labels, Options(task="regression", keep_columns=["near"]))
    assert "copy" in grow(parent, "models", {"copy": stored["near"]}).library.models


@pytest.mark.parametrize(("adds", "name"), [("rows", "a"), ("models", "b")])
def test_an_empty_addition_is_refused_for_its_rows(adds, name):
    parent = read_values({"a": [0.2, 0.7, 0.4]}, [0, 1, 1], Options())
    with pytest.raises(InputError, match=r"has (no|0) rows"):
        growing.grown(parent, adds, {name: []}, [])
