"""A library with more models or more rows, which are read as its own were."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from qprune.engine.arrays import Array, Ints
from qprune.engine.library import Library
from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.library import Reading, check_names
from qprune.formats.assembly.requires import check_model_options, find_withheld
from qprune.formats.assembly.row_facts import with_row_facts
from qprune.formats.assembly.scales import values_of
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.growth.models import add_models
from qprune.formats.growth.parent import FACTS, GROWN, PARENT, ParentDataset
from qprune.formats.growth.rows import add_rows
from qprune.formats.layouts.forecasts import Earlier
from qprune.formats.options import Options
from qprune.formats.pipeline import read_library, with_stated
from qprune.formats.readers.array_axes import orient
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Role, Table, text_cells

Addition: TypeAlias = Literal["models", "rows"]

_BY_MODEL = ("costs", "requires", "metadata")
_NOT_INHERITED = {"retire_models", "keep_rows", "values", "values_by_model", *_BY_MODEL}
_COLUMN_OPTIONS = [name for name in Options.model_fields if name.endswith("_column")]


@dataclass(frozen=True)
class Growth:
    """A parent, and the options of the request that adds to it."""

    adds: Addition
    parent: Library
    keys: bytes
    """The parent's packed ids, groups and times. Empty if they were not kept."""
    stored: Options
    given: Options

    @property
    def options(self) -> Options:
        """The parent's options, with the request's in their place."""
        return self._merged(self.given)

    @property
    def kept(self) -> list[str]:
        """The parent's models that are not retired."""
        retired = set(self.given.retire_models)
        return [name for name in self.parent.models if name not in retired]

    @cached_property
    def _base(self) -> ParentDataset:
        return ParentDataset(self.parent, self.keys, self.stored, self.kept)

    def read(
        self, tables: list[Table], labels: list[Table], _: Options, report: Report, caps: Caps
    ) -> Reading:
        """The grown library. This is a `pipeline.Reader`."""
        # What a file states of itself, such as the order of its classes, outranks the parent.
        own = with_stated(self.given, tables)
        self._check_options(own)
        merged = self._merged(own)
        if self.adds == "models" and not labels:
            tables = orient(tables, [Table(PARENT, [self._base.labels()])], report, caps)
        headers = {normalise_name(c.name) for table in [*tables, *labels] for c in table.columns}

        def present(names: list[str]) -> list[str]:
            return [name for name in names if normalise_name(name) in headers]

        known = self.kept if self.adds == "rows" else []
        usable: dict[str, Any] = {
            option: None
            for option in _COLUMN_OPTIONS
            if getattr(own, option) is None and not present([getattr(merged, option) or ""])
        }
        usable["ignore_columns"] = own.ignore_columns or present(merged.ignore_columns)
        usable["keep_columns"] = (own.keep_columns or present(merged.keep_columns)) + present(known)

        def finish(part: LibraryPart, options: Options, report: Report, caps: Caps) -> Reading:
            settled = merged.model_copy(update={"score_of": options.score_of})
            return self._grow(part, settled, report, caps)

        options = merged.model_copy(update=usable)
        earlier = Earlier(self.parent.group_names, own.retire_models if self.adds == "rows" else ())
        return read_library(tables, labels, options, report, caps, finish, earlier)

    def _merged(self, own: Options) -> Options:
        changes = self.given.overrides() | own.overrides()
        kept = set(self.kept)
        for option in _BY_MODEL:
            inherited = {m: value for m, value in getattr(self.stored, option).items() if m in kept}
            changes[option] = inherited | getattr(own, option)
        return Options.model_validate(self.stored.model_dump(exclude=_NOT_INHERITED) | changes)

    def _check_options(self, own: Options) -> None:
        parent, classes = self.parent, Classes(self.parent.classes)
        for name in own.retire_models:
            if name not in parent.models:
                raise unknown("options.retire_models", "model", name, parent.models)
        if own.task not in (None, parent.task):
            raise InputError(
                f"options.task is {own.task!r}, but the parent dataset's task is {parent.task!r}. "
                "Leave it out, or upload a new dataset."
            )
        if not parent.classes and (own.classes or own.values or own.values_by_model):
            raise InputError(
                "options: `classes` and `values` do not apply to regression or quantiles. Leave "
                "them out."
            )
        if own.quantiles and not (parent.quantiles and {*parent.quantiles} <= {*own.quantiles}):
            raise InputError(
                f"The levels are given as {own.quantiles}, but the parent dataset's are "
                f"{list(parent.quantiles)}. To change them, upload a new dataset."
            )
        found = Counter(map(classes.find, own.classes or parent.classes))
        if found != Counter(range(len(classes))):
            raise InputError(
                f"The classes are given as {listing(own.classes or ())}, but the parent dataset's "
                f"are {listing(parent.classes)}. To change them, upload a new dataset."
            )
        choices = parent.classes if TASKS[parent.task].has_threshold else ()
        if own.positive_class is not None and Classes(choices).find(own.positive_class) is None:
            raise unknown("options.positive_class", "class", own.positive_class, choices)

    def _grow(self, part: LibraryPart, options: Options, report: Report, caps: Caps) -> Reading:
        check_names(part.models, caps)
        for role, facts in FACTS.items():
            if role in part.roles and getattr(self.parent, facts) is None:
                raise InputError(
                    f"{part.roles[role].place()} gives {facts}, but the parent dataset has none. "
                    "Leave them out, or upload a new dataset in which every row has them."
                )
        if "label" in part.roles and options.classes:
            part.roles["label"] = _named_labels(part.roles["label"], options.classes)
        names = list(dict.fromkeys([*self.kept, *(model.name for model in part.models)]))
        self._check_model_options(names, options)
        add = add_models if self.adds == "models" else add_rows
        library, roles, scales, options = add(self._base, part, options, report, caps)
        library, roles = _newest(library, roles, options.keep_rows, report)
        for cap, count in ("models", len(library.models)), ("rows", library.rows):
            caps.check(cap, count, GROWN)
        if library.classes and len(np.unique(library.labels)) < 2:
            raise InputError("The rows that are left have a single class. Keep more rows.")
        models = set(library.models)
        settled: dict[str, Any] = {
            option: {m: value for m, value in getattr(options, option).items() if m in models}
            for option in _BY_MODEL
        }
        # `/predict` reads every model in one way, which stays the parent's.
        settled |= self.stored.model_dump(include={"classes", "positive_class", "quantiles"})
        if library.classes:
            scales = {name: scales.get(name) or self._base.scale(name) for name in library.models}
            usual = Counter(scales.values()).most_common(1)[0][0]
            exceptions = {name: scale for name, scale in scales.items() if scale != usual}
            settled |= {"values": usual, "values_by_model": exceptions}
            values = values_of(scales)
            is_mixed = self.adds == "rows" and values != self.parent.values
            library = replace(library, values="probabilities" if is_mixed else values)
        if options.id_column is None and "id" in roles:
            settled["id_column"] = roles["id"].name or None
        options = options.model_copy(update=settled)
        # A parent without keys has its groups and times only as codes.
        library = replace(library, groups=_recoded(library.groups), times=_recoded(library.times))
        library = replace(
            with_row_facts(library, roles, options, report),
            costs=dict(options.costs),
            requires={m: tuple(dict.fromkeys(inputs)) for m, inputs in options.requires.items()},
            withheld=find_withheld(list(library.models), options, report),
        )
        report.findings += find_findings(library)
        return Reading(library, report, options, roles)

    def _check_model_options(self, names: list[str], options: Options) -> None:
        retired = set(options.retire_models)
        gone = retired if self.adds == "rows" else retired.difference(names)
        for stack, inputs in options.requires.items():
            if needed := sorted(gone.intersection(inputs)):
                raise InputError(
                    f"options.retire_models: {stack!r} requires {listing(needed)}. Retire it too."
                )
        check_model_options(names, options)
        for name in options.metadata.keys() - names:
            raise unknown("options.metadata", "model", name, names)


def _named_labels(labels: Column, order: list[str]) -> Column:
    """Labels that are positions in `classes` become names, as in an upload."""
    if labels.width > 1:
        raise InputError(
            f"{labels.place()} has {labels.width} values per row. Give each row one label."
        )
    (names, codes), classes = labels.spellings, Classes(order)
    positions = [parse_decimal(name) for name in names]
    if any(classes.find(name) is not None for name in names) or any(
        parse_decimal(name) is not None for name in order
    ):
        return labels
    if not all(i is not None and i in range(len(order)) for i in positions):
        return labels
    return replace(labels, cells=text_cells([order[int(i or 0)] for i in positions]).take(codes))


def _newest(
    library: Library, roles: dict[Role, Column], count: int | None, report: Report
) -> tuple[Library, dict[Role, Column]]:
    """The latest rows by time, or else the last ones, in the order that they have."""
    if count is None or count >= library.rows:
        return library, roles
    times = library.times
    order = np.arange(library.rows) if times is None else np.argsort(times, kind="stable")
    rows = np.sort(order[-count:])
    report.note(f"The option `keep_rows` left out the oldest {library.rows - count:,} rows.")
    return library.take(rows), {role: column.take(rows) for role, column in roles.items()}


def _recoded(codes: Array | None) -> Ints | None:
    return None if codes is None else np.unique(codes, return_inverse=True)[1].astype(np.int64)
