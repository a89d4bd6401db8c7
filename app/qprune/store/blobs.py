"""A dataset's bytes, in blobs that never change and that datasets share.

A plain upload is one blob with the dataset's id. The manifest of a grown dataset lists its
`pieces`, one for each model and each other array, and so where in which blob each one lies.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

import numpy as np
import sqlalchemy as sa

from qprune.engine.arrays import OneHot, Predictions, row_blocks, stored
from qprune.store import chunks
from qprune.store.records import NewDataset, Parent
from qprune.store.serialization import Manifest, Piece, pieces_of, serialize, split
from qprune.store.tables import blobs, dataset_blobs, dataset_chunks, datasets

Contents = dict[str, Iterable[bytes | memoryview]]


def plan_blobs(
    dataset_id: str, new: NewDataset, parent: Parent | None
) -> tuple[Manifest, Contents]:
    """A dataset's manifest, and the blobs that hold what its parent does not."""
    manifest, parts = serialize(new.library)
    if parent is not None:
        manifest["pieces"], parts = _share(dataset_id, new, parent)
    contents: Contents = {dataset_id: parts} if parts else {}
    if new.keys and parent is not None and new.keys == parent.keys:
        manifest["keys"] = parent.manifest["keys"]
    elif new.keys:
        manifest["keys"] = f"{dataset_id}.keys"
        contents[manifest["keys"]] = [new.keys]
    return manifest, contents


def write_blobs(
    connection: sa.Connection, dataset_id: str, manifest: Manifest, contents: Contents
) -> None:
    """Store what `plan_blobs` gave. The caller has locked the parent, so its blobs stay."""
    for blob_id, parts in contents.items():
        connection.execute(sa.insert(blobs).values(id=blob_id))
        chunks.write_chunks(connection, dataset_chunks, blob_id, parts)
    used = {piece.blob_id for piece in pieces_of(dataset_id, manifest)}
    used |= {manifest["keys"]} if "keys" in manifest else set()
    uses = [{"dataset_id": dataset_id, "blob_id": blob_id} for blob_id in sorted(used)]
    connection.execute(sa.insert(dataset_blobs), uses)


def read_bytes(connection: sa.Connection, dataset_id: str, manifest: Manifest) -> Iterator[bytes]:
    """The run of bytes that `deserialize` takes, a part at a time."""
    if "pieces" not in manifest:
        yield from chunks.read_chunks(connection, dataset_chunks, dataset_id)
        return

    @lru_cache(maxsize=2)  # Neighbouring pieces lie in one chunk, as a rule.
    def chunk(blob_id: str, position: int) -> bytes:
        return chunks.read_chunk(connection, dataset_chunks, blob_id, position)

    step, dtype = chunks.CHUNK_BYTES, manifest["arrays"]["predictions"]["dtype"]
    for number, piece in enumerate(pieces_of(dataset_id, manifest)):
        start, end = piece.offset, piece.offset + piece.size
        data = b"".join(
            chunk(piece.blob_id, i)[max(0, start - i * step) : end - i * step]
            for i in range(start // step, (end - 1) // step + 1)
        )
        if number >= len(manifest["models"]) or piece.dtype == dtype:
            yield data
        elif piece.holds_codes:  # A model of probabilities has joined hard labels.
            model = OneHot(np.frombuffer(data, piece.dtype), len(manifest["classes"]))
            yield from (model[rows].astype(dtype).tobytes() for rows in row_blocks(model.shape))
        else:  # A float64 model has joined float32 ones.
            yield np.frombuffer(data, piece.dtype).astype(dtype).tobytes()


def read_keys(connection: sa.Connection, manifest: Manifest) -> bytes:
    """The rows' ids, groups and times as they were sent. Empty if none were stored."""
    if "keys" not in manifest:
        return b""
    return b"".join(chunks.read_chunks(connection, dataset_chunks, manifest["keys"]))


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


def _share(
    dataset_id: str, new: NewDataset, parent: Parent
) -> tuple[list[Piece], list[memoryview]]:
    """Each piece of the dataset, and the bytes of those that its parent does not have."""
    inherited = split(parent.library)
    places = dict(zip(inherited, pieces_of(parent.dataset.id, parent.manifest), strict=True))
    pieces, parts, size = [], [], 0
    for name, values in split(new.library).items():
        if name in inherited and _can_share(values, inherited[name], places[name]):
            pieces.append(places[name])
        else:
            array = stored(values)
            pieces.append(Piece(dataset_id, size, array.nbytes, array.dtype.str))
            parts.append(np.ascontiguousarray(array).data.cast("B"))
            size += array.nbytes
    return pieces, parts


def _can_share(values: Predictions, inherited: Predictions, place: Piece) -> bool:
    # Codes are written anew, rather than keep a one-hot blob of many times their size in use.
    if isinstance(values, OneHot) and not place.holds_codes:
        return False
    if isinstance(values, OneHot) and isinstance(inherited, OneHot):
        return np.array_equal(values.codes, inherited.codes)
    return values.shape == inherited.shape and np.array_equal(values, inherited)
