"""A column of numbers or dates, as times."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.errors import InputError
from qprune.formats.tables.table import Column

_FORMS = [
    date + time
    for date in ("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
    for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
]
_CLOCK = re.compile(r"\d[T ]\d\d:\d\d[\d:.]* ?(Z|UTC|[-+]\d\d(?::?\d\d)?)?$")


def check_zones(columns: Iterable[Column]) -> None:
    """Refuse times with a zone beside times without one, which could be any hours apart."""
    seen: dict[bool, str] = {}
    for column in (column for column in columns if column.is_text):
        for name in column.spellings[0]:
            if (clock := _CLOCK.search(name)) and bool(clock[1]) not in seen:
                seen[bool(clock[1])] = f"{name!r} in {column.place()}"
    if len(seen) == 2:
        raise InputError(
            f"{seen[True]} has a time zone, but {seen[False]} has none, so the times cannot be "
            "compared. Give every time its zone, or write them all in one zone without it."
        )


def read_times(column: Column) -> Ints:
    """Ranks from 0, equal for equal times."""
    return _ranks(read_moments(column)) if column.is_text else column.distinct[1]


def read_moments(column: Column) -> Floats:
    """The numbers, or the dates in seconds."""
    names, codes = column.distinct
    if column.numbers is not None:
        return column.finite()
    check_zones([column])
    if iso := _timestamps(names, None):
        return np.array(iso)[codes]
    if not (readings := [moments for form in _FORMS if (moments := _timestamps(names, form))]):
        code = next(i for i, name in enumerate(names) if not _timestamps([name], None))
        raise InputError(
            f"{column.place(int(np.argmax(codes == code)))}: {names[code][:60]!r} is not a time, "
            "or the column mixes date formats. Write numbers, or dates with the year first, as in "
            "2024-01-31 14:30."
        )
    # Only the order matters, so 01/02/2024 needs no settling unless it changes the order.
    ranks = [_ranks(moments) for moments in readings]
    if any((other != ranks[0]).any() for other in ranks):
        raise InputError(
            f"{column.place()}: in dates such as {names[0]!r}, the day or the month could come "
            "first. Write the year first, as in 2024-01-31."
        )
    return np.array(readings[0])[codes]


def _timestamps(texts: list[str], form: str | None) -> list[float] | None:
    """The times, if all have this form. With no form, they are ISO 8601."""
    try:
        moments = (_parse_time(text, form) for text in texts)
        return [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]
    except (ValueError, OverflowError):
        return None


def _parse_time(text: str, form: str | None) -> datetime:
    if form:
        return datetime.strptime(re.sub(r"[-./, ]+", " ", text), form)
    text = text.replace("/", "-").removesuffix(" UTC")
    return datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)


def _ranks(values: list[float] | Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1].astype(np.int64)
