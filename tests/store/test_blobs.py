"""Datasets share the bytes that they have in common, until the last of them goes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from qprune.engine.arrays import OneHot
from qprune.engine.summary import summarise
from qprune.formats.growth import Growth
from qprune.formats.growth.corrections import correct_labels, take_back
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.caps import NO_CAPS
from qprune.store import chunks, revisions, tables
from qprune.store.datasets import create_dataset, delete_dataset, find_stored, get_dataset, reading
from qprune.store.retention import remove_old
from qprune.store.revisions import first_dataset, read_parent, revise
from tests.libraries import make_hard_labels, make_library
from tests.store.samples import TENANT, contents, load, new_dataset

ROLES = {"weight_column": "w", "group_column": "shop", "time_column": "day"}


def stored_bytes(db):
    return sum(len(row.data) for row in contents(db).get("dataset_chunks", []))


def root(db):
    return create_dataset(db, TENANT, new_dataset(make_library())).id


def upload(db, predictions, labels=None, **options):
    made = read_values(predictions, labels, Options(**options))
    return create_dataset(db, TENANT, first_dataset(made)).id


def change(db, parent_id, make, sizes=None, with_sample=False):
    """Store what `make` makes of the parent. `sizes` gets the size of each read."""
    source = find_stored(db, TENANT, parent_id)
    with reading(db, TENANT, parent_id) as read:

        def counted(blob_id, offset, size):
            ([] if sizes is None else sizes).append(size)
            return read(blob_id, offset, size)

        parent = read_parent(source, counted, with_sample=with_sample)
        new = revise(source, parent, make(parent), counted, NO_CAPS)
    return create_dataset(db, TENANT, new).id


def adding(adds, predictions, labels=None, **options):
    def make(parent):
        growth = Growth(adds, parent, Options(**options))
        return read_values(predictions, labels, growth.options, read=growth.read)

    return make


def correcting(batch, labels):
    return lambda parent: read_values(
        labels, None, Options(), read=partial(correct_labels, parent, batch)
    )


def add_model(db, parent_id, name):
    values = np.random.default_rng(0).random(get_dataset(db, TENANT, parent_id).rows)
    child = change(db, parent_id, adding("models", {name: values}), with_sample=True)
    return child, load(db, child)


def test_a_model_costs_its_own_bytes_and_outlives_its_ancestors(db, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1001)
    first = root(db)
    before = stored_bytes(db)
    second, _ = add_model(db, first, "a")
    third, library = add_model(db, second, "b")
    assert stored_bytes(db) - before == 2 * 8 * library.rows

    delete_dataset(db, TENANT, second)
    with db.write() as connection:
        old = sa.update(tables.datasets).where(tables.datasets.c.id == first)
        connection.execute(old.values(created_at=db.now(-2 * 86_400)))
    assert remove_old(db, 1) == 1
    np.testing.assert_equal(asdict(load(db, third)), asdict(library))
    np.testing.assert_array_equal(library.predictions[:-2], make_library().predictions)


def test_deleting_a_family_at_once_frees_every_byte(db):
    for _ in range(3):
        first = root(db)
        family = [first, *(add_model(db, first, name)[0] for name in "abc")]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda dataset: delete_dataset(db, TENANT, dataset), family))
        assert contents(db) == {}


@pytest.mark.parametrize("keep_rows", [None, 250])
def test_a_batch_is_stored_once_and_adding_one_reads_no_whole_batch_again(db, keep_rows):
    rng = np.random.default_rng(0)

    def batch():
        return {f"m{i}": rng.normal(size=100) for i in range(9)}, rng.normal(size=100)

    family, size = [upload(db, *batch())], 100 * 10 * 8
    for _ in range(5):
        sizes = []
        family.append(change(db, family[-1], adding("rows", *batch(), keep_rows=keep_rows), sizes))
    assert stored_bytes(db) == 6 * size
    assert sizes.count(9 * 100 * 8) == (1 if keep_rows else 0)  # The batch that is cut.
    family.append(change(db, family[-1], partial(take_back, batch=2 if keep_rows else 5)))
    for dataset_id in family[:-1]:
        delete_dataset(db, TENANT, dataset_id)
    assert stored_bytes(db) == (2 if keep_rows else 5) * size


def test_only_a_change_of_rows_or_labels_makes_the_data_newer(db):
    first = upload(db, {"a": [0.1, 0.9, 0.2]}, [0, 1, 0])
    ids = [first, add_model(db, first, "b")[0]]
    ids.append(change(db, ids[-1], correcting(0, {"label": [0, 1, 1]})))
    rows = {row.id: row for row in contents(db)["datasets"]}
    assert [rows[own].as_of for own in ids] == [
        rows[own].created_at for own in (first, first, ids[2])
    ]


def test_hard_labels_stay_codes_in_the_store_beside_a_model_of_probabilities(db):
    hard = make_hard_labels(rows=301, classes=300)
    new = replace(new_dataset(hard), options={"values": "labels"})
    first = create_dataset(db, TENANT, new).id
    assert (before := stored_bytes(db)) == (5 * 2 + 8) * hard.rows
    soft = np.full((hard.rows, 300), 1 / 300, np.float32)
    second = change(db, first, adding("models", {"soft": soft}), with_sample=True)
    assert stored_bytes(db) - before == soft.nbytes
    np.testing.assert_array_equal(load(db, second).predictions, [*hard.predictions, soft])
    again = {"again": np.array(hard.classes)[hard.predictions.codes[0]]}
    third = change(
        db,
        second,
        adding("models", again, retire_models=["soft"], values="labels"),
        with_sample=True,
    )
    assert isinstance(load(db, third).predictions, OneHot)


def test_a_one_hot_dataset_opens_as_codes(db):
    hard = make_hard_labels()
    one_hot = replace(hard, predictions=np.array(hard.predictions))
    opened = load(db, create_dataset(db, TENANT, new_dataset(one_hot)).id).predictions
    np.testing.assert_array_equal(opened.codes, hard.predictions.codes)


@pytest.mark.parametrize("task", ["binary", "regression", "multiclass"])
@pytest.mark.parametrize("seed", range(2))
def test_any_changes_give_the_library_of_one_upload(db, task, seed, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 509)
    rng = np.random.default_rng([seed, len(task)])

    def values(rows, *, model):
        if task == "multiclass":
            return rng.choice(["x", "y", "z"], rows)
        return rng.random(rows) if model or task == "regression" else rng.integers(0, 2, rows)

    def batch(step, models):
        rows = rng.integers(20, 40)
        columns = {name: values(rows, model=True) for name in models}
        ids = step * 1000 + 7 * np.arange(rows)
        return pd.DataFrame(columns).assign(
            id=ids.astype(str) if step % 3 == 1 else ids,
            label=values(rows, model=False),
            w=rng.integers(1, 4, rows),
            shop=rng.choice(list("abcdefghijklmnopqrstuvwxyz"), rows),
            day=[f"2024-03-{day:02}" for day in step + rng.integers(1, 9, rows)],
        )

    def sent(frame):
        return frame.drop(columns="batch", errors="ignore").to_dict("list")

    models = ["m1", "m2"]
    rows = batch(0, models).assign(batch=0)
    latest = upload(db, sent(rows), task=task, **ROLES)
    for step, kind in enumerate(
        ["rows", *rng.permutation(["rows", "rows", "models", "labels", "back"] * 2)], 1
    ):
        batches, keep = rows.batch.unique().tolist(), rng.choice([None, None, len(rows) - 3])
        position = int(rng.integers(len(batches)))
        is_own = rows.batch == batches[position]
        if kind == "rows":
            new = batch(step, models)
            make = adding("rows", sent(new), keep_rows=keep)
            rows = pd.concat([rows, new.assign(batch=step)], ignore_index=True)
        elif kind == "models":
            name, retired = rng.choice([models[0], f"m{step + 2}"]).item(), models.pop(0)
            rows = rows.drop(columns=retired).assign(**{name: values(len(rows), model=True)})
            models.append(name)
            new = sent(rows[["id", name]][::-1].astype({"id": str}))
            make = adding("models", new, retire_models=[retired], keep_rows=keep)
        elif kind == "labels":
            some = rng.permutation(rows.index[is_own])[:5]
            rows.loc[some, "label"] = values(len(some), model=False)
            make = correcting(
                position, rows.loc[some, ["id", "label"]].astype({"id": int}).reset_index(drop=True)
            )
        elif (~is_own).sum() >= 20:
            make, rows = partial(take_back, batch=position), rows[~is_own]
        else:
            continue
        if keep and kind in ("rows", "models"):
            rows = rows.sort_values("day", kind="stable")[-keep:].sort_index()
        parent, latest = latest, change(db, latest, make, with_sample=kind == "models")
        delete_dataset(db, TENANT, parent)
        columns = sent(rows[[*models, "label", *ROLES.values()]])
        expected = read_values(columns, None, Options(task=task, **ROLES)).library
        found = load(db, latest)
        np.testing.assert_array_equal(found.predictions, expected.predictions)
        unreviewed = {"predictions": None, "benched": None, "withheld": None}
        np.testing.assert_equal(asdict(found) | unreviewed, asdict(expected) | unreviewed)
        summaries = get_dataset(db, TENANT, latest), summarise(expected)
        for ours, theirs in zip(*(summary.models for summary in summaries), strict=True):
            assert ours.scores == pytest.approx(theirs.scores)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_new_rows_load_none_of_a_large_upload_and_are_judged_as_if_they_had(
    db, monkeypatch, has_gaps
):
    library, rows = make_library(models=100, rows=5500), 5300
    values = np.array(library.predictions)
    values[0] = values[1]
    values[2, :900] = np.nan if has_gaps else 0.5
    old = dict(zip(library.models, values[:, :rows], strict=True)), library.labels[:rows]
    new = dict(zip(library.models, values[:, rows:], strict=True)), 1 - library.labels[rows:]

    def grown():
        sizes = []
        dataset = get_dataset(
            db, TENANT, change(db, upload(db, *old, missing="keep"), adding("rows", *new), sizes)
        )
        return sum(sizes), (dataset.models, dataset.report, dataset.options)

    read, verdict = grown()
    monkeypatch.setattr(revisions, "is_worth_storing", lambda library: False)
    read_late, late_verdict = grown()
    assert read <= 8 * rows < values[:, :rows].nbytes < read_late
    assert verdict == late_verdict
    assert "suspect_batch" in [found.code for found in verdict[1].findings]
