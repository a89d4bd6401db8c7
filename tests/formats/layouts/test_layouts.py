"""Every tool's layout, for every task, gives back the library that was saved in it."""

import io
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from qprune.engine.recipe import Member, Recipe
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values, read_values
from tests.formats.uploads import file, read

ROWS, MODELS = 30, ("rf", "gbm", "knn")
CLASSES = {"binary": ["yes", "no"], "multiclass": ["low", "medium", "high"], "regression": []}


@dataclass
class World:
    classes: list
    labels: np.ndarray
    values: np.ndarray
    """[models, rows, classes], or [models, rows, 1] for regression."""
    ids: np.ndarray

    def frame(self, model, header="{}", single="prediction", names=None):
        columns = [header.format(name) for name in names or self.classes] or [single]
        return pd.DataFrame(self.values[model], columns=columns)

    def decided(self, model):
        values = self.values[model]
        return np.array(self.classes)[values.argmax(1)] if self.classes else values[:, 0]

    @property
    def codes(self):
        return [self.classes.index(y) for y in self.labels] if self.classes else self.labels

    @property
    def truth(self):
        return pd.DataFrame({"id": self.ids, "target": self.labels})


def world(task):
    random, classes = np.random.default_rng(0), CLASSES[task]
    ids = random.permutation(1000)[:ROWS]
    if not classes:
        return World([], random.normal(size=ROWS), random.normal(size=(3, ROWS, 1)), ids)
    values = random.dirichlet(np.full(len(classes), 3), (3, ROWS))
    return World(classes, random.choice(classes, ROWS), values, ids)


def shuffled(*frames):
    return pd.concat(frames).sample(frac=1, random_state=len(frames))


def repeats(frame, column):
    """Two repeats whose mean is the frame."""
    numbers = frame.select_dtypes(float).columns.difference(["obs", "risk", "target", "penalty"])
    shift = 0.001 * (np.arange(len(numbers)) - (len(numbers) - 1) / 2 + (len(numbers) == 1))
    return [
        frame.assign(**{column: f"Rep{sign}"}, **dict((frame[numbers] + sign * shift).items()))
        for sign in (1, -1)
    ]


def caret_frame(w, m):
    frame = w.frame(m, single="pred")
    return frame.assign(pred=w.decided(m), obs=w.labels, rowIndex=w.ids)


def caret_grid(w):
    frames = [caret_frame(w, m).assign(mtry=m // 2, rule="ab"[m % 2]) for m in range(3)]
    return {"rf.csv": shuffled(*(r for f in frames for r in repeats(f, "Resample")))}


def caret_files(w):
    return {
        f"{name}.csv": shuffled(caret_frame(w, m).assign(parameter="none", Resample="Fold1"))
        for m, name in enumerate(MODELS)
    }


def tidy_frame(w, m, config):
    frame = w.frame(m, ".pred_{}", ".pred").assign(risk=w.labels, id="Fold1", penalty=m / 7)
    decided = {".pred_class": w.decided(m)} if w.classes else {}
    return frame.assign(**{".row": w.ids, ".config": f"pre0_mod{config}_post0"}, **decided)


def workflow_set(w):
    frames = [tidy_frame(w, m, m % 2).assign(wflow_id="ab"[m // 2], model="glm") for m in range(3)]
    return {"all.csv": shuffled(*(r for f in frames for r in repeats(f, "id2")))}


def tidymodels_files(w):
    return {
        "a.csv": shuffled(tidy_frame(w, 0, 1), tidy_frame(w, 1, 2)),
        "b.csv": tidy_frame(w, 2, 1),
    }


def mljar(w):
    files = {
        f"run/{name}/predictions_out_of_folds.csv": w.frame(m, "prediction_{}").assign(
            target=w.codes
        )
        for m, name in enumerate(["1_Linear", "2_Xgboost"])
    }
    ensemble = w.frame(2, "prediction_{}").assign(target=w.codes)
    return files | {
        "run/Ensemble/predictions_ensemble.csv": ensemble,
        "run/leaderboard.csv": pd.DataFrame({"name": ["a"], "train_time": [1.5]}),
        "run/1_Linear/learner_fold_0_coefs.csv": pd.DataFrame({"f": ["a"], "weight": [1.5]}),
    }


def h2o(w):
    files = {
        f"{name}.csv": w.frame(m, single="predict").assign(predict=w.decided(m))
        for m, name in enumerate(MODELS)
    }
    return files | {"labels.csv": w.truth[["target"]]}


def numbered_columns(w):
    order = np.argsort(w.classes) if w.classes else [0]
    files = {
        f"{name}/oof.csv": shuffled(
            pd.DataFrame(w.values[m][:, order]).add_prefix("p").assign(id=w.ids)
        )
        for m, name in enumerate(MODELS)
    }
    return files | {"y_true.csv": w.truth}


def submissions(w):
    files = {
        f"oof_{name}.csv": shuffled(w.frame(m, single="target").assign(id=w.ids))
        for m, name in enumerate(MODELS)
    }
    return files | {"labels.csv": w.truth}


def weka(w):
    def coded(names):
        return [f"{w.classes.index(n) + 1}:{n}" for n in names] if w.classes else names

    files = {}
    for m, name in enumerate(MODELS):
        frame = pd.DataFrame({"inst#": np.arange(ROWS) % 10 + 1, "actual": coded(w.labels)})
        frame = frame.assign(predicted=coded(w.decided(m)), error="+" if w.classes else 0.5)
        if len(w.classes) == 2:
            frame["prediction"] = w.values[m].max(1)
        elif w.classes:
            cells = [[f"{'*' * (p == max(row))}{p}" for p in row] for row in w.values[m].tolist()]
            frame = pd.concat(
                [frame, pd.DataFrame(cells, columns=["distribution", "", ""])], axis=1
            )
        files[f"{name}.csv"] = frame
    return files


def long_with_repeats(w):
    frames = [
        w.frame(m, "prob_{}").assign(learner=name, id=w.ids, target=w.labels)
        for m, name in enumerate(MODELS)
    ]
    return {"long.csv": shuffled(*(r for f in frames for r in repeats(f, "repeat")))}


def line_per_class(w):
    frames = [
        w.frame(m).assign(model=name, id=w.ids, truth=w.labels) for m, name in enumerate(MODELS)
    ]
    long = shuffled(*frames)
    return {
        "long.csv": long.melt(["model", "id", "truth"], var_name="class") if w.classes else long
    }


def file_per_fold(w):
    return {
        f"{name}/fold_{k}.csv": w.frame(m).assign(id=w.ids, target=w.labels)[k::3]
        for m, name in enumerate(MODELS)
        for k in range(3)
    }


def spark(w):
    order = np.argsort(w.classes)
    files = {}
    for m, name in enumerate(MODELS):
        frame = pd.DataFrame({"id": w.ids, "age": 0.5, "label": w.labels, "features": "[1.5,2,3]"})
        frame["prediction"] = w.decided(m)
        if w.classes:
            frame["probability"] = [str(row) for row in w.values[m][:, order].tolist()]
        files |= {f"{name}/part-0000{k}.csv": shuffled(frame[k::2]) for k in range(2)}
    return files


LAYOUTS = [
    caret_grid, caret_files, workflow_set, tidymodels_files, mljar, h2o, numbered_columns,
    submissions, weka, long_with_repeats, line_per_class, file_per_fold, spark,
]  # fmt: skip


def packed(frames):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, frame in frames.items():
            archive.writestr(name, frame.to_csv(index=False))
    return [file("upload.zip", stream.getvalue())]


def loose(frames):
    return [file(name, frame.to_csv(index=False)) for name, frame in frames.items()]


def as_parquet(frames):
    named = {n.replace(".csv", ".parquet"): f for n, f in frames.items() if f.columns.is_unique}
    return [file(n, f.to_parquet(index=False)) for n, f in named.items()] or loose(frames)


def in_order(rows):
    return np.array(sorted(np.round(rows, 9).tolist()))


@pytest.mark.parametrize("send", [packed, as_parquet])
@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_back_every_row_of_every_model(layout, task, send):
    w = world(task)
    library = read_values(send(layout(w)), None, Options()).library
    assert (library.task, set(library.classes)) == (task, set(w.classes))
    order = [w.classes.index(name) for name in library.classes] or [0]
    saved = w.values[:, :, order[1:] if task == "binary" else order]
    labels = [library.classes.index(y) for y in w.labels] if w.classes else w.labels
    expected = sorted(in_order(np.column_stack([labels, m])).tolist() for m in saved)
    found = sorted(
        in_order(np.column_stack([library.labels, m])).tolist() for m in library.predictions
    )
    np.testing.assert_allclose(found, expected, atol=1e-8)
    # Each model is right by itself; their sums show that they are lined up with each other.
    np.testing.assert_allclose(
        np.sort(library.predictions.sum(0).ravel()), np.sort(saved.sum(0).ravel()), atol=1e-8
    )


def without_labels(layout, frames):
    labels = [
        "obs",
        "risk",
        "truth",
        "actual",
        "label",
        *(["target"] * (layout is not submissions)),
    ]
    return {
        name.replace("oof_", "test_"): frame.drop(columns=labels, errors="ignore")
        for name, frame in frames.items()
        if name not in ("labels.csv", "y_true.csv")
    }


def recipe_of(library):
    members = tuple(Member(model=name, weight=1 / 3) for name in library.models)
    return Recipe(
        task=library.task,
        classes=library.classes or None,
        combiner="mean",
        members=members,
        size=3,
        cost=3,
    )


@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_rows_come_in_the_same_layout_without_labels(layout, task):
    frames = layout(world(task))
    reading = read_values(loose(frames), None, Options())
    bare = without_labels(layout, frames)
    new = read_new_values(loose(bare), recipe_of(reading.library), reading.options)
    found = sum(new.predictions[name] for name in reading.library.models)
    np.testing.assert_allclose(
        in_order(found), in_order(reading.library.predictions.sum(0)), atol=1e-8
    )


def test_mljars_own_ensemble_is_named_for_its_folder_and_withheld():
    library = read_values(packed(mljar(world("multiclass"))), None, Options()).library
    assert set(library.models) == {"1_Linear", "2_Xgboost", "Ensemble"}
    assert library.withheld == {"Ensemble"}


def test_mljars_other_files_are_skipped_when_sent_without_the_runs_own_folder():
    files = {name.removeprefix("run/"): own for name, own in mljar(world("multiclass")).items()}
    del files["leaderboard.csv"]
    files["folds/fold_0_train_indices.csv"] = pd.DataFrame({"row": [3, 1, 2]})
    sent = [file(name, own.to_csv(index=False)) for name, own in files.items()]
    reading = read_values(sent, None, Options())
    assert set(reading.library.models) == {"1_Linear", "2_Xgboost", "Ensemble"}
    assert any("coefs" in note and "folds/" in note for note in reading.report.notes)


def test_mljars_binary_header_names_the_classes():
    library = read("target,prediction_0_for_stay_1_for_go\n0,0.2\n1,0.9\n").library
    assert library.classes == ("stay", "go")
    assert library.predictions.tolist() == [[0.2, 0.9]]


def test_a_lone_column_is_for_the_class_in_its_header():
    library = read("label,prob_no\nyes,0.25\nno,0.75\n").library
    assert (library.classes[1], library.predictions.tolist()) == ("yes", [[0.75, 0.25]])


def test_repeated_predicted_classes_are_put_to_a_vote():
    lines = ["a,a,1,R1", "b,a,1,R2", "b,a,1,R3", "a,b,2,R1"]
    library = read("\n".join(["pred,obs,rowIndex,Resample", *lines])).library
    assert (library.values, library.predictions.tolist()) == ("labels", [[1, 0]])


REFUSED = {
    "model_column": "pred,obs,rowIndex,Resample\n1.5,1.2,1,F1\n2.5,1.2,1,F1\n2.5,2.2,2,F1\n",
    "label_column": ".pred,.row,a,b\n1.5,1,1.2,3.5\n2.5,2,2.2,4.5\n",
    "`classes`": "inst#,actual,predicted,error,distribution,,\n"
    "1,1:a,1:a,,*0.5,0.3,0.2\n2,2:b,2:b,,0.3,*0.5,0.2\n",
}


@pytest.mark.parametrize("option", REFUSED)
def test_what_cannot_be_told_is_refused_with_the_option_that_settles_it(option):
    with pytest.raises(InputError, match=option):
        read(REFUSED[option])


def test_files_of_one_nondescript_name_are_numbered():
    files = [file("oof.csv", f"target,prediction\n0,0.{k}\n1,0.9\n") for k in (1, 2)]
    assert read_values(files, None, Options()).library.models == ("oof_1", "oof_2")


def test_a_predicted_class_beside_its_probabilities_is_no_model():
    assert read("y,rf_a,rf_b,rf_pred\na,0.6,0.4,a\nb,0.3,0.7,b\n").library.models == ("rf",)


@pytest.mark.parametrize("reset", [False, True])
def test_frames_concatenated_by_model_need_no_index_names(reset):
    rf = pd.DataFrame({"pred": [1.5, 2.5, 3.5]}, index=[7, 3, 9])
    both = pd.concat({"rf": rf, "gbm": rf[::-1] + 1})
    text = both.reset_index().to_csv(index=False) if reset else both.to_csv()
    library = read(text, "id,target\n9,3.1\n7,1.1\n3,2.1\n").library
    assert library.models == ("rf", "gbm")
    np.testing.assert_allclose(library.predictions - library.labels, [[0.4] * 3, [1.4] * 3])


def test_a_tools_own_ensemble_of_one_model_is_no_duplicate():
    saved = world("regression")
    frame = saved.truth.assign(rf=saved.decided(0), gbm=saved.decided(1))
    for name, warned in [("WeightedEnsemble_L2", False), ("rf_again", True)]:
        report = read(frame.assign(**{name: frame.rf}).to_csv(index=False)).report
        assert any(finding.code == "duplicate" for finding in report.findings) == warned


def test_a_models_name_covers_the_rows_of_its_merged_cell():
    rf = pd.DataFrame({"pred": [1.5, 2.5, 3.5]}, index=[7, 3, 9])
    book = io.BytesIO()
    pd.concat({"rf": rf, "gbm": rf[::-1] + 1}).to_excel(book)
    library = read(file("oof.xlsx", book.getvalue()), "id,y\n9,3.1\n7,1.1\n3,2.1\n").library
    assert library.models == ("rf", "gbm")
    np.testing.assert_allclose(library.predictions - library.labels, [[0.4] * 3, [1.4] * 3])


@pytest.mark.parametrize("models", [MODELS[:1], MODELS])
@pytest.mark.parametrize("header", ["predict,p0,p1", "predict,prob_no,prob_yes"])
def test_missing_labels_are_told_before_any_advice_about_class_columns(header, models):
    files = [file(f"{name}.csv", f"{header}\n0,0.8,0.2\n1,0.3,0.7\n".encode()) for name in models]
    with pytest.raises(InputError, match="There are no labels"):
        read_values(files, None, Options())
