"""Describe each dataset as one batch of blocks. Its bytes stay where they are.

Also measure what is stored, for the quota, and unquote the idempotency keys.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_ARRAYS = ("predictions", "labels", "weights", "groups", "times", "known_at")

datasets = sa.table("datasets", sa.column("id"), sa.column("manifest", sa.JSON))
blobs = sa.table("blobs", sa.column("id"), sa.column("batches", sa.JSON))
dataset_blobs = sa.table("dataset_blobs", sa.column("dataset_id"), sa.column("blob_id"))
chunks = sa.table("dataset_chunks", sa.column("owner_id"), sa.column("data"))


def upgrade() -> None:
    op.add_column("blobs", sa.Column("batches", sa.JSON, nullable=False, server_default="{}"))
    execute = op.get_bind().execute
    for dataset_id in execute(sa.select(datasets.c.id)).scalars().all():
        own = datasets.c.id == dataset_id
        manifest = execute(sa.select(datasets.c.manifest).where(own)).scalar_one()
        blocks = list(_blocks(dataset_id, manifest))
        if keys := manifest.get("keys"):
            length = sa.func.sum(sa.func.length(chunks.c.data))
            size = execute(sa.select(length).where(chunks.c.owner_id == keys)).scalar_one()
            blocks.append({"column": "keys", "dtype": "|u1", "shape": [int(size)], "blob_id": keys})
        contents = {"rows": manifest["arrays"]["labels"]["shape"][0], "blocks": blocks}
        holder = f"{dataset_id}.changes"
        execute(blobs.insert().values(id=holder, batches={dataset_id: contents}))
        execute(dataset_blobs.insert().values(dataset_id=dataset_id, blob_id=holder))
        for name in ("bytes", "arrays", "pieces", "keys"):
            manifest.pop(name, None)
        manifest["revised"] = {dataset_id: holder}
        execute(datasets.update().where(own).values(manifest=manifest))
    _measure()
    _unquote_keys()


def _measure() -> None:
    place = ["tenant", "project", "position"]
    op.create_table(
        "stored_sizes",
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        *(
            sa.Column(
                f"{owner}_id",
                sa.Text,
                sa.ForeignKey(f"{owner}s.id", ondelete="CASCADE"),
                index=True,
            )
            for owner in ("dataset", "blob", "job")
        ),
        sa.Column("project", sa.Text),
        sa.Column("position", sa.Integer),
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.ForeignKeyConstraint(place, [f"track_records.{c}" for c in place], ondelete="CASCADE"),
        sa.Index("ix_stored_sizes_tenant", *place),
    )

    def length(columns: str) -> str:
        return " + ".join(f"coalesce(length(CAST({c} AS text)), 0)" for c in columns.split())

    def total(size: str, table: str, key: str) -> str:
        return f"(SELECT coalesce(sum({size}), 0) FROM {table} WHERE {key} = own.id)"

    for owner, query in {
        "dataset_id": f"tenant, id, {length('summary report options manifest batches')} "
        "FROM datasets",
        "blob_id": "(SELECT min(tenant) FROM datasets JOIN dataset_blobs ON dataset_id = id "
        f"WHERE blob_id = own.id), id, {length('batches')} + "
        f"{total('length(data)', 'dataset_chunks', 'owner_id')} FROM blobs AS own "
        "WHERE id IN (SELECT blob_id FROM dataset_blobs)",
        "job_id": f"tenant, id, {length('spec progress findings settings held delivery')} + "
        f"{total(length('ensemble'), 'snapshots', 'job_id')} + "
        f"{total(length('result'), 'results', 'job_id')} FROM jobs AS own",
        "project, position": f"tenant, project, position, {length('entry deployed')} "
        "FROM track_records",
    }.items():
        op.execute(f"INSERT INTO stored_sizes (tenant, {owner}, bytes) SELECT {query}")


def _unquote_keys() -> None:
    """A key that was used in both forms goes on naming what the bare one made."""
    keys = sa.table("idempotency_keys", sa.column("tenant"), sa.column("key"))
    execute = op.get_bind().execute
    for tenant, key in execute(sa.select(keys).where(keys.c.key.like('"%"'))).all():
        if quoted := re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', key):
            bare, own = re.sub(r"\\(.)", r"\1", quoted[1]), keys.c.tenant == tenant
            if not execute(sa.select(keys).where(own, keys.c.key == bare)).first():
                execute(keys.update().where(own, keys.c.key == key).values(key=bare))


def _blocks(dataset_id: str, manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A grown dataset lists `pieces`: where each model, and then each other array, lies."""
    pieces, end = iter(manifest.get("pieces", ())), None
    for column in _ARRAYS:
        if not (array := manifest["arrays"].get(column)):
            continue
        models = manifest["models"] if column == "predictions" else []
        shape = array["shape"][1:] if models else array["shape"]
        if "pieces" not in manifest:
            place = {"blob_id": dataset_id, "offset": array["offset"], "dtype": array["dtype"]}
            yield place | {"column": column, "models": models, "shape": shape}
            continue
        blocks: list[dict[str, Any]] = []
        for model in models or [None]:
            blob_id, offset, size, dtype = next(pieces)
            if not blocks or end != (blob_id, offset, dtype):
                # Hard labels may be codes in one piece, and one-hot in another.
                width = size // np.dtype(dtype).itemsize // shape[0]
                own = (
                    shape if width == math.prod(shape[1:]) else [shape[0], width][: 1 + (width > 1)]
                )
                place = {"blob_id": blob_id, "offset": offset, "dtype": dtype}
                blocks.append(place | {"column": column, "models": [], "shape": own})
            blocks[-1]["models"] += [model] if models else []
            end = (blob_id, offset + size, dtype)
        yield from blocks
