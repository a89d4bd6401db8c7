"""Datasets go in whole, come out unchanged, and belong to one tenant."""

import dataclasses
from dataclasses import asdict

import numpy as np
import pytest

from qprune.errors import InputError
from qprune.store import chunks
from qprune.store.datasets import create_dataset, delete_dataset, get_dataset, list_datasets
from qprune.store.errors import ConflictError, NotFoundError
from qprune.store.jobs import cancel_job
from qprune.store.tables import dataset_chunks
from tests.libraries import make_forecasts, make_library
from tests.store.samples import TENANT, contents, load, new_dataset, submit


def test_a_worker_gets_the_library_that_was_stored(db, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    library = dataclasses.replace(
        make_library("multiclass", models=3, rows=101),
        models=("a'; --", 'β\n"', "stack"),
        weights=np.linspace(1, 2, 101),
        groups=np.arange(101) // 2,
        times=np.arange(101),
        costs={"stack": 0.1},
        requires={"stack": ("a'; --",)},
        withheld=frozenset({"stack"}),
    )
    stored = load(db, submit(db, library=library).dataset_id)
    np.testing.assert_equal(asdict(stored), asdict(library))
    assert stored.predictions.dtype == np.float32


def test_a_stored_library_keeps_its_levels_and_series(db):
    library = make_forecasts(known_at=np.arange(200), group_names=("north",))
    stored = load(db, create_dataset(db, TENANT, new_dataset(library)).id)
    np.testing.assert_equal(asdict(stored), asdict(library))


def test_a_dataset_with_a_chunk_missing_is_not_used(db, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    dataset_id = create_dataset(db, TENANT, new_dataset()).id
    with db.write() as connection:
        connection.execute(dataset_chunks.delete().where(dataset_chunks.c.position == 1))
    with pytest.raises(InputError, match="Upload it again"):
        load(db, dataset_id)


def test_pages_list_a_tenants_datasets_newest_first(db):
    made = [create_dataset(db, TENANT, new_dataset(name=f"n{i}")) for i in range(4)]
    create_dataset(db, "other", new_dataset())
    first = list_datasets(db, TENANT, limit=2)
    second = list_datasets(db, TENANT, limit=2, cursor=first.next)
    assert first.items + second.items == made[::-1]
    assert second.next is None
    assert get_dataset(db, TENANT, made[0].id) == made[0]
    with pytest.raises(InputError, match="cursor"):
        list_datasets(db, TENANT, limit=2, cursor="\0")


@pytest.mark.parametrize("call", [get_dataset, delete_dataset])
def test_another_tenants_id_or_nonsense_is_not_found(db, call):
    for dataset_id in (create_dataset(db, "other", new_dataset()).id, "ds_\0"):
        with pytest.raises(NotFoundError):
            call(db, TENANT, dataset_id)


def test_deleting_waits_for_the_jobs_and_then_leaves_nothing(db):
    job = submit(db)
    with pytest.raises(ConflictError, match=job.id):
        delete_dataset(db, TENANT, job.dataset_id)
    cancel_job(db, TENANT, job.id)
    delete_dataset(db, TENANT, job.dataset_id)
    assert contents(db).keys() == {"totals"}  # anonymous counts, which /metrics must keep


def test_a_name_that_is_not_text_is_refused(db):
    with pytest.raises(InputError, match=r"options\.name: character 2"):
        create_dataset(db, TENANT, new_dataset(name="a\0"))
