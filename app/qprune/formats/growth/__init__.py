"""A library with more models or more rows, which are read as its own were."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from qprune.engine.recipe.inputs import Classes
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.column_patterns import pattern_options, with_planned_columns
from qprune.formats.assembly.library import Reading, check_names
from qprune.formats.assembly.missing import refuse_unlabelled
from qprune.formats.assembly.plan import options_to_store
from qprune.formats.assembly.requires import check_model_options
from qprune.formats.growth.models import add_models
from qprune.formats.growth.parent import FACTS, Parent, Revision, settled
from qprune.formats.growth.predictions import named_labels, usable_options
from qprune.formats.growth.rows import add_rows
from qprune.formats.layouts.forecasts import Earlier
from qprune.formats.options import Options
from qprune.formats.pipeline import read_library, with_stated
from qprune.formats.readers.array_axes import orient
from qprune.formats.report import Report
from qprune.formats.row_keys import PARENT, Keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import LibraryPart, Table
from qprune.formats.tables.times import read_times

Addition: TypeAlias = Literal["models", "rows"]

_BY_MODEL = ("costs", "requires", "metadata", "class_by_model")
_NOT_INHERITED = {"retire_models", "keep_rows", "values", "values_by_model", *_BY_MODEL}


@dataclass(frozen=True)
class Growth:
    """A parent, and the options of the request that adds to it."""

    adds: Addition
    base: Parent
    given: Options

    @property
    def options(self) -> Options:
        """The parent's options, with the request's in their place."""
        return self._merged(self.given)

    @property
    def kept(self) -> list[str]:
        """The parent's models that are not retired."""
        retired = set(self.given.retire_models)
        return [name for name in self.base.library.models if name not in retired]

    @property
    def _keeps_gaps_unasked(self) -> bool:
        """Models come and go, so only the request itself can have gaps refused."""
        return self.base.options.missing == "refuse" and "missing" not in self.given.overrides()

    def read(
        self, tables: list[Table], labels: list[Table], _: Options, report: Report, caps: Caps
    ) -> Reading:
        """A `Revision`. This is a `pipeline.Reader`."""
        # What a file states of itself, such as the order of its classes, outranks the parent.
        own = with_stated(self.given, tables)
        self._check_options(own)
        merged = self._merged(own)
        if self._keeps_gaps_unasked:
            merged = merged.model_copy(update={"missing": "keep"})
        if self.adds == "models" and not labels:
            tables = orient(tables, [Table(PARENT, [self.base.labels()])], report, caps)

        def finish(part: LibraryPart, _: Options, report: Report, caps: Caps) -> Reading:
            return self._grow(part, merged, report, caps)

        known = self.kept if self.adds == "rows" else []
        classes = self.base.library.classes
        tables = [with_planned_columns(table, known, classes, merged) for table in tables]
        options = usable_options(merged, own, [*tables, *labels], known)
        earlier = Earlier(
            self.base.library.group_names, own.retire_models if self.adds == "rows" else ()
        )
        return read_library(tables, labels, options, report, caps, finish, earlier)

    def _merged(self, own: Options) -> Options:
        changes = self.given.overrides() | own.overrides()
        kept = set(self.kept)
        for option in _BY_MODEL:
            inherited = {
                m: value for m, value in getattr(self.base.options, option).items() if m in kept
            }
            changes[option] = inherited | getattr(own, option)
        return Options.model_validate(
            self.base.options.model_dump(exclude=_NOT_INHERITED) | changes
        )

    def _check_options(self, own: Options) -> None:
        parent, classes = self.base.library, Classes(self.base.library.classes)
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
        if "group" in part.roles and self.base.library.groups is None and not options.group_column:
            del part.roles["group"]
            report.note("The groups were left out, because the parent dataset has none.")
        for role, name in FACTS.items():
            if role in part.roles and getattr(self.base.library, name) is None:
                raise InputError(
                    f"{part.roles[role].place()} gives {name}, but the parent dataset has none. "
                    "Leave them out, or upload a new dataset in which every row has them."
                )
        if "label" in part.roles:
            part.roles["label"] = named_labels(part.roles["label"], options.classes)
            if self._keeps_gaps_unasked:
                refuse_unlabelled(part, options)
        names = list(dict.fromkeys([*self.kept, *(model.name for model in part.models)]))
        self._check_model_options(names, options)
        add = add_models if self.adds == "models" else add_rows
        revision, facts = add(self.base, self.kept, part, options, report, caps)
        if options.keep_rows is None or options.keep_rows >= revision.library.rows:
            return self._settled(revision, facts, part)
        # A copy of the report, which must not say that rows were left out.
        whole = replace(revision, report=report.model_copy(deep=True))
        newest = self._settled(*_newest(revision, facts, options.keep_rows), part)
        return replace(newest, untrimmed=self._settled(whole, facts, part))

    def _settled(self, revision: Revision, facts: Keys, part: LibraryPart) -> Revision:
        library, options, report = revision.library, revision.options, revision.report
        gone = {*self.kept, *(model.name for model in part.models)}.difference(library.models)
        # `/predict` reads every model in one way, which stays the parent's.
        planned = self.base.options.model_dump(include={"classes", "positive_class", "quantiles"})
        planned["class_by_model"] = revision.plan.class_by_model
        planned |= pattern_options(self.kept, options, part.models)
        planned["missing"] = self.options.missing
        options = options_to_store(options, planned, part, gone)
        return replace(revision, library=settled(library, facts, options, report), options=options)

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


def _newest(revision: Revision, facts: Keys, count: int) -> tuple[Revision, Keys]:
    """With the latest rows by time, or else the last ones, in the order that they have."""
    library, kept = revision.library, revision.kept.copy()
    times = read_times(facts["time"]) if "time" in facts else library.times
    order = np.arange(library.rows) if times is None else np.argsort(times, kind="stable")
    rows, inherited = np.sort(order[-count:]), int(kept.sum())
    revision.report.note(
        f"The option `keep_rows` left out the oldest {library.rows - count:,} rows."
    )
    kept[revision.kept] = np.isin(np.arange(inherited), rows)
    own = rows if revision.models else rows[rows >= inherited] - inherited
    assert revision.added is not None
    return replace(
        revision,
        library=library.take(rows),
        kept=kept,
        added=revision.added.take(own, axis=1),
        roles={role: column.take(own) for role, column in revision.roles.items()},
    ), {role: column.take(rows) for role, column in facts.items()}
