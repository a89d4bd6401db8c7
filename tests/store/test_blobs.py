"""Datasets share the bytes that they have in common, until the last of them goes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from qprune.store import chunks, tables
from qprune.store.datasets import create_dataset, delete_dataset, load_parent
from qprune.store.leases import claim
from qprune.store.retention import remove_old
from qprune.store.serialization import deserialize
from tests.libraries import make_library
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
