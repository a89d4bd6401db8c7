"""Find a table's header, of one row or several, and the name that it gives each column."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TypeAlias

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError
from qprune.formats.readers.array_axes import sums_to_one
from qprune.formats.readers.input_file import InputFile
from qprune.formats.tables.forecasters import find_forecaster
from qprune.formats.tables.numerals import has_decimals, is_fraction, is_missing, is_numeric
from qprune.formats.tables.vocabulary import is_id_header, is_label_header, names_no_model

Rows: TypeAlias = list[list[str]]
Header: TypeAlias = tuple[list[str], int]
"""The columns' names, which are empty if there is no header, and how many rows it takes up."""

SAMPLE_ROWS = 200
"""How many rows that are not blank it takes to tell a header."""
_MOST_LEVELS, _JUDGED_ROWS = 4, 50
_FILLER = re.compile(r"Unnamed: \d+_level_\d+")
_GROUPS_OF_NO_MODEL = {"meta", "metadata", "info", "data", "index", "truth", "true", "labels"}


def find_header(file: InputFile, title: Rows, rows: Iterable[list[str]]) -> Header:
    """The header, counting the rows above it. `title` is what the option `header_row` cut off."""
    filled = dict(islice(((i, row) for i, row in enumerate(rows) if any(row)), SAMPLE_ROWS))
    start, is_stated = _TableStart(file, filled), file.options.header_row is not None
    names, count = start.stated_header(title) if is_stated else start.guess_header()
    return [names[0].removeprefix("# "), *names[1:]], start.positions[count - 1] + 1 if count else 0


def usual_width(rows: Rows) -> int:
    """The number of fields that most rows have. A title's single field counts half."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * (1 + (width > 1)), width), default=0)


class _TableStart:
    """A table's first rows that are not blank, and the columns that hold values."""

    def __init__(self, file: InputFile, rows: dict[int, list[str]]) -> None:
        self.file, self.positions, self.rows = file, list(rows), list(rows.values())
        self.width = usual_width(self.rows)
        body = [row for row in self.rows[len(rows) // 2 :] if len(row) == self.width]
        self.used = [i for i in range(self.width) if any(row[i] for row in body)] or [0]

    def guess_header(self) -> Header:
        rows, source = self.rows, self.file.name
        if not rows:
            raise InputError(f"{source} is empty. Save it again, with a header and its rows.")
        if self.width == 1 or (len(self.used) == 1 and all(sum(map(bool, r)) == 1 for r in rows)):
            top, count, name = self._of_list()
            names = [name if i == self.used[0] else "" for i in range(self.width)]
        else:
            top, (names, count) = self._of_table()
        if top:
            self._note(f"The lines above the header of {source} were skipped as a title.")
        if not count:
            self._note(f"{source} has no header, so its first line was read as a row.")
        elif count > 1:
            self._note(f"The header of {source} has {count} rows, which were joined with '_'.")
        elif names == [""]:
            self._note(f"The 0 that begins {source} was read as a header, as pandas writes one.")
        if top + count == len(rows):
            raise InputError(f"{source} has a header and no rows. Save it again with its rows.")
        return names, top + count

    def stated_header(self, title: Rows) -> Header:
        """The header on the first row, or none if `header_row` is 0."""
        rows, used, number = self.rows, self.used, self.file.options.header_row

        def wrong(cause: str) -> InputError:
            return InputError(
                f"{self.file.name}: the option `header_row` is {number}, but {cause}. Correct the "
                "option, or leave it out if the files differ."
            )

        if len(rows) <= bool(number):
            raise wrong("no rows follow")
        cells, body = self._padded(0), [row for row in rows[1:] if len(row) == self.width]
        columns = [(cells[i], [row[i] for row in body]) for i in used]
        heading = next((cell for cell, below in columns if _is_heading(cell, below)), None)
        if not number:
            if heading:
                raise wrong(f"{heading[:60]!r} on its first line is a header")
            one_model = len(used) == 1 or self._are_probabilities(rows)
            names = {} if one_model else {i: f"column_{n}" for n, i in enumerate(used)}
            return [names.get(i, "") for i in range(self.width)], 0
        if self.positions[0]:
            raise wrong("that line is blank")
        like_values = [is_fraction(cell) or cell in below for cell, below in columns]
        if any(like_values) and heading is None:
            if any(sum(map(bool, row)) >= max(1, len(used) - 1) for row in title):
                raise wrong("that line holds values, and the table begins above it")
            if all(like_values):
                self.file.report.warn(
                    "misread",
                    f"Line {number} of {self.file.name} looks like a row of values, but was read "
                    "as the header, as `header_row` says.",
                )
        full = self._names_columns(cells, rows[1]) and len(cells) == self.width
        # Only a row that cannot name the columns by itself is the first of several.
        if (not full or _repeats(cells)) and (header := _read_levels(cells, rows[1:], full=full)):
            return header
        if not full:
            raise wrong("that line does not name each column")
        return cells, 1

    def _note(self, guess: str) -> None:
        self.file.report.note(f"{guess} Set `header_row` to change that.")

    def _of_list(self) -> tuple[int, int, str]:
        """Where the header of a single column begins, how many rows it has, and its name."""
        cells, at = [max(row) for row in self.rows], self.positions
        if cells[0] == "0" and len(cells) > 2 and all(map(has_decimals, cells[1:])):
            # Only a writer that spells every value with decimals would have spelled this one so.
            return 0, 1, ""
        counts = Counter(map(normalise_name, cells))
        values = (i for i, c in enumerate(cells) if is_numeric(c) or counts[normalise_name(c)] > 1)
        first = next(values, 1)
        # Among words, only the first line can be told from a rare class, unless a gap follows.
        if 1 < first < len(cells) and not is_numeric(cells[first]):
            first = 1 + max(i for i in range(first) if not i or at[i] > at[i - 1] + 1)
        return (first - 1, 1, cells[first - 1]) if first else (0, 0, "")

    def _of_table(self) -> tuple[int, Header]:
        """Where the header of several columns begins, and the header."""
        rows, width = self.rows, self.width
        # The values of models that are partly read may be any words, and still start no header.
        if len(rows[0]) == width and _names_members(rows[0], self.file.caps.partly_read):
            return 0, (rows[0], 1)
        for at, row in enumerate(rows):
            if (row[0].startswith("# ") and len(row) != width) or self._is_wide_title(at):
                continue
            cells, below = self._padded(at), rows[at + 1 :]
            full = self._names_columns(cells, below[0] if below else [""])
            if full and len(cells) > width:
                raise InputError(
                    f"{self.file.name} has {len(cells)} headers, but most rows have {width} "
                    "fields. Give every row one field for each header."
                )
            if full and find_forecaster(cells) and not _repeats(cells):
                return at, (cells, 1)  # Levels such as 0.1 would pass for values.
            if full and self._is_values(cells):
                if self._are_probabilities(rows[at:]):
                    return at, ([""] * width, 0)
                break
            if (header := _read_levels(cells, below, full=full)) or full:
                return at, header or (cells, 1)
        raise InputError(
            f"{self.file.name} has no header that names every column. Add one as its first line, "
            "or set the option `header_row` to its line, or to 0 if there is none."
        )

    def _padded(self, at: int) -> list[str]:
        """A row with a cell for each column. R's write.table gives the row names no header."""
        row, below, width = self.rows[at], self.rows[at + 1 :], self.width
        if len(row) == width - 1 == self.used[-1] and all(row) and below:
            # A single word may as well be a title, unless a counter follows it at once.
            counted = all(own[0] == str(i) for i, own in enumerate(below, 1))
            if len(below[0]) >= width if len(row) > 1 else counted:
                return ["", *row]
        return row if any(row[width:]) else (row + [""] * width)[:width]

    def _names_columns(self, cells: list[str], below: list[str]) -> bool:
        """Whether a row is full enough to be a header."""
        unnamed = [i for i in self.used if not cells[i]]
        named = len(self.used) - len(unnamed)
        if named and (unnamed in ([], self.used[:1]) or named > max(2, len(unnamed))):
            return True
        # pandas leaves a cell empty for each of two index levels that have no names.
        if named and all(cells[2:]) and all(below[:2]) and any(map(is_fraction, below)):
            return True
        # Weka names only the first column of a distribution, however many classes it has.
        return (
            named > 2
            and all(cells[: unnamed[0]])
            and not any(cells[unnamed[0] :])
            and len(below) == len(cells)
            and all(is_numeric(below[i].lstrip("*")) for i in unnamed)
        )

    def _is_values(self, cells: list[str]) -> bool:
        """Whether a row holds predictions. Whole numbers may name classes, as in `,0,1`."""
        decimals = [cell for cell in cells if has_decimals(cell)]
        # Columns named 0.0 and 1.0 are classes that were floats.
        spelled_out = any(not re.search(r"[.,]0+$", cell) for cell in decimals)
        mostly = len(decimals) >= sum(bool(cells[i]) for i in self.used) - 2
        return mostly and (spelled_out or _repeats(decimals))

    def _are_probabilities(self, rows: Rows) -> bool:
        """Whether the rows are one model's probabilities, as `numpy.savetxt` writes them."""
        try:
            values = [[float(row[i].replace(",", ".")) for i in self.used] for row in rows]
        except (ValueError, IndexError):
            return False
        return sums_to_one(np.array(values), 1)

    def _is_wide_title(self, at: int) -> bool:
        """Whether a row is a title that fills the table's width: words follow it, then numbers."""
        rows, columns = self.rows, len(self.used)
        if at + 2 >= len(rows) or len(set(rows[at])) < columns or columns > 3:
            return False
        following = [cell for cell in rows[at + 1] if cell]
        words = not any(is_numeric(cell) or is_missing(cell) for cell in following)
        distinct = len(set(following)) == len(following) >= columns
        return words and distinct and any(map(is_fraction, rows[at + 2]))


def _names_members(cells: list[str], models: tuple[str, ...]) -> bool:
    """Whether a row names each column by itself, with an id or one of these models among them."""
    starts = tuple(map(normalise_name, models))
    known = (normalise_name(c).startswith(starts) or is_id_header(c) for c in cells if c)
    return bool(models) and any(known) and all(cells[1:]) and not _repeats(cells)


def _is_heading(cell: str, below: list[str]) -> bool:
    """Whether a cell cannot be one of the values under it."""
    if is_numeric(cell) or is_missing(cell) or cell in below:
        return False
    numbers = bool(below) and all(map(is_numeric, below))
    return numbers or is_label_header(cell) or names_no_model(cell)


def _read_levels(top: list[str], below: Rows, *, full: bool) -> Header | None:
    """The header that begins with `top`, if it has several rows: `rf` above `cat` is `rf_cat`.

    `full` says that `top` could be a header on its own. If not, it may have merged cells.
    """
    rows = [(row + [""] * len(top))[: len(top)] for row in below]
    if not rows or not (full or (sum(map(bool, top)) > 1 and _repeats(rows[0]))):
        return None
    levels = [top]
    while len(levels) < _MOST_LEVELS and len(rows) > 1 and _is_level(levels, rows):
        levels.append(rows.pop(0))
    if len(levels) == 1 or _repeats(names := _joined(levels)):
        return None
    index = rows.pop(0) if _names_index(rows[0]) else []
    for i, (group, leaf) in enumerate(zip(top, levels[-1], strict=True)):
        if group.lower() in _GROUPS_OF_NO_MODEL and leaf and not _FILLER.fullmatch(leaf):
            names[i] = leaf
    # Above the index stand the names of the levels, such as `model` and `class`.
    above, first = [level[0] for level in levels], [row[0] for row in rows]
    is_index = not any(map(is_fraction, first)) and not _repeats(first)
    if is_index and all(above) and top.count(top[0]) == 1 and not _FILLER.fullmatch(above[-1]):
        names[0] = ""
    for i, name in enumerate(index):
        names[i] = name or names[i]
    return names, len(levels) + bool(index)


def _is_level(levels: Rows, rows: Rows) -> bool:
    """Whether the first of `rows` continues the header, to judge by the values under it."""
    row, body = rows[0], rows[min(_MOST_LEVELS, (len(rows) + 1) // 2) :][:_JUDGED_ROWS]
    if _names_index(row) or any(map(is_fraction, row)):
        return False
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
    come_first = all(row[: len(names)])
    return 0 < len(names) <= len(row) / 2 and come_first and not any(map(is_numeric, names))


def _joined(levels: Rows) -> list[str]:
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
