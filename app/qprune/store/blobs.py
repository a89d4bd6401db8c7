"""A dataset's batches, in blobs that never change and that datasets share.

A blob has the bytes of some blocks, and the `Contents` of some batches. A batch starts in the blob
that has its id. If it has changed since, the manifest's `revised` names the blob to look in.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sqlalchemy as sa

from qprune.store import chunks
from qprune.store.records import NewBatch, StoredDataset
from qprune.store.serialization import Block, Contents, Manifest
from qprune.store.tables import blobs, dataset_blobs, dataset_chunks, datasets


@dataclass
class _Blob:
    id: str
    batches: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    size: int = 0

    def place(self, block: Block) -> Block:
        if block.unwritten is None:
            return block
        self.blocks.append(block)
        offset, self.size = self.size, self.size + block.unwritten.nbytes
        return block.model_copy(update={"blob_id": self.id, "offset": offset})


class NewBlobs:
    """What a dataset has and its parent does not."""

    def __init__(
        self, dataset_id: str, batches: list[NewBatch], parent: StoredDataset | None
    ) -> None:
        self._dataset_id, self._used = dataset_id, set[str]()
        # Apart, so that taking the new batch back frees its bytes.
        new, changes = _Blob(dataset_id), _Blob(f"{dataset_id}.changes")
        inherited = parent.contents if parent else {}
        self.revised: dict[str, str] = {}
        for batch, contents in batches:
            if parent and contents is inherited.get(batch.id):
                holder = parent.manifest["revised"].get(batch.id, batch.id)
            else:
                blob = changes if batch.id in inherited else new
                placed = [blob.place(block) for block in contents.blocks]
                contents, holder = contents.model_copy(update={"blocks": placed}), blob.id
                blob.batches[batch.id] = contents.model_dump(mode="json", exclude_defaults=True)
            if holder != batch.id:
                self.revised[batch.id] = holder
            self._used |= {holder, *(block.blob_id for block in contents.blocks)}
        self._blobs = [blob for blob in (new, changes) if blob.batches]
        self.sizes = {blob.id: blob.size + len(json.dumps(blob.batches)) for blob in self._blobs}

    def write(self, connection: sa.Connection) -> None:
        """The caller has locked the parent, so its blobs stay."""
        for blob in self._blobs:
            connection.execute(sa.insert(blobs).values(id=blob.id, batches=blob.batches))
            parts = (np.ascontiguousarray(b.unwritten).data.cast("B") for b in blob.blocks)
            chunks.write_chunks(connection, dataset_chunks, blob.id, parts)
        uses = [{"dataset_id": self._dataset_id, "blob_id": used} for used in sorted(self._used)]
        connection.execute(sa.insert(dataset_blobs), uses)


def read_contents(
    connection: sa.Connection, manifest: Manifest, batch_ids: list[str]
) -> dict[str, Contents]:
    """What is stored of each of a dataset's batches."""
    holders = {batch_id: manifest["revised"].get(batch_id, batch_id) for batch_id in batch_ids}
    query = sa.select(blobs).where(blobs.c.id.in_(set(holders.values())))
    held = {blob.id: blob.batches for blob in connection.execute(query)}
    return {own: Contents.model_validate(held[holder][own]) for own, holder in holders.items()}


def remove_datasets(connection: sa.Connection, dataset_ids: Collection[str]) -> None:
    """Delete datasets that the caller has locked, and the blobs that no other dataset uses."""
    own = sa.select(dataset_blobs.c.blob_id).where(dataset_blobs.c.dataset_id.in_(dataset_ids))
    # Two deletions take turns, or each would leave a blob for the other's sake.
    query = sa.select(blobs.c.id).where(blobs.c.id.in_(own)).order_by(blobs.c.id)
    blob_ids = connection.scalars(query.with_for_update(key_share=True, of=blobs)).all()
    connection.execute(sa.delete(datasets).where(datasets.c.id.in_(dataset_ids)))
    unused = ~sa.exists().where(dataset_blobs.c.blob_id == blobs.c.id)
    if blob_ids:
        delete = sa.delete(blobs).where(blobs.c.id == sa.bindparam("blob_id"), unused)
        connection.execute(delete, [{"blob_id": blob_id} for blob_id in blob_ids])
