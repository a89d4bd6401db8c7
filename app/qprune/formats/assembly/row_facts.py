"""Read the weight, group and time of each row."""

import re
from datetime import UTC, datetime

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.library import Library
from qprune.errors import InputError
from qprune.formats.tables.table import Column

_FORMS = [
    date + time
    for date in ("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
    for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
]


def read_weights(column: Column, library: Library) -> Floats:
    """Weights that leave something to score."""
    weights = np.array(column.finite(), np.float64)
    if weights.ndim > 1:
        raise InputError(f"{column.place()} has several values a row. Give one weight a row.")
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"{column.place(row)}: the weight {weights[row]:g} is negative. Use 0 or more."
        )
    if not weights.any():
        raise InputError(f"{column.place()}: every weight is 0. Give some rows a positive weight.")
    if library.classes and len(np.unique(library.labels[weights > 0])) < 2:
        raise InputError(
            f"{column.place()}: the rows with a positive weight are of a single class. "
            "Give weight to rows of two or more classes."
        )
    return weights


def read_groups(column: Column) -> Ints:
    """Codes from 0, which do not depend on the order of the rows."""
    names, codes = column.distinct
    return _ranks(names)[codes]


def read_times(column: Column) -> Ints:
    """Ranks from 0, equal for equal times."""
    names, codes = column.distinct
    if not column.is_text:
        return codes
    if column.numbers is not None:
        return _ranks(column.finite())
    if iso := _timestamps(names, None):
        return _ranks(iso)[codes]
    if not (readings := [moments for form in _FORMS if (moments := _timestamps(names, form))]):
        code = next(i for i, name in enumerate(names) if not _timestamps([name], None))
        raise InputError(
            f"{column.place(int(np.argmax(codes == code)))}: {names[code][:60]!r} is not a time, "
            "or the column mixes forms. Write numbers, or the year first, as in 2024-01-31 14:30."
        )
    # Only the order matters, so 01/02/2024 needs no settling unless it changes the order.
    ranks = [_ranks(moments) for moments in readings]
    if any((other != ranks[0]).any() for other in ranks):
        raise InputError(
            f"{column.place()}: in dates such as {names[0]!r}, the day or the month could come "
            "first. Write the year first, as in 2024-01-31."
        )
    return ranks[0][codes]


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


def _ranks(values: list[str] | list[float] | Floats) -> Ints:
    kind = object if isinstance(values[0], str) else None
    return np.unique(np.array(values, kind), return_inverse=True)[1].astype(np.int64)
