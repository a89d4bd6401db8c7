"""Each model's forecasts in any number of frames, as one table with a column for each model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.errors import InputError, listing
from qprune.formats.layouts.cells import first_lines, group_codes, lines_by_code, repeated_lines
from qprune.formats.layouts.forecasts.frames import Frame
from qprune.formats.layouts.forecasts.observed import look_up, merge_known
from qprune.formats.layouts.joining import Placed
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import MEAN, MEDIAN, POINT, POINTS, read_header, round_level
from qprune.formats.tables.table import Column, Role, Table, text_cells
from qprune.formats.tables.vocabulary import is_bookkeeping, is_id_header

AS_POINT = (MEAN, POINT, MEDIAN, 0.5)
AS_MEDIAN = (0.5, MEDIAN, POINT)
"""What serves as a model's point forecast and as its median, best first."""


@dataclass(frozen=True)
class Forecasts:
    """Values on some lines of a frame."""

    frame: Frame
    column: Column
    lines: Ints


Levels = dict[float, list[Forecasts]]
"""One model's forecasts, by their level or their kind of point forecast."""


def find_models(frames: dict[Frame, str], report: Report) -> dict[str, Levels]:
    """All that the frames hold. Each has a name for a model that no header or cell names."""
    found: dict[str, Levels] = defaultdict(lambda: defaultdict(list))
    for frame, name in frames.items():
        names, models = frame.model.distinct if frame.model else ([""], np.zeros(len(frame), int))
        for column, header, levels in _values(frame, report):
            unnamed = header or re.sub(f"^{frame.tool.file_prefix}", "", name)
            kinds, codes = np.unique(levels, return_inverse=True)
            for lines in lines_by_code(models * len(kinds) + codes):
                if (level := round_level(float(levels[lines[0]]))) not in (0, 1):
                    model = names[models[lines[0]]] or unnamed
                    found[model][level].append(Forecasts(frame, column, lines))
    return {model: dict(levels) for model, levels in found.items()}


def _values(frame: Frame, report: Report) -> Iterator[tuple[Column, str, Floats]]:
    """Each column of values, the model that its header names, and each line's level."""
    if frame.tool.long:
        kinds, levels, values = map(frame.column, frame.tool.long)
        assert levels is not None
        assert values is not None
        yield values, "", _line_levels(kinds, levels, report)
        return
    for column in frame.others:
        name = column.name
        if read := read_header(name, frame.tool.values):
            yield column, read[0], np.full(len(frame), read[1])
        elif is_id_header(name) or is_bookkeeping(name) or name.lower() == "horizon":
            continue
        elif frame.tool.others_are_models:
            yield column, name, np.full(len(frame), POINT)
        else:
            tell = partial(report.warn, "left_out") if column.has_fractions else report.note
            tell(f"Column {name!r} was left out: it is neither `mean` nor a quantile.")


def _line_levels(kinds: Column | None, ids: Column, report: Report) -> Floats:
    names, codes = kinds.spellings if kinds else ([""], np.zeros(len(ids), np.int64))
    levels = np.array([POINTS.get(name.lower(), 0.0) for name in names])[codes]
    if len(lines := np.flatnonzero(levels == 0)):
        levels[lines] = given = ids.take(lines).finite()
        if np.isin(given, (0, 1)).any():
            report.note("The levels 0 and 1 were left out, because they cannot be scored.")
        if len(outside := lines[(given < 0) | (given > 1)]):
            fault = f"{ids.place(outside[0])}: {levels[outside[0]]:g} is not a quantile level"
            raise InputError(f"{fault}. Give a number between 0 and 1, such as 0.975.")
    return levels


def usable_models(models: dict[str, Levels], options: Options, report: Report) -> dict[str, Levels]:
    """The models that have what the task needs, with their median or point forecast at 0.5."""
    has_levels = options.task == "quantile"
    needed = "intervals or quantiles" if has_levels else "point forecasts"
    kept = [name for name, own in models.items() if own.keys() & AS_POINT]
    if has_levels:
        with_intervals = [name for name, own in models.items() if own.keys() - AS_POINT]
        kept = with_intervals or [name for name in kept if 0.5 in models[name]]
    if not kept:
        raise InputError(f"There are no {needed} from {listing(models)}. Add them.")
    if left := [name for name in models if name not in kept]:
        message = f"These models were left out, because they have no {needed}: {listing(left)}."
        report.warn("left_out", message, left)
    usable = {}
    for name in kept:
        own = models[name]
        best = next((q for q in (AS_MEDIAN if has_levels else AS_POINT) if q in own), None)
        usable[name] = {q: own[q] for q in own if q > 0} | ({0.5: own[best]} if best else {})
        if has_levels and best == POINT:
            report.note("For lack of a median, a point forecast was used as the 0.5 quantile.")
        elif not has_levels and best == 0.5:
            report.note("Where a model has no point forecast, its 0.5 quantile was used as one.")
    return usable


def common_levels(models: dict[str, Levels], options: Options, report: Report) -> list[float]:
    """Where gaps are kept, one model's extra level would leave the others no whole forecast."""
    counts = Counter(level for own in models.values() for level in own)
    fewest = max(counts.values()) / 2 if options.missing == "keep" else 0
    if rare := [f"{level:g}" for level in sorted(counts) if counts[level] <= fewest]:
        report.note(f"Few models have the levels {listing(rare)}, so those were left out.")
    return [level for level in sorted(counts) if counts[level] > fewest]


class Rows:
    """Every row that some model forecast, in the order in which the rows first appear."""

    def __init__(self, models: dict[str, Levels]) -> None:
        used: dict[Frame, list[Ints]] = defaultdict(list)
        for forecasts in (f for levels in models.values() for own in levels.values() for f in own):
            used[forecasts.frame].append(forecasts.lines)
        numbers: dict[str, int] = {}
        self.places = {frame: np.full(len(frame), -1) for frame in used}
        """The row of each line of each frame, or -1 for a line that is not used."""
        for frame, own in self.places.items():
            lines = np.flatnonzero(np.bincount(np.concatenate(used[frame])))
            names, codes = frame.ids.take(lines).distinct
            own[lines] = np.array([numbers.setdefault(name, len(numbers)) for name in names])[codes]
        self.ids = list(numbers)
        self.source = next(iter(used)).source if len(used) == 1 else "predictions"

    def roles(self, truths: list[Frame], report: Report) -> dict[Role, Column]:
        """Each row's label, group and times."""
        held: dict[Role, list[Placed]] = defaultdict(list)
        for frame, places in self.places.items():
            roles = frame.roles | look_up(frame, truths, report)
            lines = np.flatnonzero(places >= 0)
            # A row has many lines, which as a rule all say the same.
            lines = lines[first_lines(group_codes(frame.ids, *roles.values())[lines])]
            for role, column in roles.items():
                held[role].append((column.take(lines), places[lines]))
        return {r: merge_known(r, own, len(self.ids)) for r, own in held.items() if r != "id"}

    def table(self, models: dict[str, Levels], options: Options, caps: Caps, advice: str) -> Table:
        """The models on these rows, at the options' levels. `advice` ends a refusal of gaps."""
        levels = sorted(options.quantiles or []) if options.task == "quantile" else []
        caps.check("models", len(models), self.source)
        caps.check("cells", len(models) * len(self.ids) * max(1, len(levels)), self.source)
        columns = []
        for name, own in models.items():
            values = np.column_stack([self._values(name, own.get(q, [])) for q in levels or [0.5]])
            if options.missing == "refuse" and (gaps := np.isnan(values)).any():
                fault = self._describe_gaps(gaps, levels)
                raise InputError(f"{self.source}, {name!r} lacks {fault}. Add them{advice}.")
            cells = values if len(levels) > 1 else values[:, 0]
            columns.append(Column(self.source, name, cells, tuple(map(str, levels)) or None))
        ids = Column(self.source, "", text_cells(self.ids))
        return Table(self.source, columns, keyed=True, roles={"id": ids})

    def _values(self, model: str, forecasts: list[Forecasts]) -> Floats:
        """One model's value for each row at one level, or NaN."""
        values, filled = np.full(len(self.ids), np.nan), np.zeros(len(self.ids), bool)
        for own in forecasts:
            column = own.column if len(own.lines) == len(own.column) else own.column.take(own.lines)
            column.check_single()
            at = self.places[own.frame][own.lines]
            if len(again := np.union1d(repeated_lines(at), np.flatnonzero(filled[at]))):
                raise InputError(
                    f"{column.place(again[0])}: {model!r} has a second forecast for "
                    f"{self.ids[at[again[0]]]!r}. Keep one, or add a column that tells them "
                    f"apart, such as {own.frame.tool.cutoff[0]!r} or 'model'."
                )
            values[at] = column.finite() if column.numbers is None else column.numbers
            filled[at] = True
        return values

    def _describe_gaps(self, gaps: Bools, levels: list[float]) -> str:
        if levels and gaps.all(0).any():
            return f"the levels {listing(f'{q:g}' for q in np.array(levels)[gaps.all(0)])}"
        rows = np.flatnonzero(gaps.any(1))
        at = f" at the level {levels[gaps[rows[0]].argmax()]:g}" if levels else ""
        return f"{len(rows):,} of the {len(gaps):,} forecasts, such as {self.ids[rows[0]]!r}{at}"
