"""Limits on an upload's size."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError


class TooLargeError(InputError):
    """An upload is past one of the `Caps`."""


@dataclass(frozen=True, kw_only=True)
class Caps:
    """The most that one request may hold. Only a server sets any, from its `Settings`."""

    bytes: int = sys.maxsize
    unpacked_bytes: int = sys.maxsize
    files: int = sys.maxsize
    nesting: int = sys.maxsize
    models: int = sys.maxsize
    rows: int = sys.maxsize
    classes: int = sys.maxsize
    cells: int = sys.maxsize
    name_length: int = sys.maxsize
    partly_read: tuple[str, ...] = ()
    """A cascade's members, whose cells may be anything on the rows that do not need them."""
    ignored: frozenset[str] = frozenset()
    """The columns that are never parsed, so that their cells may be anything."""
    limit_memory: Callable[[int], AbstractContextManager[object]] = nullcontext
    """Holds a library that cannot tell a file's unpacked size beforehand to so many bytes."""

    def ignoring(self, columns: Iterable[str]) -> Self:
        return replace(self, ignored=frozenset(map(normalise_name, columns)) - {""})

    def ignores(self, column: str) -> bool:
        return bool(self.ignored) and normalise_name(column) in self.ignored

    def check(self, cap: str, count: int, place: str) -> None:
        """Refuse a count that is past the cap of that name."""
        if count > (limit := getattr(self, cap)):
            setting = "UPLOAD_BYTES" if cap == "bytes" else cap.upper()
            raise TooLargeError(
                f"{place} is past the limit on {cap.replace('_', ' ')}: it has {count:,}, and the "
                f"limit is {limit:,}. Send less, or raise QPRUNE_MAX_{setting}."
            )


NO_CAPS = Caps()
"""No caps, for the caller's own data."""

USUAL_MOST_CLASSES = 2_000
"""No cap, but evidence: more different numbers than this are features or quantities, as a rule."""
