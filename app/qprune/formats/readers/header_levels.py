"""Headers of several rows, as pandas and spreadsheets write them, joined into one name a column."""

import re
from collections import Counter

from qprune.formats.tables.numerals import is_fraction, is_missing, is_numeric

_MOST_LEVELS = 4
_JUDGED_ROWS = 50
_FILLER = re.compile(r"Unnamed: \d+_level_\d+")
_GROUPS_OF_NO_MODEL = {"meta", "metadata", "info", "data", "index", "truth", "true", "labels"}


def read_levels(top: list[str], below: list[list[str]], *, full: bool) -> list[list[str]]:
    """The rows of a header that begins with `top`, or none if it has no second row.

    `full` says that `top` could be a header on its own. If not, it may have merged cells.
    """
    rows = [(row + [""] * len(top))[: len(top)] for row in below]
    if not rows or not (full or (sum(map(bool, top)) > 1 and _repeats(rows[0]))):
        return []
    levels = [top]
    while len(levels) < min(_MOST_LEVELS, len(rows)) and _is_level(levels, rows[len(levels) - 1 :]):
        levels.append(rows[len(levels) - 1])
    if len(levels) == 1 or _repeats(_joined(levels)):
        return []
    following = rows[len(levels) - 1]
    return [*levels, following] if _names_index(following) else levels


def flatten(levels: list[list[str]], body: list[list[str]]) -> list[str]:
    """A name for each column: `rf` above `cat` is `rf_cat`."""
    index = levels[-1] if _names_index(levels[-1]) else []
    levels = levels[:-1] if index else levels
    names = _joined(levels)
    for i, (top, leaf) in enumerate(zip(levels[0], levels[-1], strict=True)):
        if top.lower() in _GROUPS_OF_NO_MODEL and leaf and not _FILLER.fullmatch(leaf):
            names[i] = leaf
    # Above the index stand the names of the levels, such as `model` and `class`.
    first = [row[0] for row in body]
    if (
        all(level[0] for level in levels)
        and levels[0].count(levels[0][0]) == 1
        and not _FILLER.fullmatch(levels[-1][0])
        and not any(map(is_fraction, first))
        and not _repeats(first)
    ):
        names[0] = ""
    for i, name in enumerate(index):
        names[i] = name or names[i]
    return names


def _is_level(levels: list[list[str]], rows: list[list[str]]) -> bool:
    """Whether the first of `rows` continues the header, to judge by the values under it."""
    row, body = rows[0], rows[min(_MOST_LEVELS, (len(rows) + 1) // 2) :]
    if _names_index(row) or any(map(is_fraction, row)):
        return False
    body = body[:_JUDGED_ROWS]
    words = numbers = 0
    unlike_values = False
    for i, cell in enumerate(row):
        values = [other[i] for other in body if other[i]]
        if not values:
            continue
        if any(map(is_fraction, values)):
            numbers += is_numeric(cell)
            words += not is_numeric(cell) and (not is_missing(cell) or cell == "None")
        elif not cell or (not is_numeric(cell) and all(map(is_numeric, values))):
            unlike_values = True
        elif is_numeric(cell) or cell in values:
            # A class that a model never predicts has a column of zeros.
            if levels[0][i] and levels[0].count(levels[0][i]) == 1:
                return False
            numbers += 1
    if _repeats(_joined(levels)):
        return words + numbers > 0
    merged = not all(levels[-1][1:])
    return words > 1 or (numbers + words > 0 and unlike_values and (merged or len(levels) > 1))


def _names_index(row: list[str]) -> bool:
    """Whether this is pandas' row of index names, which is empty above the columns."""
    names = [cell for cell in row if cell]
    return (
        0 < len(names) <= len(row) / 2
        and all(row[: len(names)])
        and not any(map(is_numeric, names))
    )


def _joined(levels: list[list[str]]) -> list[str]:
    names = []
    previous = [""] * len(levels)
    for column in zip(*levels, strict=True):
        parts = ["" if _FILLER.fullmatch(cell) else cell for cell in column]
        # A merged cell has its text in its first column only.
        first = next((i for i, part in enumerate(parts) if part), 0)
        parts[:first] = previous[:first]
        names.append("_".join(part for part in parts if part))
        previous = parts if parts[-1] else [""] * len(levels)
    return names


def _repeats(cells: list[str]) -> bool:
    return any(count > 1 for cell, count in Counter(cells).items() if cell)
