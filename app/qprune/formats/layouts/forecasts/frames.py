"""One table of a forecasting tool, and the keys that place its lines."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from qprune.engine.recipe.inputs import parse_decimal
from qprune.formats.layouts.cells import cells_where, join_cells, respelled
from qprune.formats.layouts.columns import find_column, replaced, without
from qprune.formats.layouts.interpret import is_model_header
from qprune.formats.layouts.joining import without_midnight
from qprune.formats.layouts.roles import is_index, stated_roles
from qprune.formats.options import Options
from qprune.formats.tables.forecasters import Forecaster
from qprune.formats.tables.table import Column, Role, Table
from qprune.formats.tables.times import check_zones
from qprune.formats.tables.vocabulary import is_label_header


@dataclass(eq=False)
class Frame:
    """A table of forecasts or of observed values, with the columns that its tool's headers name."""

    table: Table
    tool: Forecaster
    options: Options
    has_forecasts: bool

    def __post_init__(self) -> None:
        tool, self.columns, self.source = self.tool, self.table.columns, self.table.source
        # One table of observed values may be matched with a thousand files.
        self.joined = cache(join_cells)
        self.stated = stated_roles(self.table, self.options)
        self.series = [c for c in map(self.column, tool.series) if c is not None]
        self.target = self.column(tool.target)
        self.date = self.column(*tool.date) or self.stated.get("target_time")
        cutoff = self.column(*tool.cutoff) or self.stated.get("time")
        keys = {c.name.lower() if tool.long else "series": c for c in self.series} | {
            "date": self.date,
            "horizon": None if self.date else self.column("horizon"),
            "cutoff": None if cutoff is self.date else cutoff,
        }
        self.keys = {name: column for name, column in keys.items() if column is not None}
        """The columns that tell its rows apart, under names that all the tools share."""
        taken = {tool.target, *(tool.long or () if self.has_forecasts else ())}
        usual = [*tool.observed, *(c.name for c in self.columns if is_label_header(c.name))]
        usual = [name for name in usual if name.lower() not in taken]
        self.labels = self.column(*filter(None, [self.options.label_column]), *usual)
        placing = [*self.keys.values(), *self.stated.values(), *filter(is_index, self.columns)]
        rest = without(self.columns, [*placing, self.labels])
        self.model = next((c for c in rest if is_model_header(c.name, self.options)), None)
        self.others = without(rest, [self.model])

    def __len__(self) -> int:
        return len(self.columns[0])

    def column(self, *headers: str) -> Column | None:
        """The first of these that the table has."""
        found = (find_column(self.columns, header) for header in headers)
        return next((column for column in found if column is not None), None)

    @property
    def ids(self) -> Column:
        """The row that each line is for."""
        return self.joined(*self.keys.values())

    @property
    def roles(self) -> dict[Role, Column]:
        """The series is the group and the cutoff is the time, unless the options say otherwise."""
        group = self.joined(*self.series) if self.series[1:] else self.column(*self.tool.series)
        found: dict[Role, Column | None] = {
            "group": group,
            "time": self.keys.get("cutoff") or self.date,
            "target_time": self.date if "cutoff" in self.keys else None,
            "horizon": self.keys.get("horizon"),
        }
        return {role: column for role, column in found.items() if column is not None} | self.stated

    def with_columns(self, columns: Iterable[Column]) -> "Frame":
        return replace(self, table=replace(self.table, columns=list(columns)))

    def with_series(self, *headers: str) -> "Frame":
        return replace(self, tool=replace(self.tool, series=headers))

    def where(self, column: Column | None, *words: str) -> "Frame":
        """The frame on the lines where this column, if there is one, holds one of the words."""
        if column is None or (kept := cells_where(column, lambda n: n.lower() in words)).all():
            return self
        lines = np.flatnonzero(kept)
        return self.with_columns(column.take(lines) for column in self.columns)


def with_keys_spelled_alike(frames: list[Frame], known_series: Sequence[str]) -> list[Frame]:
    """The frames with one spelling for each date and series, whichever program saved them."""
    tables = [known_series, *(c.distinct[0] for frame in frames for c in frame.series[:1])]
    series, alike = _series_spellings(tables), []
    check_zones(frame.date for frame in frames if frame.date)
    for frame in frames:
        times = (frame.column(*frame.tool.date), frame.column(*frame.tool.cutoff))
        changes = {c: respelled(c, plain_time) for c in times if c is not None and c.is_text}
        changes |= {c: respelled(c, lambda name: series.get(name, name)) for c in frame.series[:1]}
        alike.append(frame.with_columns(replaced(frame.columns, changes)))
    return alike


def _series_spellings(tables: list[Sequence[str]]) -> dict[str, str]:
    """`01` is `1` in a file that went through a spreadsheet, unless one table has both."""
    codes = [{n: int(n) for n in names if re.fullmatch("[0-9]{1,18}", n)} for names in tables]
    numbers = {name: number for own in codes for name, number in own.items()}
    ambiguous = {n for own in codes for n, count in Counter(own.values()).items() if count > 1}
    best = {numbers[name]: name for name in (*sorted(numbers, key=len), *codes[0])}
    return {name: best[number] for name, number in numbers.items() if number not in ambiguous}


def plain_time(text: str) -> str:
    """One spelling for a date. Other text stays as it is."""
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return text
    return without_midnight(moment.isoformat(" ")) if parse_decimal(text) is None else text
