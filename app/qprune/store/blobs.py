"""A dataset's batches, in blobs that never change and that datasets share.

A blob has the bytes of some blocks, and the `Contents` of some batches. A batch starts in the blob
that has its id. If it has changed since, the manifest's `revised` names the blob to look in.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import sqlalchemy as sa

from qprune.store.chunks import write_chunks
from qprune.store.db.database import Transaction
from qprune.store.ids import among
from qprune.store.quota import json_bytes
from qprune.store.records import StoredDataset
from qprune.store.serialization import Block, Contents, Manifest
from qprune.store.tables import blobs, dataset_blobs, dataset_chunks, datasets, sizes


class NewBlobs:
    """What a dataset has and its parent does not."""

    def __init__(self, dataset_id: str, batches: dict[str, Contents], parent: StoredDataset | None):
        self._dataset_id, self._used = dataset_id, set[str]()
        self._batches: dict[str, dict[str, Any]] = defaultdict(dict)
        self._arrays: dict[str, list[Any]] = defaultdict(list)
        self.sizes: Counter[str] = Counter()
        self.revised: dict[str, str] = {}
        for batch_id, own in batches.items():
            if parent and own is parent.contents.get(batch_id):
                blob_id = parent.manifest.revised.get(batch_id, batch_id)
            else:
                # Apart, so that taking the new batch back frees its bytes.
                blob_id = dataset_id if batch_id == dataset_id else f"{dataset_id}.changes"
                own = own.but(blocks=[self._placed(block, blob_id) for block in own.blocks])
                self._batches[blob_id][batch_id] = own.model_dump(
                    mode="json", exclude_defaults=True
                )
            if blob_id != batch_id:
                self.revised[batch_id] = blob_id
            self._used |= {blob_id, *(block.blob_id for block in own.blocks)}
        self.sizes.update({blob_id: json_bytes(own) for blob_id, own in self._batches.items()})

    def _placed(self, block: Block, blob_id: str) -> Block:
        if block.unwritten is None:
            return block
        placed = block.model_copy(update={"blob_id": blob_id, "offset": self.sizes[blob_id]})
        self._arrays[blob_id].append(block.unwritten)
        self.sizes[blob_id] += block.unwritten.nbytes
        return placed

    def write(self, tx: Transaction, tenant: str) -> None:
        """The caller has locked the parent, so its blobs stay."""
        for blob_id, batches in self._batches.items():
            tx.insert(blobs, id=blob_id, batches=batches)
            tx.insert(sizes, tenant=tenant, bytes=self.sizes[blob_id], blob_id=blob_id)
            parts = (np.ascontiguousarray(array).data.cast("B") for array in self._arrays[blob_id])
            write_chunks(tx, dataset_chunks, blob_id, parts)
        uses = [{"dataset_id": self._dataset_id, "blob_id": used} for used in sorted(self._used)]
        tx.execute(sa.insert(dataset_blobs), uses)


def read_contents(tx: Transaction, manifest: Manifest, batch_ids: list[str]) -> dict[str, Contents]:
    """What is stored of each of a dataset's batches."""
    holders = {batch_id: manifest.revised.get(batch_id, batch_id) for batch_id in batch_ids}
    query = sa.select(blobs).where(blobs.c.id.in_(set(holders.values())))
    held = {blob.id: blob.batches for blob in tx.execute(query)}
    return {own: Contents.model_validate(held[holder][own]) for own, holder in holders.items()}


def remove_datasets(tx: Transaction, dataset_ids: Collection[str]) -> None:
    """Delete datasets that the caller has locked, and the blobs that no other dataset uses."""
    own = sa.select(dataset_blobs.c.blob_id).where(dataset_blobs.c.dataset_id.in_(dataset_ids))
    # Two deletions take turns, or each would leave a blob for the other's sake.
    query = sa.select(blobs.c.id).where(blobs.c.id.in_(own)).order_by(blobs.c.id)
    blob_ids = tx.scalars(query.with_for_update(key_share=True, of=blobs)).all()
    tx.delete(datasets, datasets.c.id.in_(dataset_ids))
    unused = ~sa.exists().where(dataset_blobs.c.blob_id == blobs.c.id)
    tx.delete(blobs, among(blobs.c.id, blob_ids), unused)
