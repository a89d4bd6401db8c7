"""Adding models: their rows are matched with the parent's."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints, by_model
from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.errors import InputError, listing
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.plan import Plan
from qprune.formats.assembly.row_facts import read_groups
from qprune.formats.assembly.scales import check_percentages, find_scales
from qprune.formats.growth.parent import Parent, Revision
from qprune.formats.growth.predictions import read_added
from qprune.formats.layouts.joining import is_counter, join, row_keys
from qprune.formats.layouts.label_leaks import COPY, find_leaks
from qprune.formats.layouts.sample import take_sample
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.options import Options, Scale
from qprune.formats.report import Report
from qprune.formats.row_keys import PARENT, Keys, common_keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Role
from qprune.formats.tables.times import read_times


def add_models(
    base: Parent, kept: list[str], part: LibraryPart, options: Options, report: Report, caps: Caps
) -> tuple[Revision, Keys]:
    """The models that are kept and then the new ones, on the rows that match, and their facts."""
    parent, roles = base.library, common_keys(base.keys) | base.facts
    roles["label"] = base.labels()
    is_labelled = "label" in part.roles
    has_ids = "id" in roles and not is_counter(roles["id"])
    if has_ids and "id" not in part.roles and not is_labelled:
        report.warn(
            "misread",
            "The parent dataset has ids, but the new models have none, so their rows were taken to "
            "be in the parent's order. Send the ids, and name their column in `id_column`.",
        )
    if "id" in roles and "id" in part.roles and not roles["id"].is_unique:
        if row_keys(roles["id"]) != row_keys(part.roles["id"]):
            raise InputError(
                "The parent dataset repeats some ids, so rows cannot be matched by them. Send the "
                "parent's rows in the parent's order."
            )
        del part.roles["id"]
    # One column of row numbers stands for the parent's models while the rows are matched.
    numbers = Column(PARENT, PARENT, np.arange(parent.rows, dtype=np.float64))
    missing = options.missing if options.missing in ("keep", "drop_rows") else None
    joined = join([LibraryPart(PARENT, [numbers], roles), part], report, missing)
    if missing == "keep" and joined.rows > parent.rows:
        ids, at = joined.roles["id"].spellings
        raise InputError(
            f"The parent dataset lacks {joined.rows - parent.rows:,} of the ids in {part.source}, "
            f"such as {ids[at[parent.rows]]!r}. Remove those rows, or add them as rows."
        )
    if not is_labelled or len(part.models) == 1:
        joined.models[1:] = _checked(joined.models[1:], joined.roles["label"], options, report)
    if taken := [model.name for model in joined.models[1:] if model.name in kept]:
        raise InputError(
            f"The parent dataset already has {listing(taken)}. Use another name or, to replace a "
            "model, list it in the option `retire_models`."
        )
    joined.models[1:] = _without_leaks(base, joined.models[1:], options, report)
    joined = drop_missing(joined, options, report)
    if missing != "keep":
        refuse_missing(joined, options)
    numbers, *models = joined.models
    if not models:
        raise InputError(f"{part.source} has no model with enough predictions. Add one.")
    rows = numbers.finite().astype(np.int64)
    readers: dict[Role, Callable[[Column], Ints]] = {"group": read_groups, "time": read_times}
    for role, read in readers.items():
        codes = parent.groups if role == "group" else parent.times
        if codes is not None and role not in roles and (sent := joined.roles.get(role)):
            _check_codes(sent, read(sent), codes[rows], role)
    scales = new_scales(base, models, options, report)
    plan = replace(Plan.of(parent, (), options), scales=scales)
    plan = plan.with_classes_of(models)
    added = read_added(base, models, plan, report, caps)
    old = parent if len(rows) == parent.rows else parent.take(rows)
    if parent.classes:
        check_percentages(models, scales, by_model(added), old.labels, options)
    names, is_kept = tuple(model.name for model in models), np.zeros(parent.rows, bool)
    is_kept[rows] = True
    # The parent's own columns, since matching may have rewritten their cells.
    facts = joined.roles | {r: c if old is parent else c.take(rows) for r, c in roles.items()}
    revision = Revision(
        replace(old, models=(*kept, *names)),
        report,
        options,
        facts if facts.keys() - roles.keys() else {},
        kept=is_kept,
        added=added,
        models=names,
        plan=plan,
    )
    return revision, facts


def _checked(
    models: list[Column], labels: Column, options: Options, report: Report
) -> list[Column]:
    """Without side columns. A constant stands for the parent's models, so a lone one is judged."""
    parent = Column(PARENT, PARENT, np.full(len(labels), 0.5))
    options = options.model_copy(update={"keep_columns": [*options.keep_columns, PARENT]})
    keyed = report.layout == "mapping"
    kept = without_side_columns([*models, parent], labels, options, report, keyed=keyed)
    if kept == [parent]:
        raise InputError(
            f"{models[0].source}: by its values, {listing(m.name for m in models)} is made from "
            "the labels or is no prediction. If it is a model, list it in `keep_columns`."
        )
    return [model for model in kept if model is not parent]


def _without_leaks(
    base: Parent, models: list[Column], options: Options, report: Report
) -> list[Column]:
    """Without those that are made from the labels and the parent's models, as a residual is."""
    assert base.sample is not None
    if base.sample.quantiles:
        return models
    rows, classes = np.flatnonzero(base.sampled), base.sample.classes
    added = {model.take(rows): model for model in models}
    old = [
        Column(PARENT, name, np.asarray(values), classes if values.ndim > 1 else None)
        for name, values in base.sample.columns.items()
        if name not in options.retire_models
    ]
    vouched = set(map(normalise_name, [*options.keep_columns, *(model.name for model in old)]))
    by_gaps = {np.isnan(m.numbers).tobytes(): m for m in added if m.numbers is not None}
    for around in (model for model in by_gaps.values() if model.width == 1):
        sample = take_sample([*old, *added], base.labels().take(rows), vouched, around)
        for column, what in find_leaks(sample) if sample else ():
            if what == COPY:  # That was judged on every row.
                continue
            fault = f"it is {what}. If it is a model, list it in `keep_columns`."
            if len(added) == 1:
                raise InputError(f"{column.place()} cannot be added: {fault}")
            report.note(f"Column {column.name!r} was left out: {fault}")
            del added[column]
    return list(added.values())


def new_scales(
    base: Parent, models: list[Column], options: Options, report: Report
) -> dict[str, Scale]:
    """As in an upload, except that a parent's logits or percentages are taken to go on."""
    if not (base.library.classes and models):
        return {}
    classes, usual = Classes(base.library.classes), base.options.values
    goes_on = usual in ("logits", "percentages")
    scales = find_scales(models, classes, options, Report() if goes_on else report)
    for model in models:
        name, numbers = model.name, model.numbers
        if options.values_by_model.get(name, options.values) or numbers is None:
            continue
        if scales[name] == "labels":
            # Zeros and ones among the parent's probabilities are probabilities too.
            if usual == "probabilities" and len(classes) == 2 and np.isin(numbers, (0, 1)).all():
                scales[name] = "probabilities"
        elif usual and goes_on and scales[name] != usual:
            report.warn(
                "misread",
                f"{name!r} was read as {usual}, like the parent dataset's models, but looks like "
                f"{scales[name]}. If that reading is wrong, add the model again and set the option "
                "`values`.",
                [name],
            )
            scales[name] = usual
    return scales


def _check_codes(sent: Column, codes: Ints, stored: Ints, role: str) -> None:
    """Compare groups or times with a parent's that are known only by their codes."""
    if not np.array_equal(codes, np.unique(stored, return_inverse=True)[1]):
        raise InputError(
            f"{sent.place()} does not agree with the parent's {role}s. Put the rows in the "
            "parent's order, or leave the column out."
        )
