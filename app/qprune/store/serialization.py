"""A library as batches of rows, each a list of blocks that never change.

A block holds one column, or some models' predictions, for the rows of one batch. Leaving out
rows or models only narrows which of a block's are kept.
"""

import base64
import math
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from qprune.engine.arrays import Array, Bools, OneHot, as_codes, by_model, row_blocks, stored
from qprune.engine.batches.profiles import Profile
from qprune.engine.findings import Finding
from qprune.engine.library import Library, Values
from qprune.engine.tasks import TaskName
from qprune.formats.assembly.row_facts import with_row_facts
from qprune.formats.options import Options, Scale
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys, common_keys, unpack_keys

Read: TypeAlias = Callable[[str, int, int], bytes]
"""Some bytes of a blob, by its id, their offset and their size."""
Parts: TypeAlias = Iterable[tuple[int, memoryview]]
"""Runs of bytes with their offsets, in any order."""

_COLUMNS = ("labels", "weights", "groups", "times", "known_at")
_BYTES_A_READ = 4 * 2**20


class Manifest(BaseModel):
    """All of a library but its arrays, and then three facts about its batches."""

    task: TaskName
    models: tuple[str, ...]
    classes: tuple[str, ...]
    values: Values | None
    costs: dict[str, float]
    requires: dict[str, tuple[str, ...]]
    withheld: frozenset[str]
    benched: frozenset[str] = frozenset()
    quantiles: tuple[float, ...] = ()
    group_names: tuple[str, ...] = ()
    recodes: bool = False
    """Codes of groups and times are relative to all the rows, so a growth outdates stored ones."""
    fed: bool = False
    """Whether rows were ever added."""
    revised: dict[str, str] = {}
    """See `blobs`."""

    @classmethod
    def of(cls, library: Library, *, grown: bool = False, fed: bool = False) -> Self:
        recodes = grown and (library.groups is not None or library.times is not None)
        facts = {"group_names": () if grown else library.group_names, "recodes": recodes}
        return cls.model_validate(vars(library) | facts | {"fed": fed})


class Block(BaseModel):
    """An array, and where it is stored."""

    column: str
    """One of `_COLUMNS`, `predictions`, or `keys`: bytes that `formats.row_keys` packed."""
    models: list[str] = []
    """A model that was retired or replaced has an empty name."""
    dtype: str
    shape: tuple[int, ...]
    """Of the column, or of each model's predictions. Unsigned predictions are hard labels."""
    blob_id: str = ""
    offset: int = 0
    kept: str = ""
    """A compressed mask of the rows that the batch still has. Empty if it has them all."""
    unwritten: Any = Field(None, exclude=True)
    """Each model's array, or the column's, until it is stored."""

    @classmethod
    def of(cls, column: str, array: Array, models: Sequence[str] = ()) -> Self:
        arrays = array if models else array[None]
        shape, dtype = arrays.shape[1:], array.dtype.str
        return cls(column=column, models=list(models), dtype=dtype, shape=shape, unwritten=arrays)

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
        """The rows that are kept, for each model or for the column. Packed keys come whole."""
        mask = None if self.column == "keys" else self.mask
        size, count = math.prod(self.shape) * np.dtype(self.dtype).itemsize, len(self.models) or 1
        step = max(1, _BYTES_A_READ // size)
        for first in range(0, count, step):
            if self.unwritten is None:
                data = read(
                    self.blob_id, self.offset + first * size, min(step, count - first) * size
                )
                some = np.frombuffer(data, self.dtype).reshape(-1, *self.shape)
            else:
                some = self.unwritten[first : first + step]
            yield from some if mask is None else some[:, mask]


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

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def with_blocks(self, added: list[Block], staying: Collection[str]) -> Self:
        """With these blocks in place of their columns, and of all models but the `staying`."""
        replaced, blocks = {block.column for block in added if not block.models}, []
        for block in self.blocks:
            names = [model if model in staying else "" for model in block.models]
            if any(names) or not (names or block.column in replaced):
                blocks.append(block.model_copy(update={"models": names}))
        return self.but(blocks=blocks + added, profile=None)

    def block(self, column: str) -> Block | None:
        return next((block for block in self.blocks if block.column == column), None)


class Matrix:
    """Some models' predictions on some batches, as one array that can be memory-mapped."""

    def __init__(self, models: Sequence[str], batches: Sequence[Contents]) -> None:
        self._positions, self._batches = {model: m for m, model in enumerate(models)}, batches
        # By batch, the models that no block covers.
        self._gaps = [set(models).difference(*(b.models for b in own.blocks)) for own in batches]
        # Codes if every block holds hard labels, and else floats as precise as any block's.
        blocks = [block for batch in batches for block in batch.blocks if block.models]
        floats = [block for block in blocks if np.dtype(block.dtype).kind == "f"]
        self.dtype = np.result_type(*{np.dtype(block.dtype) for block in floats or blocks})
        if not floats and any(self._gaps):
            self.dtype = np.promote_types(self.dtype, np.uint16)  # Its greatest number is no class.
        rows = sum(batch.rows for batch in batches)
        self.shape = (len(models), rows, *(floats or blocks)[0].shape[1:])
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def parts(self, read: Read) -> Parts:
        """Its bytes, with little in memory at a time."""
        row_bytes, start = math.prod(self.shape[2:]) * self.dtype.itemsize, 0
        for batch, gaps in zip(self._batches, self._gaps, strict=True):
            for model, own in self._predictions(batch, gaps, read):
                offset = (self._positions[model] * self.shape[1] + start) * row_bytes
                if own.ndim < len(self.shape) - 1:  # Hard labels, beside probabilities.
                    own = OneHot(own, self.shape[2])
                for rows in row_blocks(own.shape):
                    part = np.ascontiguousarray(own[rows], self.dtype)
                    yield offset, part.data.cast("B")
                    offset += part.nbytes
            start += batch.rows

    def _predictions(
        self, batch: Contents, gaps: set[str], read: Read
    ) -> Iterator[tuple[str, Any]]:
        for block in batch.blocks:
            for model, own in zip(block.models, block.arrays(read), strict=False):
                if model in self._positions:
                    yield model, own
        gap = np.nan if self.dtype.kind == "f" else np.iinfo(self.dtype).max
        for model in gaps:
            yield model, np.full((batch.rows, *self.shape[2:]), gap, self.dtype)

    def into(self, library: Library, data: memoryview) -> Library:
        """The library, with predictions that are a view of `data` or codes made from it."""
        matrix, classes = np.frombuffer(data, self.dtype).reshape(self.shape), len(library.classes)
        if self.dtype.kind == "u":
            matrix = matrix.clip(None, classes) if any(self._gaps) else matrix
            return replace(library, predictions=OneHot(matrix, classes))
        codes = as_codes(by_model(matrix)) if library.values == "labels" else None
        return replace(library, predictions=codes or matrix)  # Blocks may hold labels one-hot.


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


def read_keys(batch: Contents, read: Read) -> Keys:
    """The ids, groups and times of a batch's rows, as they were sent."""
    if (block := batch.block("keys")) is None:
        return {}
    return unpack_keys(next(block.arrays(read)).data, block.mask)


def read_outline(
    manifest: Manifest, batches: Sequence[Contents], options: Options, read: Read
) -> Library:
    """The library without its predictions, which `Matrix.into` adds."""
    columns: dict[str, Any] = {}
    for name in _COLUMNS:
        blocks = [block for batch in batches if (block := batch.block(name))]
        if len(blocks) == len(batches):
            columns[name] = np.concatenate([next(block.arrays(read)) for block in blocks])
    described = manifest.model_dump(exclude={"recodes", "fed", "revised"})
    library = Library(**described, **columns, predictions=np.empty((0, len(columns["labels"]))))
    if not manifest.recodes:
        return library
    # A dataset without keys has its groups and times only as codes.
    for name in columns.keys() & {"groups", "times"}:
        columns[name] = np.unique(columns[name], return_inverse=True)[1].astype(np.int64)
    keys = common_keys([read_keys(batch, read) for batch in batches])
    return with_row_facts(replace(library, **columns), keys, options, Report())
