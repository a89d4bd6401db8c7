"""When two spellings are one name, and which names can be kept."""

import re
import unicodedata
from decimal import Decimal

import numpy as np

_NUMBER = re.compile(r"[+-]?(\d{1,40}([.,]\d{0,40})?|\.\d{1,40})(e[+-]?\d{1,3})?", re.ASCII)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TRUTH = {"true": "1", "false": "0"}


def is_storable(text: str) -> bool:
    """Whether a database and UTF-8 can both hold the text."""
    return not _UNSTORABLE.search(text)


def printable(text: str) -> str:
    """The text with whatever cannot be stored replaced, for file names in messages."""
    return _UNSTORABLE.sub("\ufffd", text)


def spell(value: object) -> str:
    """A cell as text. A missing one is empty."""
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        return (
            str(int(value))
            if float(value).is_integer() and abs(float(value)) < 1e18
            else str(value)
        )
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()


def fold(name: str) -> str:
    """A name without its case, its outer spaces and the way its accents are composed."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def word(name: str) -> str:
    """A header as the lists of usual headers have it: 'Y True' is 'y_true'."""
    return re.sub(r"[\s_-]+", "_", fold(name))


def number(name: str) -> Decimal | None:
    """The number that a name spells, exactly, if it spells one."""
    text = name.strip().lower().replace("\u2212", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def class_key(name: str) -> Decimal | str:
    """What the spellings of one class share: `1`, `+1`, `1.0` and `TRUE` have one key."""
    folded = fold(name)
    value = number(_TRUTH.get(folded, folded))
    return folded if value is None else value
