"""The error for input that its sender can correct."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_LISTED = 12


class InputError(ValueError):
    """Bad data or a bad spec. The message names the place and the fix."""

    @classmethod
    def of(cls, error: "ValidationError", *within: str) -> "InputError":
        """The first fault that pydantic found."""
        fault = error.errors()[0]
        place = ".".join(map(str, (*within, *fault["loc"])))
        return cls(f"`{place}` is {reprlib.repr(fault['input'])}. {fault['msg']}.")


def listing(names: Iterable[str]) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - _LISTED:,} more" if len(quoted) > _LISTED else ""
    return ", ".join(quoted[:_LISTED]) + rest


def unknown(place: str, kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones."""
    names = list(valid)
    close = get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    choice = f"Use one of {listing(names)}." if names else "Leave it out."
    return InputError(f"{place}: there is no {kind} {name!r}.{hint} {choice}")
