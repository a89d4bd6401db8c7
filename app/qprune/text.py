"""Users' text where it could do harm: in a database, a terminal or a spreadsheet's cell."""

import re

from qprune.errors import InputError

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def is_storable(text: str) -> bool:
    """Whether a database and UTF-8 can both hold the text."""
    return not _UNSTORABLE.search(text)


def printable(text: str) -> str:
    """The text with whatever cannot be stored replaced, for file names in messages."""
    return _UNSTORABLE.sub("\ufffd", text)


def visible(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def check_text(place: str, value: object) -> None:
    """Refuse a NUL or a lone surrogate in any string of `value`, keys included.

    Postgres cannot store them, and both databases must accept the same.
    """
    if isinstance(value, str):
        if found := _UNSTORABLE.search(value):
            raise InputError(
                f"{place}: character {found.start() + 1} is {found.group()!r}, which is not text. "
                "Remove it."
            )
    elif isinstance(value, dict):
        for key, item in value.items():
            check_text(f"{place}, key {key!r}", key)
            check_text(f"{place}.{key}", item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            if not isinstance(item, int | float):
                check_text(f"{place}[{index}]", item)


def inert(value: str | float) -> str | float:
    """The value, behind an apostrophe if a spreadsheet would run it as a formula."""
    # A class named "-1" starts like a formula, but is a number and must come back as it was.
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
