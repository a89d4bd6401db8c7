"""The meaning of a column is told by its values, and what cannot be told is refused."""

import numpy as np
import pandas as pd
import pytest

import qprune
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values, read_values
from tests.formats.growing import grown
from tests.formats.layouts.test_layouts import loose, recipe_of
from tests.formats.uploads import file, read
from tests.libraries import make_library
from tests.runs import findings_of

ROWS = 60
DATES = pd.date_range("2024-03-01", periods=ROWS).strftime("%Y-%m-%d")


def table(task="regression", shift=0):
    """The labels as `y`, and two models."""
    library = make_library(task, 2, ROWS, decimals=4)
    a, b = library.predictions.astype(float).round(4) + shift
    return pd.DataFrame({"y": library.labels.round(4) + shift, "a": a, "b": b})


def reading(frame, labels=None, **options):
    return read(
        frame.to_csv(index=False), None if labels is None else labels.to_csv(index=False), **options
    )


SIDE_COLUMNS = {
    "regression": {
        "residual": lambda t: {"z": t.y - t.a},
        "error": lambda t: {"z": t.a - t.y},
        "absolute error": lambda t: {"z": abs(t.y - t.b)},
        "all of them": lambda t: {"r": t.y - t.a, "s": (t.y - t.a) ** 2, "z": abs(t.y - t.a)},
        "percentage error": lambda t: {"z": 100 * abs(1 - t.b / t.y)},
        "labels again": lambda t: {"z": t.y},
        "fold": lambda t: {"z": np.arange(ROWS) % 5},
        "named fold": lambda t: {"outer_fold": [0] * 50 + [1] * 10},
        "row number": lambda t: {"z": np.random.default_rng(0).permutation(ROWS)},
        "dates": lambda t: {"z": DATES[np.arange(ROWS) // 3]},
        "bounds": lambda t: {"u": t.a - 1, "v": t.a + 1, "w": t.a - 2, "x": t.a + 2},
        "named bounds": lambda t: {"a_lower": t.a - 1, "a_upper": t.a + 3, "b-lo-80": t.b - 1},
    },
    "binary": {
        "correct": lambda t: {"z": (t.a > 0.5) == t.y},
        "wrong": lambda t: {"z": np.where((t.a > 0.5) == t.y, "ok", "bad")},
        "log loss": lambda t: {"z": -np.log(1 - abs(t.y - t.a))},
        "named error": lambda t: {"abs_error": abs(t.y - t.a)},
        "labels recoded": lambda t: {"z": 2 * t.y - 1},
        "fold": lambda t: {"z": np.arange(ROWS) // 12 + 1},
        "predicted class": lambda t: {"a_pred": (t.a > 0.5) * 1},
    },
}


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("task", "kind"), [(task, kind) for task, kinds in SIDE_COLUMNS.items() for kind in kinds]
)
def test_a_side_column_is_left_out_and_named_in_the_report(task, kind, apart):
    clean = table(task, shift=20 * (task == "regression"))
    side = SIDE_COLUMNS[task][kind](clean)
    frame = clean.join(pd.DataFrame(side).round(3))
    found = reading(frame.drop(columns="y"), frame[["y"]]) if apart else reading(frame)
    assert found.library.models == ("a", "b")
    assert np.array_equal(found.library.predictions, clean[["a", "b"]].T)
    said = " ".join(found.report.notes + found.report.warnings)
    assert all(repr(name) in said for name in side)


def test_keep_columns_overrides_the_guess():
    frame = table().assign(z=np.arange(ROWS) % 5, fold=table().y)
    assert reading(frame, keep_columns=["z", "fold"]).library.models == ("a", "b", "z", "fold")


def test_a_copy_of_the_labels_gets_a_warning_unless_it_is_named_like_them():
    frame = table("binary")
    assert findings_of(reading(frame.assign(leak=frame.y)).report) == [("leak", ["leak"], False)]
    assert reading(pd.concat([frame, frame[["y"]]], axis=1)).report.warnings == []


def test_a_perfect_model_stays_where_another_is_nearly_perfect():
    frame = table("binary")
    frame = frame.assign(a=frame.y, b=[1 - frame.y[0], *frame.y[1:]])
    assert reading(frame).library.models == ("a", "b")


def test_poor_models_that_predict_whole_numbers_stay():
    random = np.random.default_rng(0)
    frame = table("binary").assign(a=random.permutation(ROWS) % 2, b=random.permutation(ROWS) % 2)
    assert reading(frame).library.models == ("a", "b")


@pytest.mark.parametrize(
    ("side", "option"),
    [
        (lambda t: {"z": t.y - t.a}, "ignore_columns"),  # with labels around 0, either may be it
        (lambda t: {"u": t.a - 1, "v": t.a + 3}, "keep_columns"),
    ],
)
def test_what_the_values_cannot_settle_is_refused(side, option):
    with pytest.raises(InputError, match=option):
        reading(table().assign(**side(table())))


def test_an_error_of_an_absent_model_gets_a_warning():
    frame = table().assign(c_residual=np.random.default_rng(0).normal(size=ROWS))
    assert reading(frame).report.blocking[0].code == "leak"


def test_a_fold_is_not_taken_for_the_labels():
    frame = table().assign(z=np.arange(ROWS) % 5)
    with pytest.raises(InputError, match="label_column"):
        reading(frame.rename(columns={"y": "price"}))
    library = reading(frame.rename(columns={"y": "Actual Price"})).library
    assert (library.models, library.labels.tolist()) == (("a", "b"), frame.y.tolist())


KEYS = {
    "dates": ({"date": DATES}, {"date": DATES}),
    "other names": ({"day": DATES}, {"when": DATES}),
    "numbers": ({"sample_index": range(ROWS)}, {"sample_index": range(ROWS)}),
    "fractions": ({"t": np.arange(ROWS) / 4},) * 2,
    "two columns": ({"store_id": np.arange(ROWS) % 3, "date": DATES[np.arange(ROWS) // 3]},) * 2,
}


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_files_are_matched_by_a_key_that_they_share(keys, index):
    frame = table()
    models = frame[["a", "b"]].assign(**keys[0]).to_csv(index=index)
    labels = frame[["y"]].assign(**keys[1]).sample(frac=1, random_state=0, ignore_index=True)
    library = read(models, labels.to_csv(index=index)).library
    found = np.column_stack([library.labels, library.predictions.T])
    assert sorted(found.tolist()) == sorted(frame.to_numpy().tolist())


def test_dates_that_are_shifted_are_refused_and_not_paired_by_position():
    frame = table().assign(date=DATES)
    with pytest.raises(InputError, match="lacks 1 of the ids"):
        reading(frame.drop(columns="y")[1:], frame[["date", "y"]][:-1])


def decided(p):
    return (p > 0.5) * 1


ONE_MODEL = {
    "confidence": lambda p: {"pred": decided(p), "score": np.maximum(p, 1 - p)},
    "class and probability": lambda p: {"Predicted": decided(p), "Probability_Class1": p},
    "tuned cut": lambda p: {"pred": (p > 0.3) * 1, "score": p},
    "class 0": lambda p: {"prob_0": 1 - p},
    "PyCaret": lambda p: {
        "age": p * 7,
        "prediction_label": decided(p),
        "prediction_score": np.maximum(p, 1 - p),
    },
    "PyCaret raw": lambda p: {
        "prediction_label": decided(p),
        "prediction_score_0": 1 - p,
        "prediction_score_1": p,
    },
    "mlr3": lambda p: {"row_ids": p.index, "response": decided(p), "prob.1": p, "prob.0": 1 - p},
}
SIDE_BY_SIDE = {
    "confidence": lambda m, p: {f"{m}_pred": decided(p), f"{m}_score": np.maximum(p, 1 - p)},
    "class 0": lambda m, p: {f"{m}_prob_0": 1 - p},
    "class 1": lambda m, p: {f"{m}_prob_1": p},
    "numbered classes": lambda m, p: {f"{m}_class1": p, f"{m}_class0": 1 - p},
}


def assert_reads_and_predicts(frames, expected):
    """New rows are sent one at a time, since one row is too few to guess from."""
    found = read_values(
        loose({k: f.assign(truth=expected.y) for k, f in frames.items()}), None, Options()
    )
    assert found.library.predictions == pytest.approx(expected[["a", "b"]].T.to_numpy())
    for row in (expected.a.argmin(), expected.a.argmax()):
        one = loose({name: frame[row : row + 1] for name, frame in frames.items()})
        new = read_new_values(one, recipe_of(found.library), found.options)
        assert np.concatenate(list(new.predictions.values())) == pytest.approx(
            expected.loc[row, ["a", "b"]].to_numpy()
        )


@pytest.mark.parametrize("columns", ONE_MODEL.values(), ids=ONE_MODEL)
def test_a_file_for_each_model_gives_the_probability_of_class_1(columns):
    frame = table("binary")
    assert_reads_and_predicts({f"{m}.csv": pd.DataFrame(columns(frame[m])) for m in "ab"}, frame)


@pytest.mark.parametrize("columns", SIDE_BY_SIDE.values(), ids=SIDE_BY_SIDE)
def test_models_side_by_side_give_the_probability_of_class_1(columns):
    frame = table("binary")
    both = pd.DataFrame(columns("a", frame.a) | columns("b", frame.b))
    assert_reads_and_predicts({"oof.csv": both}, frame)


def test_numbers_after_prob_count_models_where_there_are_several():
    frame = table("binary")
    assert_reads_and_predicts(
        {"oof.csv": pd.DataFrame({"prob_0": frame.a, "prob_1": frame.b})}, frame
    )


def test_a_confidence_is_not_taken_without_its_class_and_too_few_rows_need_the_option():
    frame = table("binary")
    sent = frame[["y"]].assign(**SIDE_BY_SIDE["confidence"]("a", frame.a), b=frame.b)
    result = qprune.select(sent, method="all_models")
    with pytest.raises(InputError, match="Add the column of predicted classes"):
        result.predict(sent[["a_score", "b"]])
    few = "y,pred,score\n0,0,0.6\n1,1,0.9\n"
    with pytest.raises(InputError, match="score_of"):
        read(few)
    assert read(few, score_of="predicted_class").library.predictions.tolist() == [[0.4, 0.9]]


def by_class(header, names, library):
    return pd.DataFrame(
        {
            header.format(model=model, name=name): p[:, k]
            for model, p in zip(("rf_res_1_1", "nn_1_2"), library.predictions, strict=True)
            for k, name in enumerate(names)
        }
    )


@pytest.mark.parametrize(
    ("header", "spelled"),
    [
        ("{model}_{name}", ["not.sold", "sold", "on.hold"]),
        (".pred_{name}_{model}", ["not sold", "sold", "on-hold"]),
    ],
)
def test_class_columns_as_r_writes_them(header, spelled):
    saved, classes = make_library("multiclass", 2, ROWS), ["not sold", "sold", "on-hold"]
    frame = by_class(header, spelled, saved).assign(label=np.array(classes)[saved.labels])
    library = reading(frame).library
    assert library.models == ("rf_res_1_1", "nn_1_2")
    order = [library.classes.index(name) for name in classes]
    assert library.predictions[:, :, order] == pytest.approx(saved.predictions)


@pytest.mark.parametrize("share", [0, 0.005, 0.2])
def test_a_class_that_no_row_has_keeps_its_column(share):
    saved = make_library("multiclass", 2, ROWS, decimals=6)
    frame = by_class("{model}_{name}", "abc", saved) * (1 - share)
    frame = frame.assign(rf_res_1_1_rare=share, nn_1_2_rare=share)
    library = reading(frame.assign(label=np.array(list("abc"))[saved.labels])).library
    assert (library.models, library.classes) == (("rf_res_1_1", "nn_1_2"), (*"abc", "rare"))


def test_a_nixtla_frame_has_its_series_as_groups_and_its_cutoffs_as_times():
    rows = np.arange(ROWS)
    frame = table().assign(unique_id=rows % 4, ds=DATES[rows // 4], cutoff=DATES[rows // 20])
    found = reading(frame.assign(**{"a-lo-80": frame.a - 1, "a-hi-80": frame.a + 2}))
    assert (found.library.models, found.report.warnings) == (("a", "b"), [])
    assert found.library.groups.tolist() == (rows % 4).tolist()
    assert found.library.times.tolist() == (rows // 20).tolist()


def test_rows_can_be_dropped_where_a_confidence_a_class_or_a_label_is_missing():
    frame = table("binary")
    sent = frame[["y"]].assign(**SIDE_BY_SIDE["confidence"]("a", frame.a), b=frame.b)
    for row, column in enumerate(["y", "a_pred", "a_score"]):
        sent[column] = sent[column].mask(sent.index == row)
    library = reading(sent, missing="drop_rows").library
    assert library.predictions == pytest.approx(frame[["a", "b"]][3:].T.to_numpy())


def test_class_columns_are_gathered_although_a_third_of_the_rows_were_never_predicted():
    frame = table("binary")
    columns = SIDE_BY_SIDE["numbered classes"]
    sent = pd.DataFrame(columns("a", frame.a) | columns("b", frame.b))
    sent[:20] = 0.0
    with pytest.raises(InputError, match="drop_rows"):
        reading(sent.assign(y=frame.y))
    library = reading(sent.assign(y=frame.y), missing="drop_rows").library
    assert library.predictions == pytest.approx(frame[["a", "b"]][20:].T.to_numpy())


def test_a_tall_table_of_few_models_is_checked_too():
    saved = make_library("regression", 3, 5000)
    frame = pd.DataFrame(saved.predictions.T, columns=saved.models).assign(y=saved.labels)
    assert reading(frame.assign(z=abs(frame.y - frame.m0))).library.models == saved.models


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize(("names", "step"), [("uvw", 0.001), (["gb_1", "gb_2", "gb_3"], 0.1)])
def test_neighbours_in_a_sweep_are_no_bounds(task, names, step):
    t = table(task, shift=20 * (task == "regression"))
    sweep = pd.DataFrame(
        {name: t.a * (1.1 - 0.1 * (task == "binary") - k * step) for k, name in enumerate(names)}
    )
    np.testing.assert_allclose(reading(sweep.assign(y=t.y)).library.predictions, sweep.T)


@pytest.mark.parametrize("logarithm", [np.log, np.log1p])
def test_the_logarithm_of_the_labels_is_no_model(logarithm):
    t = table(shift=20)
    library = reading(t.assign(z=logarithm(t.y).round(3))).library
    np.testing.assert_allclose(library.predictions, t[["a", "b"]].T)


def test_class_names_and_confidences_beside_class_columns_are_no_models():
    library = make_library("multiclass", 1, ROWS, decimals=4)
    p, y = library.predictions[0], library.labels
    frame = pd.DataFrame(p).add_prefix("rf_").assign(y=y, name=[f"kind {c}" for c in y])
    frame = frame.assign(rf_pred=p.argmax(1), rf_certainty=p.max(1))
    np.testing.assert_allclose(reading(frame).library.predictions, [p], atol=1e-6)


def test_a_flag_for_a_right_answer_is_found_beside_percentages():
    t = table("binary")
    library = reading(t.assign(a=100 * t.a, b=100 * t.b, z=(t.a > 0.5) == t.y)).library
    np.testing.assert_allclose(library.predictions, t[["a", "b"]].T)


@pytest.mark.parametrize("prefix", ["", "rf_"])
def test_new_rows_in_a_frame_with_an_index_keep_their_predicted_class(prefix):
    t = table("binary")
    frame = pd.DataFrame({"pred": (t.a > 0.5) * 1, "prob": np.maximum(t.a, 1 - t.a)})
    frame = frame.add_prefix(prefix)
    upload = reading(frame.assign(y=t.y))
    saved = frame.reset_index(names="")
    recipe = recipe_of(upload.library)
    found = (
        read_new_values(saved, recipe, upload.options)
        if prefix
        else read_new_values([file("oof.csv", frame.to_csv())], recipe, upload.options)
    )
    np.testing.assert_allclose(*found.predictions.values(), t.a)


@pytest.mark.parametrize(("fill", "options"), [(0.4, {}), (0, {"keep_columns": ["a", "b"]})])
def test_a_value_that_all_models_may_really_predict_gets_only_a_warning(fill, options):
    frame = table()
    frame.loc[:19, ["a", "b"]] = fill
    found = reading(frame, **options)
    assert found.library.rows == ROWS
    assert found.report.findings[0].code == "misread"
    assert reading(frame, missing="drop_rows").library.rows == ROWS - 20


def test_a_column_named_group_is_used_unless_it_is_ignored():
    frame = table().assign(group=np.arange(ROWS) // 6)
    assert reading(frame).library.groups.tolist() == frame.group.tolist()
    assert reading(frame, ignore_columns=["group"]).library.groups is None


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_spreads_and_features_are_no_models(task):
    random, t = np.random.default_rng(0), table(task, shift=20 * (task == "regression"))
    frame = t.rename(columns={"a": "pred_a"}).assign(
        b_std=random.uniform(0, 0.2, ROWS), wind=random.uniform(0, 9, ROWS)
    )
    assert reading(frame).library.models == ("pred_a", "b")


def test_a_feature_that_files_share_is_left_out():
    t = table().assign(age=np.random.default_rng(0).uniform(20, 60, ROWS), id=range(ROWS))
    files = loose({f"{m}.csv": t[["id", "age", "y", m]] for m in "ab"})
    assert read_values(files, None, Options()).library.models == ("a", "b")


def test_one_models_unfilled_fold_is_missing_but_a_clipped_model_is_not():
    t = table(shift=20)
    frame = t.assign(b=t.b.mask(t.index % 5 == 4, 0))
    with pytest.raises(InputError, match="'b', row 5"):
        reading(frame)
    assert reading(frame, missing="drop_models").library.models == ("a",)
    assert reading(table().assign(b=table().b.clip(0))).library.models == ("a", "b")


def test_a_model_of_whole_numbers_is_not_taken_for_the_labels():
    t = table(shift=20)
    with pytest.raises(InputError, match="no labels"):
        reading(t[["a"]].assign(tree=t.b.round()))


def test_labels_far_from_zero_make_no_model_perfect():
    assert reading(table(shift=1e9)).report.warnings == []


@pytest.mark.parametrize("mean", [4, 30])
@pytest.mark.parametrize("cut", [np.round, np.floor])
def test_counts_with_whole_predictions_are_regression(mean, cut):
    random = np.random.default_rng(0)
    y = random.poisson(mean, 200)
    a, b = cut(y + random.normal(0, 1.5, (2, 200)))
    assert reading(pd.DataFrame({"y": y, "a": a, "b": b})).library.task == "regression"


def test_times_with_and_without_a_zone_are_not_matched():
    frame = table().assign(time=DATES + " 12:00")
    with pytest.raises(InputError, match="zone"):
        reading(frame.drop(columns="y").assign(time=frame.time + "+02:00"), frame[["time", "y"]])


@pytest.mark.parametrize(
    "make", [lambda t: np.log10(t.y), lambda t: t.y**0.5, lambda t: t.y.rank(), lambda t: t.y / t.a]
)
def test_the_labels_on_another_scale_or_over_a_model_are_no_model(make):
    frame = table(shift=10)
    assert reading(frame.assign(z=make(frame).round(4))).library.models == ("a", "b")


def test_a_regression_label_after_features_is_pycarets_prediction():
    frame = table()
    saved = pd.DataFrame({"age": np.arange(ROWS) % 7 + 30.5, "price": frame.y, "Label": frame.a})
    with pytest.raises(InputError, match="label_column"):
        reading(saved)
    library = reading(saved, label_column="price").library
    assert library.predictions.tolist() == [frame.a.tolist()]
    honest = frame[["a", "b"]].assign(Label=frame.y)
    assert reading(honest).library.models == ("a", "b")


def test_a_noisy_classifiers_run_of_zeros_is_a_missed_fold():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((200, 2)), columns=["a", "b"]).assign(y=np.arange(200) % 2)
    frame.loc[:39, "a"] = 0
    with pytest.raises(InputError, match="never predicted"):
        reading(frame)


@pytest.mark.parametrize("columns", [["z"], ["y", "z"]])
def test_a_lone_added_model_that_is_the_labels_in_other_units_is_refused(columns):
    added = table().assign(z=lambda t: t.y * 2.2)[columns].to_csv(index=False)
    with pytest.raises(InputError, match="made from the labels"):
        grown(reading(table()), "models", [file("new.csv", added)])
