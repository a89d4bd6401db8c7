"""Datasets share the bytes that they have in common, until the last of them goes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from qprune.engine.arrays import OneHot
from qprune.store import chunks, tables
from qprune.store.datasets import create_dataset, delete_dataset, load_parent
from qprune.store.leases import claim
from qprune.store.retention import remove_old
from qprune.store.serialization import deserialize
from tests.libraries import make_hard_labels, make_library
from tests.store.samples import TENANT, contents, new_dataset, submit

KEYS = b"the ids" * 100


def stored_bytes(db):
    return sum(len(row.data) for row in contents(db).get("dataset_chunks", []))


def root(db):
    return create_dataset(db, TENANT, replace(new_dataset(make_library()), keys=KEYS)).id


def add_model(db, parent_id, name):
    parent = load_parent(db, TENANT, parent_id)
    old = parent.library
    values = np.random.default_rng(len(old.models)).random((1, old.rows))
    library = replace(
        old, models=(*old.models, name), predictions=np.concatenate([old.predictions, values])
    )
    new = replace(new_dataset(library), keys=KEYS)
    return create_dataset(db, TENANT, new, parent=parent).id, library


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
    assert load_parent(db, TENANT, third).keys == KEYS
    submit(db, dataset_id=third)
    lease = claim(db, "w", 60)
    stored = deserialize(lease.dataset()[1], b"".join(lease.dataset_chunks()))
    np.testing.assert_equal(vars(stored), vars(library))


def test_deleting_a_family_at_once_frees_every_byte(db):
    for _ in range(3):
        first = root(db)
        family = [first, *(add_model(db, first, name)[0] for name in "abc")]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda dataset: delete_dataset(db, TENANT, dataset), family))
        assert contents(db) == {}


def grow(db, parent_id, library):
    """Store a child, and return its id, the bytes that it took, and its predictions as loaded."""
    before = stored_bytes(db)
    child = create_dataset(
        db, TENANT, new_dataset(library), parent=load_parent(db, TENANT, parent_id)
    )
    predictions = load_parent(db, TENANT, child.id).library.predictions
    np.testing.assert_array_equal(predictions, library.predictions)
    return child.id, stored_bytes(db) - before, predictions


def test_hard_labels_stay_codes_in_the_store_beside_a_model_of_probabilities(db):
    hard = make_hard_labels(rows=301, classes=300)
    first = create_dataset(db, TENANT, new_dataset(hard)).id
    assert stored_bytes(db) == (5 * 2 + 8) * hard.rows
    soft = np.full((1, hard.rows, 300), 1 / 300, np.float32)
    both = np.concatenate([hard.predictions, soft], dtype=np.float32)
    mixed = replace(hard, models=(*hard.models, "soft"), predictions=both, values="probabilities")
    second, size, _ = grow(db, first, mixed)
    assert size == soft.nbytes
    _, size, predictions = grow(db, second, hard)
    assert size == 0
    assert isinstance(predictions, OneHot)


def test_a_one_hot_dataset_opens_as_codes_and_its_child_does_not_keep_it(db):
    hard = make_hard_labels()
    one_hot = replace(hard, predictions=np.array(hard.predictions))
    first = create_dataset(db, TENANT, new_dataset(one_hot)).id
    opened = load_parent(db, TENANT, first).library.predictions
    np.testing.assert_array_equal(opened.codes, hard.predictions.codes)
    assert grow(db, first, hard)[1] == hard.predictions.codes.nbytes
