"""The check that a caller's text can be stored."""

import re

from qprune.errors import InputError

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def check_text(place: str, text: str | None) -> None:
    """Refuse what Postgres would, so that both databases accept the same."""
    if text and (found := _UNSTORABLE.search(text)):
        raise InputError(
            f"{place}: character {found.start() + 1} is {found.group()!r}, which is not text. "
            "Remove it."
        )
