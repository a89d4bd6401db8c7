"""A library as batches of rows, each a list of blocks that never change.

A block holds one column, or some models' predictions, for the rows of one batch. A later block
overrides an earlier one, and leaving rows out only narrows which of a block's rows are kept.
"""

import base64
import math
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from qprune.engine.arrays import Array, Bools, OneHot, as_codes, by_model, row_blocks, stored
from qprune.engine.batches import Profile
from qprune.engine.findings import Finding
from qprune.engine.library import Library, Values
from qprune.formats.assembly.row_facts import with_row_facts
from qprune.formats.options import Options, Scale
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys, common_keys, unpack_keys

Manifest: TypeAlias = dict[str, Any]
Read: TypeAlias = Callable[[str, int, int], bytes]
"""Some bytes of a blob, by its id, their offset and their size."""
Parts: TypeAlias = Iterable[tuple[int, memoryview]]
"""Runs of bytes with their offsets, in any order."""

_COLUMNS = ("labels", "weights", "groups", "times", "known_at")
_BYTES_A_READ = 4 * 2**20


class Block(BaseModel):
    """An array, and where it is stored."""

    column: str
    """One of `_COLUMNS`, `predictions`, or `keys`: bytes that `formats.row_keys` packed."""
    models: list[str] = []
    dtype: str
    shape: tuple[int, ...]
    """Of the column, or of each model's predictions. Unsigned predictions are hard labels."""
    blob_id: str = ""
    offset: int = 0
    kept: str = ""
    """A compressed mask of the rows that the batch still has. Empty if it has them all."""
    unwritten: Any = Field(None, exclude=True)
    """The array, until it is stored."""

    @classmethod
    def of(cls, column: str, array: Array, models: Sequence[str] = ()) -> Self:
        shape, dtype = array.shape[1:] if models else array.shape, array.dtype.str
        return cls(column=column, models=list(models), dtype=dtype, shape=shape, unwritten=array)

    @property
    def names(self) -> list[tuple[str, str]]:
        return [(self.column, model) for model in self.models or [""]]

    @property
    def mask(self) -> Bools | None:
        if not self.kept:
            return None
        return np.frombuffer(zlib.decompress(base64.b64decode(self.kept)), bool)

    def narrowed(self, kept: Bools) -> Self:
        """With only these of the rows that it has now."""
        if (before := self.mask) is not None:
            kept, among = before.copy(), kept
            kept[before] = among
        packed = base64.b64encode(zlib.compress(kept.tobytes())).decode()
        return self.model_copy(update={"kept": packed})

    def arrays(self, read: Read) -> Iterator[Array]:
        """For each of `names`, with every row that was stored."""
        if self.unwritten is not None:
            yield from self.unwritten if self.models else [self.unwritten]
            return
        size, count = math.prod(self.shape) * np.dtype(self.dtype).itemsize, len(self.names)
        step = max(1, _BYTES_A_READ // size)
        for first in range(0, count, step):
            data = read(self.blob_id, self.offset + first * size, min(step, count - first) * size)
            yield from np.frombuffer(data, self.dtype).reshape(-1, *self.shape)


class Contents(BaseModel):
    """What is stored of a batch. An upload that is not profiled has only `rows` and `blocks`."""

    rows: int
    blocks: list[Block]
    values: Values | None = None
    scales: dict[str, Scale] = {}
    findings: list[Finding] = []
    """About how its files were read."""
    backfilled: list[str] = []
    """The models that came after it, to a dataset that had been fed rows."""
    profile: Profile | None = None
    weight: float = 0
    sums: dict[str, list[float]] = {}
    """By metric, each model's weighted sum over the rows."""
    shares: list[float] = []
    """Each model's share of `weight`. Empty without gaps."""
    counts: list[int] = []
    """How many rows each model has. Empty without gaps."""

    @property
    def sources(self) -> dict[tuple[str, str], Block]:
        """The block that counts, for each column and model."""
        return {name: block for block in self.blocks for name in block.names}

    def with_blocks(self, added: list[Block], models: Collection[str]) -> Self:
        """With these too, and without any that no longer count for a dataset of these models."""
        blocks = [*self.blocks, *added]
        sources = self.model_copy(update={"blocks": blocks}).sources
        used = {id(own) for (_, model), own in sources.items() if not own.models or model in models}
        return self.model_copy(update={"blocks": [b for b in blocks if id(b) in used]})

    def without(self, models: Collection[str]) -> Self:
        """A block may still hold a retired model, whose values must not pass for a namesake's."""
        blocks = [
            block.model_copy(update={"models": ["" if m in models else m for m in block.models]})
            for block in self.blocks
        ]
        return self.model_copy(update={"blocks": blocks})

    def last(self, column: str) -> Block | None:
        return next((block for block in self.blocks[::-1] if block.column == column), None)


class Matrix(NamedTuple):
    """Some models' predictions on some batches, as one array that can be memory-mapped."""

    models: Sequence[str]
    batches: Sequence[Contents]

    @property
    def layout(self) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """Codes if every block holds hard labels, and else floats as precise as any block's."""
        blocks = [block for batch in self.batches for block in batch.blocks if block.models]
        floats = [block for block in blocks if np.dtype(block.dtype).kind == "f"]
        dtype = np.result_type(*{np.dtype(block.dtype) for block in floats or blocks})
        if not floats and any(map(self._lacking, self.batches)):
            dtype = np.promote_types(dtype, np.uint16)  # Its greatest number is no class.
        rows = sum(batch.rows for batch in self.batches)
        return dtype, (len(self.models), rows, *(floats or blocks)[0].shape[1:])

    def _lacking(self, batch: Contents) -> set[str]:
        """The models that no block covers, whose cells are gaps."""
        return set(self.models).difference(*(block.models for block in batch.blocks))

    @property
    def size(self) -> int:
        """In bytes."""
        dtype, shape = self.layout
        return math.prod(shape) * dtype.itemsize

    def parts(self, read: Read) -> Parts:
        """Its bytes, with little in memory at a time."""
        dtype, (_, rows, *row_shape) = self.layout
        row_bytes, start = math.prod(row_shape) * dtype.itemsize, 0
        positions = {model: m for m, model in enumerate(self.models)}
        for batch in self.batches:
            sources = batch.sources
            for block in (block for block in batch.blocks if block.models):
                mask = block.mask
                for name, own in zip(block.names, block.arrays(read), strict=True):
                    if name[1] not in positions or sources[name] is not block:
                        continue
                    offset = (positions[name[1]] * rows + start) * row_bytes
                    for part in _converted(own if mask is None else own[mask], dtype, row_shape):
                        yield offset, part.data.cast("B")
                        offset += part.nbytes
            for model in self._lacking(batch):
                gap = np.nan if dtype.kind == "f" else np.iinfo(dtype).max
                gaps = np.full((batch.rows, *row_shape), gap, dtype)
                yield (positions[model] * rows + start) * row_bytes, gaps.data.cast("B")
            start += batch.rows

    def into(self, library: Library, data: memoryview) -> Library:
        """The library, with predictions that are a view of `data` or codes made from it."""
        dtype, shape = self.layout
        matrix = np.frombuffer(data, dtype).reshape(shape)
        if dtype.kind == "u":
            if any(map(self._lacking, self.batches)):
                matrix = matrix.clip(None, len(library.classes))
            return replace(library, predictions=OneHot(matrix, len(library.classes)))
        codes = as_codes(by_model(matrix)) if library.values == "labels" else None
        return replace(library, predictions=codes or matrix)  # Blocks may hold labels one-hot.


def _converted(model: Array, dtype: np.dtype[Any], row_shape: list[int]) -> Iterator[Array]:
    if model.ndim > len(row_shape):
        yield np.ascontiguousarray(model, dtype)
    else:  # Hard labels, beside probabilities.
        expanded = OneHot(model, row_shape[0])
        yield from (expanded[rows].astype(dtype) for rows in row_blocks(expanded.shape))


def in_memory(size: int, parts: Parts) -> memoryview:
    """The parts in their places, read-only."""
    held = np.empty(size, np.uint8).data
    for offset, part in parts:
        held[offset : offset + len(part)] = part
    return held.toreadonly()


def to_blocks(library: Library, keys: bytes) -> list[Block]:
    """A whole library, as one batch."""
    columns = {name: getattr(library, name) for name in _COLUMNS}
    columns["keys"] = np.frombuffer(keys, np.uint8) if keys else None
    return [
        Block.of("predictions", stored(library.predictions), library.models),
        *(Block.of(name, array) for name, array in columns.items() if array is not None),
    ]


def to_manifest(library: Library, *, grown: bool) -> Manifest:
    """All of a library but its arrays."""
    return {
        "task": library.task,
        "models": library.models,
        "classes": library.classes,
        "values": library.values,
        "costs": dict(library.costs),
        "requires": dict(library.requires),
        "withheld": sorted(library.withheld),
        "benched": sorted(library.benched),
        "quantiles": library.quantiles,
        "group_names": () if grown else library.group_names,
        # Codes are relative to all the rows, so those that were stored with some no longer hold.
        "recodes": grown and (library.groups is not None or library.times is not None),
    }


def read_keys(batch: Contents, read: Read) -> Keys:
    """The ids, groups and times of a batch's rows, as they were sent."""
    if (block := batch.last("keys")) is None:
        return {}
    return unpack_keys(next(block.arrays(read)).data, block.mask)


def read_outline(
    manifest: Manifest, batches: Sequence[Contents], options: Options, read: Read
) -> Library:
    """The library without its predictions, which `Matrix.into` adds."""
    columns: dict[str, Any] = {}
    for name in _COLUMNS:
        blocks = [block for batch in batches if (block := batch.last(name))]
        if len(blocks) == len(batches):
            arrays = ((next(block.arrays(read)), block.mask) for block in blocks)
            columns[name] = np.concatenate([a if mask is None else a[mask] for a, mask in arrays])
    library = Library(
        task=manifest["task"],
        models=tuple(manifest["models"]),
        classes=tuple(manifest["classes"]),
        predictions=np.empty((0, len(columns["labels"]))),
        values=manifest["values"],
        costs=manifest["costs"],
        requires={name: tuple(inputs) for name, inputs in manifest["requires"].items()},
        withheld=frozenset(manifest["withheld"]),
        benched=frozenset(manifest.get("benched", ())),
        quantiles=tuple(manifest.get("quantiles", ())),
        group_names=tuple(manifest.get("group_names", ())),
        **columns,
    )
    if not manifest.get("recodes"):
        return library
    # A dataset without keys has its groups and times only as codes.
    for name in columns.keys() & {"groups", "times"}:
        columns[name] = np.unique(columns[name], return_inverse=True)[1].astype(np.int64)
    keys = common_keys([read_keys(batch, read) for batch in batches])
    return with_row_facts(replace(library, **columns), keys, options, Report())
