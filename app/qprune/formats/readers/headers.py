"""Find a table's header, of one row or several, and the name that it gives each column."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError
from qprune.formats.readers.array_axes import sums_to_one
from qprune.formats.report import Report
from qprune.formats.tables.forecasters import find_forecaster
from qprune.formats.tables.numerals import has_decimals, is_fraction, is_missing, is_numeric
from qprune.formats.tables.vocabulary import is_id_header, is_label_header, names_no_model

SAMPLE_ROWS = 200
"""How many rows that are not blank it takes to tell a header."""
_MOST_LEVELS = 4
_JUDGED_ROWS = 50
_SET = "Set `header_row` to change that."
_FILLER = re.compile(r"Unnamed: \d+_level_\d+")
_GROUPS_OF_NO_MODEL = {"meta", "metadata", "info", "data", "index", "truth", "true", "labels"}


@dataclass(frozen=True)
class Header:
    """A table's column names. All are empty if it has no header."""

    names: list[str]
    rows: int
    """How many of the rows that are not blank stand above the first row of values."""


def find_header(
    source: str, rows: list[list[str]], gaps: set[int], report: Report, partly_read: tuple[str, ...]
) -> Header:
    """The header among rows that are not blank. Blank ones stood above the positions `gaps`.

    The values of the models that are `partly_read` may be any words, and still start no header.
    """
    if not rows:
        raise InputError(f"{source} is empty. Save it again, with a header and its rows.")
    width = usual_width(rows)
    used = _used_columns(rows, width)
    if width == 1 or (len(used) == 1 and all(sum(map(bool, row)) == 1 for row in rows)):
        top, end, name = _of_list([max(row) for row in rows], gaps)
        names = [name if i == used[0] else "" for i in range(width)]
    elif partly_read and len(rows[0]) == width and _is_whole_header(rows[0], partly_read):
        top, end, names = 0, 1, [rows[0][0].removeprefix("# "), *rows[0][1:]]
    else:
        top, end, names = _of_table(source, rows, width, used)
    if top:
        report.note(f"The lines above the header of {source} were skipped as a title. {_SET}")
    if top == end:
        report.note(f"{source} has no header, so its first line was read as a row. {_SET}")
    elif end - top > 1:
        report.note(
            f"The header of {source} has {end - top} rows, which were joined with '_'. {_SET}"
        )
    elif width == 1 and not names[0]:
        report.note(
            f"The 0 that begins {source} was read as a header, as pandas writes one. {_SET}"
        )
    if end == len(rows):
        raise InputError(f"{source} has a header and no rows. Save it again with its rows.")
    return Header(names, end)


def stated_header(
    source: str,
    number: int,
    title: list[list[str]],
    rows: list[list[str]],
    gaps: set[int],
    report: Report,
) -> Header:
    """As `find_header`, where `header_row` is `number`. `rows` begin there, under `title`."""

    def wrong(cause: str) -> InputError:
        return InputError(
            f"{source}: the option `header_row` is {number}, but {cause}. Correct the option, or "
            "leave it out if the files differ."
        )

    if len(rows) <= bool(number):
        raise wrong("no rows follow")
    width = usual_width(rows)
    used = _used_columns(rows, width)
    row_names = len(rows[0]) == width - 1 == used[-1] and _lacks_row_names(rows, 0)
    cells = ["", *rows[0]] if number and row_names else rows[0]
    cells = cells + [""] * (width - len(cells))
    body = [row for row in rows[1:] if len(row) == width]
    columns = [(cells[i], [row[i] for row in body]) for i in used]
    if not number:
        if heading := next((cell for cell, below in columns if _is_heading(cell, below)), None):
            raise wrong(f"{heading[:60]!r} on its first line is a header")
        one_model = len(used) == 1 or _are_probabilities(rows, used)
        names = {} if one_model else {i: f"column_{n}" for n, i in enumerate(used)}
        return Header([names.get(i, "") for i in range(width)], 0)
    if 0 in gaps:
        raise wrong("that line is blank")
    like_values = [is_fraction(cell) or cell in below for cell, below in columns]
    if any(like_values) and not any(_is_heading(*column) for column in columns):
        if any(sum(map(bool, row)) >= max(1, len(used) - 1) for row in title):
            raise wrong("that line holds values, and the table begins above it")
        if all(like_values):
            report.warn(
                "misread",
                f"Line {number} of {source} looks like a row of values, but was read as the "
                "header, as `header_row` says.",
            )
    full = _names_columns(cells, rows[1:2], used) and not any(cells[width:])
    # Only a row that cannot name the columns by itself is the first of several.
    if (not full or _repeats(cells)) and (levels := _read_levels(cells, rows[1:], full=full)):
        return Header(_join_levels(levels, rows[len(levels) :]), len(levels))
    if not full:
        raise wrong("that line does not name each column")
    return Header([cells[0].removeprefix("# "), *cells[1:width]], 1)


def _is_whole_header(cells: list[str], models: tuple[str, ...]) -> bool:
    """Whether a row names each column by itself, with an id or one of these models among them."""
    starts = tuple(map(normalise_name, models))
    known = any(normalise_name(c).startswith(starts) or is_id_header(c) for c in cells if c)
    return known and all(cells[1:]) and not _repeats(cells)


def _is_heading(cell: str, below: list[str]) -> bool:
    """Whether a cell cannot be one of the values under it."""
    if is_numeric(cell) or is_missing(cell) or cell in below:
        return False
    numbers = bool(below) and all(map(is_numeric, below))
    return numbers or is_label_header(cell) or names_no_model(cell)


def _used_columns(rows: list[list[str]], width: int) -> list[int]:
    body = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    return [i for i in range(width) if any(row[i] for row in body)] or [0]


def usual_width(rows: list[list[str]]) -> int:
    """The number of fields that most rows have. A title's single field counts half."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * (1 + (width > 1)), width), default=0)


def _of_list(cells: list[str], gaps: set[int]) -> tuple[int, int, str]:
    """Where the header of a single column begins and ends, and its name."""
    if cells[0] == "0" and len(cells) > 2 and all(map(has_decimals, cells[1:])):
        # Only a writer that spells every value with decimals would have spelled this one so.
        return 0, 1, ""
    counts = Counter(map(normalise_name, cells))
    first = next(
        (i for i, c in enumerate(cells) if is_numeric(c) or counts[normalise_name(c)] > 1), 1
    )
    # Among words, only the first line can be told from a rare class, unless a gap follows.
    if 1 < first < len(cells) and not is_numeric(cells[first]):
        first = 1 + max(i for i in range(first) if not i or i in gaps)
    return (first - 1, first, cells[first - 1].removeprefix("# ")) if first else (0, 0, "")


def _of_table(
    source: str, rows: list[list[str]], width: int, used: list[int]
) -> tuple[int, int, list[str]]:
    """Where the header of several columns begins and ends, and their names."""
    for at, row in enumerate(rows):
        cells = row
        if len(row) == width - 1 and used[-1] == width - 1 and _lacks_row_names(rows, at):
            cells = ["", *row]
        cells = (cells + [""] * width)[: max(width, len(cells) if any(cells[width:]) else 0)]
        if (row[0].startswith("# ") and len(row) != width) or _precedes_header(rows, at, used):
            continue
        full = _names_columns(cells, rows[at + 1 : at + 2], used)
        if full and len(cells) > width:
            raise InputError(
                f"{source} has {len(cells)} headers, but most rows have {width} fields. "
                "Give every row one field for each header."
            )
        if full and find_forecaster(cells) and not _repeats(cells):
            return at, at + 1, cells  # Levels such as 0.1 would pass for values.
        if full and _is_values(cells, used):
            if _are_probabilities(rows[at:], used):
                return at, at, [""] * width
            break
        if levels := _read_levels(cells, rows[at + 1 :], full=full):
            return at, at + len(levels), _join_levels(levels, rows[at + len(levels) :])
        if full:
            return at, at + 1, [cells[0].removeprefix("# "), *cells[1:]]
    raise InputError(
        f"{source} has no header that names every column. Add one as its first line, or set the "
        "option `header_row` to its line, or to 0 if there is none."
    )


def _lacks_row_names(rows: list[list[str]], at: int) -> bool:
    """Whether a short row is a header from R's write.table, which gives row names no cell."""
    below = rows[at + 1 :]
    if not all(rows[at]) or not below:
        return False
    if len(rows[at]) > 1:
        return len(below[0]) > len(rows[at])
    # A single word may as well be a title, unless a counter follows it at once.
    return all(row[0] == str(i) for i, row in enumerate(below, 1))


def _names_columns(cells: list[str], below: list[list[str]], used: list[int]) -> bool:
    """Whether a row is full enough to be a header."""
    named = sum(bool(cells[i]) for i in used)
    if named and (all(cells[i] for i in used[1:]) or named > max(2, len(used) / 2)):
        return True
    # pandas leaves a cell empty for each of two index levels that have no names.
    if named and all(cells[2:]) and any(all(r[:2]) and any(map(is_fraction, r)) for r in below):
        return True
    # Weka names only the first column of a distribution, however many classes it has.
    unnamed = [i for i in used if not cells[i]]
    return (
        named > 2
        and all(cells[: unnamed[0]])
        and not any(cells[unnamed[0] :])
        and any(
            len(row) == len(cells) and all(is_numeric(row[i].lstrip("*")) for i in unnamed)
            for row in below
        )
    )


def _is_values(cells: list[str], used: list[int]) -> bool:
    """Whether a row holds predictions. Whole numbers may name classes, as in `,0,1`."""
    decimals = [cell for cell in cells if has_decimals(cell)]
    # Columns named 0.0 and 1.0 are classes that were floats.
    spelled_out = any(not re.search(r"[.,]0+$", cell) for cell in decimals)
    return (spelled_out or len(set(decimals)) < len(decimals)) and (
        len(decimals) >= sum(bool(cells[i]) for i in used) - 2
    )


def _are_probabilities(rows: list[list[str]], used: list[int]) -> bool:
    """Whether the rows are one model's probabilities, as `numpy.savetxt` writes them."""
    try:
        values = [[float(row[i].replace(",", ".")) for i in used] for row in rows]
    except (ValueError, IndexError):
        return False
    return sums_to_one(np.array(values), 1)


def _precedes_header(rows: list[list[str]], at: int, used: list[int]) -> bool:
    """Whether a row is a title that fills the table's width: words follow it, then numbers."""
    if at + 2 >= len(rows) or len(set(rows[at])) < len(used) or len(used) > 3:
        return False
    following = [cell for cell in rows[at + 1] if cell]
    words = not any(is_numeric(cell) or is_missing(cell) for cell in following)
    distinct = len(set(following)) == len(following) >= len(used)
    return words and distinct and any(map(is_fraction, rows[at + 2]))


def _read_levels(top: list[str], below: list[list[str]], *, full: bool) -> list[list[str]]:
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


def _join_levels(levels: list[list[str]], body: list[list[str]]) -> list[str]:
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
