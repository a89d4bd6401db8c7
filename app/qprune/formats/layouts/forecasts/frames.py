"""One table of a forecasting tool: the lines that count, and the keys that place them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from qprune.engine.arrays import Array, Ints
from qprune.engine.recipe.inputs import parse_decimal
from qprune.errors import InputError, listing, unknown
from qprune.formats.layouts.joining import without_midnight
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.roles import find_column, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.forecasters import POINTS, Forecaster
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, Role, Table, text_cells
from qprune.formats.tables.times import check_zones

_KINDS = ("quantile", *POINTS)


@dataclass(frozen=True, eq=False)
class Frame:
    """A table of forecasts or of observed values."""

    table: Table
    tool: Forecaster
    _joined: dict[tuple[Column, ...], Column] = field(default_factory=dict, init=False)
    """One table of observed values may be matched with a thousand files."""

    def joined(self, columns: Iterable[Column]) -> Column:
        """A column with no name, whose cells are those of several: `north / 2024-01-31`."""
        own = tuple(columns)
        if own not in self._joined:
            self._joined[own] = join_cells(list(own), whole=True)
        return self._joined[own]

    def column(self, *headers: str) -> Column | None:
        """The first of these that the table has."""
        found = (find_column(self.table.columns, header) for header in headers)
        return next((column for column in found if column is not None), None)

    @property
    def series(self) -> list[Column]:
        return [c for header in self.tool.series if (c := self.column(header)) is not None]

    def keys(self, options: Options) -> dict[str, Column]:
        """The columns that tell its rows apart, under names that all the tools share."""
        named = stated_roles(self.table, options)
        date = self.column(*self.tool.date) or named.get("target_time")
        cutoff = self.column(*self.tool.cutoff) or named.get("time")
        keys: dict[str, Column | None] = {
            **{c.name.lower() if self.tool.long else "series": c for c in self.series},
            "date": date,
            "horizon": None if date else self.column("horizon"),
            "cutoff": None if cutoff is date else cutoff,
        }
        return {name: column for name, column in keys.items() if column is not None}

    def roles(self, options: Options) -> dict[Role, Column]:
        """The series is the group and the cutoff is the time, unless the options say otherwise."""
        keys = self.keys(options)
        found: dict[Role, Column | None] = {
            "id": self.joined(keys.values()),
            "group": self.joined(self.series)
            if len(self.series) > 1
            else self.column(*self.tool.series),
            "time": keys.get("cutoff") or keys.get("date"),
            "target_time": keys.get("date") if "cutoff" in keys else None,
            "horizon": keys.get("horizon"),
        }
        usual = {role: column for role, column in found.items() if column is not None}
        return usual | stated_roles(self.table, options)

    def with_columns(self, columns: Iterable[Column]) -> "Frame":
        return replace(self, table=replace(self.table, columns=list(columns)))

    def where(self, kept: Array) -> "Frame":
        """The frame on some of its lines."""
        lines = np.flatnonzero(kept)
        return self if kept.all() else self.with_columns(c.take(lines) for c in self.table.columns)

    def __len__(self) -> int:
        return len(self.table.columns[0])


def join_cells(columns: list[Column], *, whole: bool) -> Column:
    """The cells of several columns as one. If `whole`, none may be missing."""
    codes = group_codes(columns)
    first = np.unique(codes, return_index=True)[1]
    spelled = [
        np.array(names, object)[own[first]]
        for names, own in (c.distinct if whole else c.spellings for c in columns)
    ]
    cells = text_cells([" / ".join(row) for row in zip(*spelled, strict=True)])
    return replace(columns[0], name="", cells=cells.take(codes))


def holds(column: Column, *words: str) -> Array:
    """Which cells are one of these words."""
    names, codes = column.spellings
    return np.array([name.lower() in words for name in names], bool)[codes]


def is_blank(column: Column) -> Array:
    """Which cells are missing."""
    names, codes = column.spellings
    return np.array([is_missing(name) for name in names], bool)[codes]


def of_usable_kinds(frame: Frame, report: Report) -> Frame:
    """A hub's frame without its lines of samples or probabilities."""
    if not frame.tool.long or (kinds := frame.column(frame.tool.long[0])) is None:
        return frame
    for name in kinds.distinct[0]:
        if name.lower() not in _KINDS:
            report.note(f"Lines whose {kinds.name!r} is {name!r} were left out.")
    return frame.where(holds(kinds, *_KINDS))


def find_target(frames: list[Frame], options: Options, report: Report) -> str | None:
    """The one quantity to combine, among those that a hub's frames name."""
    dated: dict[str, bool] = {}
    for frame in frames:
        if (column := frame.column(frame.tool.target)) is not None:
            (names, codes), date = column.distinct, frame.column(*frame.tool.date)
            with_date = set((codes if date is None else codes[~is_blank(date)]).tolist())
            for code, name in enumerate(names):
                dated[name] = dated.get(name, False) or code in with_date
    if not dated:
        return options.hub_target
    if options.hub_target is not None and options.hub_target not in dated:
        raise unknown("options.hub_target", "target", options.hub_target, dated)
    # A target with no date, such as a season's peak, is no series.
    choices = [name for name in dated if dated[name]] or list(dated)
    if options.hub_target is None and len(choices) > 1:
        raise InputError(
            f"The forecasts are for {len(choices)} targets: {listing(choices)}. Each needs an "
            "ensemble of its own, so name one in the option `hub_target`."
        )
    target = options.hub_target or choices[0]
    if others := [name for name in dated if name != target]:
        report.note(f"The target is {target!r}. Lines for {listing(others)} were left out.")
    return target


def of_target(frame: Frame, target: str | None) -> Frame:
    """The frame without its lines for other targets."""
    column = frame.column(frame.tool.target)
    return frame if column is None or target is None else frame.where(holds(column, target.lower()))


def with_keys_spelled_alike(frames: list[Frame], known_series: Iterable[str]) -> list[Frame]:
    """The frames with one spelling for each date and series, whichever program saved them."""
    series = _series_spellings(
        [list(known_series), *(c.distinct[0] for frame in frames for c in frame.series[:1])]
    )

    check_zones(c for frame in frames if (c := frame.column(*frame.tool.date)))

    def respelled(frame: Frame) -> Frame:
        spellings = {c: [series.get(n, n) for n in c.distinct[0]] for c in frame.series[:1]}
        for column in (frame.column(*frame.tool.date), frame.column(*frame.tool.cutoff)):
            if column is not None and column.is_text:
                spellings[column] = [plain_time(name) for name in column.distinct[0]]
        return frame.with_columns(
            _spelled(c, spellings[c], c.distinct[1]) if c in spellings else c
            for c in frame.table.columns
        )

    return [respelled(frame) for frame in frames]


def _spelled(column: Column, names: list[str], codes: Ints) -> Column:
    return replace(column, cells=text_cells(names).take(codes))


def _series_spellings(tables: list[list[str]]) -> dict[str, str]:
    """`01` is `1` in a file that went through a spreadsheet, unless one table has both."""
    numbers = {name: int(name) for names in tables for name in names if _is_code(name)}
    ambiguous = {
        number
        for names in tables
        for number, count in Counter(numbers[n] for n in names if n in numbers).items()
        if count > 1
    }
    preferred = [*sorted(numbers, key=len), *(name for name in tables[0] if name in numbers)]
    best = {numbers[name]: name for name in preferred}
    return {name: best[number] for name, number in numbers.items() if number not in ambiguous}


def _is_code(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,18}", name))


def plain_time(text: str) -> str:
    """One spelling for a date. Other text stays as it is."""
    if parse_decimal(text) is not None:
        return text
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return text
    return without_midnight(moment.isoformat(" "))
