"""A library with more models or more rows, which are read as its own were."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from qprune.engine.arrays import Array, Ints, OneHot, Predictions, as_codes, by_model
from qprune.engine.library import Library
from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.library import Reading, check_names, to_quantities
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.requires import check_model_options, find_withheld
from qprune.formats.assembly.row_facts import read_groups, read_times, read_weights
from qprune.formats.assembly.scales import (
    check_percentages,
    find_scales,
    to_probabilities,
    values_of,
)
from qprune.formats.assembly.warnings import find_warnings
from qprune.formats.layouts.joining import is_counter, join, row_keys
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.options import Options, Scale
from qprune.formats.pipeline import read_library, with_stated
from qprune.formats.readers.array_axes import orient, sum_tolerance
from qprune.formats.report import Report
from qprune.formats.row_keys import append_keys, unpack_keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Role, Table, text_cells

Addition: TypeAlias = Literal["models", "rows"]

_PARENT = "the parent dataset"
_GROWN = "The grown dataset"
_BY_MODEL = ("costs", "requires", "metadata")
_NOT_INHERITED = {"retire_models", "keep_rows", "values", "values_by_model", *_BY_MODEL}
_COLUMN_OPTIONS = [name for name in Options.model_fields if name.endswith("_column")]
_FACTS: dict[Role, str] = {"weight": "weights", "group": "groups", "time": "times"}


@dataclass(frozen=True)
class Growth:
    """A parent, and the options of the request that adds to it."""

    adds: Addition
    parent: Library
    keys: bytes
    """The parent's packed ids, groups and times. The first release stored none."""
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

    def read(
        self, tables: list[Table], labels: list[Table], _: Options, report: Report, caps: Caps
    ) -> Reading:
        """The grown library. This is a `pipeline.Reader`."""
        # What a file states of itself, such as the order of its classes, outranks the parent.
        own = with_stated(self.given, tables)
        self._check_options(own)
        merged = self._merged(own)
        if self.adds == "models" and not labels:
            tables = orient(tables, [Table(_PARENT, [self._labels()])], report, caps)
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

        return read_library(tables, labels, merged.model_copy(update=usable), report, caps, finish)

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
                f"options.task is {own.task!r}, but the parent's task is {parent.task!r}. "
                "Leave it out, or upload a new dataset."
            )
        if not parent.classes and (own.classes or own.values or own.values_by_model):
            raise InputError("options: `classes` and `values` do not apply to regression.")
        found = Counter(map(classes.find, own.classes or parent.classes))
        if found != Counter(range(len(classes))):
            raise InputError(
                f"The classes are given as {listing(own.classes or ())}, but the parent's are "
                f"{listing(parent.classes)}. To change them, upload a new dataset."
            )
        choices = parent.classes if TASKS[parent.task].has_threshold else ()
        if own.positive_class is not None and Classes(choices).find(own.positive_class) is None:
            raise unknown("options.positive_class", "class", own.positive_class, choices)

    def _labels(self) -> Column:
        labels, classes = self.parent.labels, self.parent.classes
        return Column(_PARENT, "", text_cells(list(classes)).take(labels) if classes else labels)

    def _roles(self) -> dict[Role, Column]:
        roles = unpack_keys(self.keys, _PARENT)
        roles["label"] = self._labels()
        if self.parent.weights is not None:
            roles["weight"] = Column(_PARENT, "", self.parent.weights)
        return roles

    def _grow(self, part: LibraryPart, options: Options, report: Report, caps: Caps) -> Reading:
        check_names(part.models, caps)
        for role, facts in _FACTS.items():
            if role in part.roles and getattr(self.parent, facts) is None:
                raise InputError(
                    f"{part.roles[role].place()} gives {facts}, but the parent has none. Leave "
                    "them out, or upload a new dataset in which every row has them."
                )
        if "label" in part.roles and options.classes:
            part.roles["label"] = _named_labels(part.roles["label"], options.classes)
        names = list(dict.fromkeys([*self.kept, *(model.name for model in part.models)]))
        self._check_model_options(names, options)
        add = self._add_models if self.adds == "models" else self._add_rows
        library, roles, scales, options = add(part, options, report, caps)
        library, roles = _newest(library, roles, options.keep_rows, report)
        for cap, count in ("models", len(library.models)), ("rows", library.rows):
            caps.check(cap, count, _GROWN)
        if library.classes and len(np.unique(library.labels)) < 2:
            raise InputError("The rows that are left have a single class. Keep more rows.")
        models = set(library.models)
        settled: dict[str, Any] = {
            option: {m: value for m, value in getattr(options, option).items() if m in models}
            for option in _BY_MODEL
        }
        # `/predict` reads every model in one way, which stays the parent's.
        settled |= {"classes": self.stored.classes, "positive_class": self.stored.positive_class}
        if library.classes:
            scales = {name: scales.get(name) or self._scale(name) for name in library.models}
            usual = Counter(scales.values()).most_common(1)[0][0]
            exceptions = {name: scale for name, scale in scales.items() if scale != usual}
            settled |= {"values": usual, "values_by_model": exceptions}
            values = values_of(scales)
            is_mixed = self.adds == "rows" and values != self.parent.values
            library = replace(library, values="probabilities" if is_mixed else values)
        if options.id_column is None and "id" in roles:
            settled["id_column"] = roles["id"].name or None
        options = options.model_copy(update=settled)
        library = replace(
            library,
            weights=read_weights(roles["weight"], library) if "weight" in roles else None,
            groups=read_groups(roles["group"]) if "group" in roles else _recoded(library.groups),
            times=read_times(roles["time"]) if "time" in roles else _recoded(library.times),
            costs=dict(options.costs),
            requires={m: tuple(dict.fromkeys(inputs)) for m, inputs in options.requires.items()},
            withheld=find_withheld(list(library.models), options, report),
        )
        report.warnings.extend(find_warnings(library))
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

    def _add_models(
        self, part: LibraryPart, options: Options, report: Report, caps: Caps
    ) -> tuple[Library, dict[Role, Column], dict[str, Scale], Options]:
        parent, kept, roles = self.parent, set(self.kept), self._roles()
        is_labelled = "label" in part.roles
        has_ids = "id" in roles and not is_counter(roles["id"])
        if has_ids and "id" not in part.roles and not is_labelled:
            report.warn(
                "The parent has ids, but the new models have none, so their rows were taken to be "
                "in the parent's order. Send the ids, and name their column in `id_column`."
            )
        if "id" in roles and "id" in part.roles and not roles["id"].is_unique:
            if row_keys(roles["id"]) != row_keys(part.roles["id"]):
                raise InputError(
                    "The parent repeats some ids, so rows cannot be matched by them. Send the "
                    "parent's rows in the parent's order."
                )
            del part.roles["id"]
        # One column of row numbers stands for the parent's models while the rows are matched.
        numbers = Column(_PARENT, _PARENT, np.arange(parent.rows, dtype=np.float64))
        missing = "drop_rows" if options.missing == "drop_rows" else None
        joined = join([LibraryPart(_PARENT, [numbers], roles), part], report, missing)
        if not is_labelled:
            keyed = report.layout == "mapping"
            joined.models[1:] = without_side_columns(
                joined.models[1:], joined.roles["label"], options, report, keyed=keyed
            )
        if taken := [model.name for model in joined.models[1:] if model.name in kept]:
            raise InputError(
                f"The parent already has {listing(taken)}. Use another name or, to replace a "
                "model, list it in the option `retire_models`."
            )
        joined, options = drop_missing(joined, options, report)
        refuse_missing(joined, options)
        numbers, *models = joined.models
        if not models:
            raise InputError(
                f"{part.source} has no model with a prediction for every row. Add one."
            )
        rows = numbers.finite().astype(np.int64)
        readers: dict[Role, Callable[[Column], Ints]] = {"group": read_groups, "time": read_times}
        for role, read in readers.items():
            codes = parent.groups if role == "group" else parent.times
            if codes is not None and role not in roles and (sent := joined.roles.get(role)):
                _check_codes(sent, read(sent), codes[rows], role)
        scales = self._new_scales(models, options, report)
        added = self._predictions(models, scales, options, report)
        old = parent if len(rows) == parent.rows else parent.take(rows)
        if parent.classes:
            check_percentages(models, scales, added, old.labels, options)
        own = [values for name, values in old.columns.items() if name in kept]
        names = (*self.kept, *(model.name for model in models))
        library = replace(old, models=names, predictions=_stacked([*own, *added], caps))
        # The parent's own columns, since matching may have rewritten their cells.
        same = {r: c if old is parent else c.take(rows) for r, c in roles.items()}
        return library, joined.roles | same, scales, options

    def _add_rows(
        self, part: LibraryPart, options: Options, report: Report, caps: Caps
    ) -> tuple[Library, dict[Role, Column], dict[str, Scale], Options]:
        parent, old = self.parent, self._roles()
        self._check_rows(part, old)
        sent = {model.name: model for model in part.models}
        if lacking := [name for name in self.kept if name not in sent]:
            raise InputError(
                f"The new rows lack {listing(lacking)}. Add their predictions, or list them in "
                "the option `retire_models`."
            )
        if extra := sorted(sent.keys() - parent.models):
            if options.missing != "drop_models":
                raise InputError(
                    f"The parent has no predictions from {listing(extra)}. Add models to it "
                    "first, or leave them out, as the option `ignore_columns` does."
                )
            report.warn(f"Left out, since the parent's rows lack them: {listing(extra)}.")
        part = LibraryPart(part.source, [sent[name] for name in self.kept], part.roles)
        if not part.models:
            raise InputError("options.retire_models leaves no model. Keep one or more.")
        part, options = drop_missing(part, options, report)
        refuse_missing(part, options)
        scales = {
            m.name: options.values_by_model.get(m.name, options.values) or self._scale(m.name)
            for m in part.models
        }
        added = self._predictions(part.models, scales, options, report)
        names = tuple(model.name for model in part.models)
        rows = min(parent.rows + part.rows, options.keep_rows or parent.rows + part.rows)
        before = parent.columns
        predictions = _lengthened([before[name] for name in names], added, rows, caps)
        column = part.roles["label"]
        labels = (
            column.class_positions(Classes(parent.classes))
            if parent.classes
            else to_quantities(column)
        )
        roles = _append_ids(old.get("id"), part.roles.get("id"), report)
        for role in _FACTS.keys() & old.keys():
            new = part.roles[role]
            if role == "weight":
                new = replace(new, cells=to_quantities(new))
            roles[role] = append_keys(old[role], new)
        library = Library(
            parent.task,
            names,
            parent.classes,
            predictions,
            np.concatenate([parent.labels, labels]),
            times=read_times(roles["time"]) if "time" in roles else None,
        )
        return library, roles, scales, options

    def _check_rows(self, part: LibraryPart, old: dict[Role, Column]) -> None:
        if not part.rows:
            raise InputError(f"{part.source} has no rows. Send one or more.")
        if "label" not in part.roles:
            raise InputError(
                "The new rows have no labels. Send them as `labels`, or name their column in the "
                "option `label_column`."
            )
        for role, facts in _FACTS.items():
            if role not in old and getattr(self.parent, facts) is not None:
                raise InputError(
                    f"An earlier release stored the parent's {facts} as codes only, so those of "
                    "new rows cannot be compared with them. Upload all the rows as a new dataset."
                )
            if role in old and role not in part.roles:
                raise InputError(
                    f"The parent has {facts}, but the new rows have none. Add them, and name "
                    f"their column in the option `{role}_column`."
                )

    def _scale(self, model: str) -> Scale:
        return self.stored.values_by_model.get(model, self.stored.values) or "probabilities"

    def _new_scales(
        self, models: list[Column], options: Options, report: Report
    ) -> dict[str, Scale]:
        """As in an upload, except that a parent's logits or percentages are taken to go on."""
        if not self.parent.classes:
            return {}
        classes, usual = Classes(self.parent.classes), self.stored.values
        goes_on = usual in ("logits", "percentages")
        scales = find_scales(models, classes, options, Report() if goes_on else report)
        for model in models:
            name, numbers = model.name, model.numbers
            if options.values_by_model.get(name, options.values) or numbers is None:
                continue
            if scales[name] == "labels":
                # Zeros and ones among the parent's probabilities are probabilities too.
                if (
                    usual == "probabilities"
                    and len(classes) == 2
                    and np.isin(numbers, (0, 1)).all()
                ):
                    scales[name] = "probabilities"
            elif usual and goes_on and scales[name] != usual:
                report.warn(
                    f"{name!r} was read as {usual}, like the parent's models, but looks like "
                    f"{scales[name]}. If it is, add it again with the option `values`."
                )
                scales[name] = usual
        return scales

    def _predictions(
        self, models: list[Column], scales: dict[str, Scale], options: Options, report: Report
    ) -> list[Predictions]:
        """The models' values as the parent holds its own."""
        single = all(not m.is_text and m.cells.dtype.str[1:] == "f4" for m in models)
        dtype = np.float32 if single else np.float64
        if not (names := self.parent.classes):
            return [np.asarray(to_quantities(model), dtype) for model in models]
        task, order = TASKS[self.parent.task], Classes(options.classes or names)
        positive = options.positive_class
        turned = positive is not None and Classes(names).find(positive) == 0
        if turned or list(order.names) != list(self.stored.classes or names):
            report.note(
                "These values were read with their own `classes` and `positive_class`. The "
                "dataset keeps the parent's, also for the rows that it is asked to predict."
            )
        classes, tolerance = Classes(names[::-1] if turned else names), sum_tolerance(len(names))

        def read(model: Column) -> Predictions:
            values = to_probabilities(model, scales[model.name], task, order, classes, tolerance)
            if scales[model.name] == "labels" and (codes := as_codes([values])):
                return by_model(codes)[0]
            return 1 - np.asarray(values, dtype) if turned else np.asarray(values, dtype)

        return [read(model) for model in models]


def _stacked(models: list[Predictions], caps: Caps) -> Predictions:
    """The models as one array, which is of codes if they all are hard labels."""
    if codes := as_codes(models):
        caps.check("cells", codes.codes.size, _GROWN)
        return codes
    caps.check("cells", len(models) * models[0].size, _GROWN)
    predictions = np.empty((len(models), *models[0].shape), _precision(models))
    for i, model in enumerate(models):
        predictions[i] = model
    return predictions


def _lengthened(
    before: list[Predictions], added: list[Predictions], kept_rows: int, caps: Caps
) -> Predictions:
    """Each model's old rows and then its new ones, as `_stacked` would hold them."""
    if (new := as_codes(added)) and (old := as_codes(before)):
        caps.check("cells", len(added) * kept_rows, _GROWN)
        return OneHot(np.concatenate([old.codes, new.codes], axis=1), old.classes)
    old_rows, *row_shape = before[0].shape
    caps.check("cells", len(added) * kept_rows * math.prod(row_shape), _GROWN)
    shape = (len(added), old_rows + len(added[0]), *row_shape)
    predictions = np.empty(shape, _precision([*before, *added]))
    for i, (first, last) in enumerate(zip(before, added, strict=True)):
        predictions[i, :old_rows], predictions[i, old_rows:] = first, last
    return predictions


def _precision(models: list[Predictions]) -> np.dtype[Any]:
    """That of the most precise model. Hard labels are exact in any."""
    return np.result_type(np.float32, *{m.dtype for m in models if not isinstance(m, OneHot)})


def _named_labels(labels: Column, order: list[str]) -> Column:
    """Labels that are positions in `classes` become names, as in an upload."""
    if labels.width > 1:
        raise InputError(f"{labels.place()} has {labels.width} values a row. Give one label a row.")
    (names, codes), classes = labels.spellings, Classes(order)
    positions = [parse_decimal(name) for name in names]
    if any(classes.find(name) is not None for name in names) or any(
        parse_decimal(name) is not None for name in order
    ):
        return labels
    if not all(i is not None and i in range(len(order)) for i in positions):
        return labels
    return replace(labels, cells=text_cells([order[int(i or 0)] for i in positions]).take(codes))


def _check_codes(sent: Column, codes: Ints, stored: Ints, role: str) -> None:
    """Compare groups or times with a parent's that are known only by their codes."""
    if not np.array_equal(codes, np.unique(stored, return_inverse=True)[1]):
        raise InputError(
            f"{sent.place()} does not agree with the parent's {role}s. Put the rows in the "
            "parent's order, or leave the column out."
        )


def _append_ids(old: Column | None, new: Column | None, report: Report) -> dict[Role, Column]:
    """The ids of all the rows, if they all have one."""
    if old is None or new is None:
        if new is not None and not new.is_unique:
            report.warn(f"{new.place()} repeats some ids. Each line was read as a row of its own.")
        if old is not None or new is not None:
            lacking = "parent's rows" if old is None else "new rows"
            (report.note if old is None else report.warn)(
                f"The {lacking} have no ids, so rows that both hold could not be found, and "
                "models that are added later are matched by position."
            )
        return {}
    ids = append_keys(old, new)
    if not old.is_unique:
        report.warn("The parent repeats some ids, so rows that both hold could not be found.")
        return {"id": ids}
    seen: dict[object, int] = {}
    for row, key in enumerate(row_keys(ids)):
        if (first := seen.setdefault(key, row)) == row:
            continue
        if is_counter(old) or is_counter(new):
            report.note("An index that only counts lines was not kept as the row id.")
            return {}
        fault = "is in the parent already" if first < len(old) else "appears twice"
        raise InputError(
            f"{ids.place(row)}: the id {str(key)!r} {fault}. Send each row once, or name another "
            "column in the option `id_column`."
        )
    return {"id": ids}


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
