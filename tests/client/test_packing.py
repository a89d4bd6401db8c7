"""Whatever form the data has, a server gives the answer that `qprune.select` does."""

import numpy as np
import pandas as pd
import pytest

import qprune
from qprune.formats.writing.uploads import to_files
from tests.libraries import make_library


def data(task):
    library = make_library(task, decimals=9)
    labels = np.array(library.classes)[library.labels] if library.classes else library.labels
    return dict(zip(library.models, library.predictions, strict=True)), labels


def each(task, change):
    models, labels = data(task)
    return {name: change(values) for name, values in models.items()}, labels


def bare_array(_):
    models, labels = data("multiclass")
    return np.stack(list(models.values())), labels, {}


def mixed_shapes(_):
    models, labels = data("binary")
    models["m1"] = np.column_stack([1 - models["m1"], models["m1"]]).astype(np.float64)
    models["m3"] = np.where(models["m3"] > 0.5, "yes", "no")
    models['a "b"; é/c'] = models.pop("m4").tolist()
    return models, pd.Series(labels), {}


def roles_in_the_mapping(_):
    models, labels = data("binary")
    rows = np.random.default_rng(0).permutation(len(labels))
    columns = {"id": rows, **models, "label": labels, "w": 1.0 + rows % 3, "day": rows // 10}
    return columns, None, {"weight_column": "w", "time_column": "day"}


def roles_among_names_like_class_columns(_):
    models, labels = data("binary")
    columns = {"a_no": models["m0"], "a_yes": models["m1"], "classes": models["m2"]}
    return columns | {"label": labels}, None, {}


def frame_with_roles(folder):
    columns, labels, options = roles_in_the_mapping(folder)
    return pd.DataFrame(columns), labels, options


def frames_with_class_headers(_):
    return *each("binary", lambda p: pd.DataFrame({"yes": p, "no": 1 - p})), {}


def frames_and_numbered_classes(_):
    models, labels = each("multiclass", lambda p: pd.DataFrame(p[:, ::-1], columns=[30, 20, 10]))
    return models, pd.DataFrame({"y": [10 + 10 * int(label[1]) for label in labels]}), {}


def folder_that_holds_its_labels(folder):
    models, labels = data("binary")
    for name, values in models.items():
        pd.DataFrame({"prediction": values}).to_csv(folder / f'{name} "é";.csv', index=False)
    pd.DataFrame({"label": labels}).to_csv(folder / "truth.csv", index=False)
    (folder / "README.md").write_text("Out-of-fold predictions.")
    return folder, folder / "truth.csv", {}


def file_and_a_folder_of_labels(folder):
    models, labels = data("regression")
    pd.DataFrame(models).to_parquet(folder / "oof.parquet")
    (folder / "truth").mkdir()
    for i, part in enumerate(np.split(labels, 2)):
        pd.DataFrame({"label": part}).to_parquet(folder / "truth" / f"part-{i}.parquet")
    return str(folder / "oof.parquet"), folder / "truth", {}


FORMS = {
    "float32": lambda _: (*data("binary"), {"costs": {"m0": 2.5}}),
    "regression": lambda _: (*data("regression"), {}),
    "logits": lambda _: (*each("multiclass", np.log), {}),
    "hard_labels": lambda _: (*each("multiclass", lambda p: [f"c{c}" for c in p.argmax(1)]), {}),
    "first_class_positive": lambda _: (
        *each("binary", lambda p: np.column_stack([1 - p, p])),
        {"positive_class": "no"},
    ),
} | {
    form.__name__: form
    for form in (
        bare_array,
        mixed_shapes,
        roles_in_the_mapping,
        roles_among_names_like_class_columns,
        frame_with_roles,
        frames_with_class_headers,
        frames_and_numbered_classes,
        folder_that_holds_its_labels,
        file_and_a_folder_of_labels,
    )
}


@pytest.mark.parametrize("form", FORMS)
def test_local_and_remote_agree_to_the_last_bit(client, tmp_path, form):
    predictions, labels, options = FORMS[form](tmp_path)
    local = qprune.select(predictions, labels, seed=7, max_members=3, **options)
    remote = client.select(predictions, labels, seed=7, max_members=3, **options)
    assert remote.best.ensemble == local.best.ensemble
    assert (remote.best.score, remote.estimate) == (local.best.score, local.estimate)
    assert remote.models == local.models
    assert remote.options == local.options
    assert (remote.predict(predictions) == local.predict(predictions)).all()


def test_float32_takes_four_bytes_a_value():
    files = to_files(np.ones((5, 10_000), np.float32), None)
    (file,) = files["predictions"]
    assert len(file.open().read()) < 4 * 50_000 + 1000


@pytest.mark.parametrize(
    ("predictions", "message"),
    [({}, "is empty"), ("nowhere.csv", "cannot be opened"), ({"a": [1], "b": []}, "rows")],
)
def test_what_cannot_be_sent_is_named(predictions, message):
    with pytest.raises(qprune.InputError, match=message):
        to_files(predictions, [0, 1])
