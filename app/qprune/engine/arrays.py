"""The array types that the engine passes around."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating]
Ints = NDArray[np.signedinteger]
Bools = NDArray[np.bool_]

Members = tuple[int, ...]
"""Positions of models in a library, in the order in which they joined an ensemble."""

_BLOCK_VALUES = 2**16
"""A block of float64 that stays in the processor's cache."""


class OneHot:
    """Hard labels as codes, which read like a float64 array of 0s and 1s with the classes last.

    Indexing and `np.asarray` expand what they are asked for. `take` and `by_model` keep the codes.
    The code `classes` is a gap, which reads as NaN.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, codes: Array, classes: int) -> None:
        self.codes: Array = codes.astype(np.min_scalar_type(classes), copy=False)
        self.classes = classes
        self.shape: tuple[int, ...] = (*codes.shape, classes)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.codes.max(initial=0) == self.classes)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, key: Any) -> Floats:
        chosen = np.broadcast_to(self.codes[..., None], self.shape)
        every = np.broadcast_to(np.arange(self.classes, dtype=self.codes.dtype), self.shape)
        expanded = np.asarray(chosen[key] == every[key], self.dtype, order="C")
        if self.has_gaps:
            expanded[chosen[key] == self.classes] = np.nan
        expanded.flags.writeable = False  # like a stored library's, for which kernels are compiled
        return expanded

    def __iter__(self) -> Iterator[Floats]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[...], dtype) if copy else np.asarray(self[...], dtype)

    def take(self, indices: Ints | Sequence[int], axis: int) -> "OneHot":
        return OneHot(self.codes.take(indices, axis), self.classes)


Predictions = Union[Floats, OneHot]
"""Of one model, or of several along a first axis."""


def by_model(predictions: Predictions) -> list[Predictions]:
    """Each model's predictions, neither copied nor expanded."""
    if isinstance(predictions, OneHot):
        return [OneHot(codes, predictions.classes) for codes in predictions.codes]
    return list(predictions)


def on_rows(model: Predictions, rows: slice | Ints) -> Predictions:
    """One model's predictions on some of the rows, not expanded."""
    return OneHot(model.codes[rows], model.classes) if isinstance(model, OneHot) else model[rows]


def gap_rows(model: Predictions) -> Bools:
    """[rows]: where one model has no prediction, or only a part of one."""
    if isinstance(model, OneHot):
        return np.asarray(model.codes == model.classes)
    if not np.isnan(model.min(initial=0)):
        return np.zeros(len(model), bool)
    return np.asarray(np.isnan(model).reshape(len(model), -1).any(1))


def with_gaps(present: Predictions, gaps: Bools) -> Predictions:
    """One model on every row, from its predictions on the rows that are not `gaps`."""
    if isinstance(present, OneHot):
        codes = np.full(len(gaps), present.classes, present.codes.dtype)
        codes[~gaps] = present.codes
        return OneHot(codes, present.classes)
    values = np.full((len(gaps), *present.shape[1:]), np.nan)
    values[~gaps] = present
    return values


def stored(predictions: Predictions) -> Array:
    """The array that is really held: the codes, or the floats."""
    return predictions.codes if isinstance(predictions, OneHot) else predictions


def as_codes(models: Sequence[Predictions]) -> OneHot | None:
    """These models together, if each gives all of every row to one of several classes."""
    codes = []
    for own in models:
        if isinstance(own, OneHot):
            codes.append(own.codes)
        elif own.ndim == 2 and np.count_nonzero(own) == len(own) and (own.max(1) == 1).all():
            codes.append(np.concatenate([own[rows].argmax(1) for rows in row_blocks(own.shape)]))
        else:
            return None
    return OneHot(np.stack(codes), models[0].shape[1])


def row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Small runs of rows that cover one model's predictions of this shape."""
    step = max(1, _BLOCK_VALUES // math.prod(shape[1:]))
    return [slice(start, start + step) for start in range(0, shape[0], step)]
