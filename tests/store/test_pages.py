"""Every list's pages are bounded by bytes, and together still hold everything."""

from functools import partial

import pytest
import sqlalchemy as sa

from qprune.store import pages, tables
from qprune.store.datasets import list_datasets
from qprune.store.jobs import list_jobs, list_snapshots
from qprune.store.projects import list_projects
from tests.store.samples import TENANT, snapshot
from tests.store.test_projects import run

COUNT = 7


def size(items):
    return sum(len(item.model_dump_json().encode()) + 1 for item in items)


def walk(fetch):
    found = [fetch(cursor=None)]
    while found[-1].next is not None:
        assert found[-1].items
        found.append(fetch(cursor=found[-1].next))
    return [page.items for page in found]


def test_each_list_ends_a_page_by_its_bytes_and_loses_nothing(db, monkeypatch):
    for number in range(COUNT):
        job = run(db, project=f"p{number}", name="語" * 60)
    with db.write() as connection:
        for seq in range(2, COUNT + 1):
            row = snapshot(seq).model_dump(mode="json")
            connection.execute(sa.insert(tables.snapshots).values(job_id=job.id, **row))

    def snapshots(cursor):
        return list_snapshots(db, TENANT, job.id, limit=50, after=int(cursor or 0))

    lists = [partial(f, db, TENANT, limit=50) for f in (list_jobs, list_datasets, list_projects)]
    for fetch in (*lists, snapshots):
        (whole,) = walk(fetch)
        assert len(whole) == COUNT
        with monkeypatch.context() as patch:
            patch.setattr(pages, "PAGE_BYTES", most := size(whole[:3]) - 1)
            found = walk(fetch)
            assert found[0] == whole[:2]
            assert max(map(size, found)) <= most
            assert [item for page in found for item in page] == whole
            patch.setattr(pages, "PAGE_BYTES", 1)
            assert walk(fetch) == [[item] for item in whole]


@pytest.mark.parametrize(("limit", "taken"), [(2, 2), (10_000, 3)])
def test_rows_past_a_full_page_are_not_read(monkeypatch, limit, taken):
    monkeypatch.setattr(pages, "PAGE_BYTES", size([snapshot(1)]) * 3)
    rows = iter(range(1, 10_000))
    page = pages.fill_page(rows, limit, snapshot, str)
    assert (len(page.items), page.next, next(rows)) == (taken, str(taken), taken + 2)
