"""Datasets and jobs for the store's and the workers' tests."""

from datetime import datetime

import sqlalchemy as sa

from qprune.engine.recipe import Member, Recipe
from qprune.engine.results import Baseline, Baselines, Progress, Result, SingleBaseline, Snapshot
from qprune.engine.summary import summarise
from qprune.resources import Batch
from qprune.spec import Spec
from qprune.store import tables
from qprune.store.datasets import find_stored, reading
from qprune.store.jobs import create_job
from qprune.store.leases import Update
from qprune.store.records import NewDataset
from qprune.store.serialization import Contents, Manifest, in_memory, to_blocks
from tests.libraries import make_library

TENANT = "acme"
ENDLESS = 10**9


def new_dataset(library=None, name=None, keys=b""):
    library = library or make_library()
    batch = Batch(id="", rows=library.rows, added=False, created_at=datetime.min)
    own = Contents(rows=library.rows, blocks=to_blocks(library, keys))
    described = summarise(library), {"layout": "wide"}, {"task": "binary", "name": name}
    return NewDataset(Manifest.of(library), *described, [batch], [own])


def whole(stored, read):
    """A stored dataset's library."""
    matrix = stored.matrix
    return matrix.into(stored.outline(read), in_memory(matrix.nbytes, matrix.parts(read)))


def load(db, dataset_id, tenant=TENANT):
    with reading(db, tenant, dataset_id) as read:
        return whole(find_stored(db, tenant, dataset_id), read)


def packed_keys(db, dataset_id):
    block = find_stored(db, TENANT, dataset_id).contents[dataset_id].block("keys")
    with reading(db, TENANT, dataset_id) as read:
        return next(block.arrays(read)).tobytes()


def submit(db, tenant=TENANT, *, episodes=20, dataset_id=None, library=None, **fields):
    dataset = new_dataset(library)
    spec = Spec(method="eprl", params={"episodes": episodes, "cooling": 0.001}, **fields)
    return create_job(db, tenant, dataset_id or dataset, spec.resolved(dataset.summary))


def snapshot(seq):
    members = (Member(model="m0", weight=1),)
    recipe = Recipe(
        task="binary", classes=("no", "yes"), combiner="mean", members=members, size=1, cost=1
    )
    return Snapshot(seq=seq, episode=seq, elapsed=0.1, objective=seq, score=0.5, ensemble=recipe)


def update(seq=None, checkpoint=None, held_seconds=0.0):
    return Update(Progress(episodes=7), 0.1, held_seconds, seq and snapshot(seq), checkpoint)


def result(seq):
    baselines = Baselines(
        best_single=SingleBaseline(
            score=0.5, size=1, cost=1, model="m0", ensemble=snapshot(1).ensemble
        ),
        all_models=Baseline(score=0.5, size=6, cost=6),
    )
    return Result(best=snapshot(seq), policy=None, baselines=baselines)


def backdate(db, column="lease_until"):
    """Move a time of every job that has it an hour into the past."""
    query = sa.update(tables.jobs).where(tables.jobs.c[column].isnot(None))
    with db.write() as connection:
        connection.execute(query.values({column: db.now(-3600)}))


def job_row(db, job_id):
    with db.read() as connection:
        return connection.execute(sa.select(tables.jobs).where(tables.jobs.c.id == job_id)).one()


def contents(db):
    """Every row of every table that has any."""
    with db.read() as connection:
        rows = {
            name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
            for name, table in tables.metadata.tables.items()
        }
    return {name: found for name, found in rows.items() if found}
