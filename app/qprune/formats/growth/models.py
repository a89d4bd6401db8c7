"""Adding models: their rows are matched with the parent's."""

from dataclasses import replace

import numpy as np

from qprune.errors import InputError, listing
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.row_facts import read_groups
from qprune.formats.assembly.scales import check_percentages
from qprune.formats.growth.parent import GROWN, Parent, Revision
from qprune.formats.layouts.columns import without
from qprune.formats.layouts.joining import is_counter, join, row_keys
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.row_keys import PARENT, Keys, common_keys, take_keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart
from qprune.formats.tables.times import read_times


def add_models(
    base: Parent, part: LibraryPart, options: Options, report: Report, caps: Caps
) -> Revision:
    """The models that are kept and then the new ones, on the rows that match."""
    parent, kept = base.library, base.kept(options)
    roles = common_keys(base.keys) | base.facts
    roles["label"] = base.labels()
    joined = _matched(roles, part, options, report)
    if taken := [model.name for model in part.models if model.name in kept]:
        raise InputError(
            f"The parent dataset already has {listing(taken)}. Use another name or, to replace a "
            "model, list it in the option `retire_models`."
        )
    # Several models that came with labels have been through a table's checks already.
    keyed = report.layout == "mapping" or ("label" in part.roles and len(part.models) > 1)
    joined.models[1:] = _judged(base, joined, options, report, keyed=keyed)
    joined = drop_missing(joined, options, report)
    refuse_missing(joined, options)
    numbers, *models = joined.models
    if not models:
        raise InputError(f"{part.source} has no model with enough predictions. Add one.")
    rows = numbers.finite().astype(np.int64)
    if len(rows) < parent.rows:
        parent, roles = parent.take(rows), take_keys(roles, rows)
    further = {role: column for role, column in joined.roles.items() if role not in roles}
    for role in further.keys() & {"group", "time"}:  # The parent has these only as codes.
        own = (read_groups if role == "group" else read_times)(further[role])
        if (own != np.unique(getattr(parent, f"{role}s"), return_inverse=True)[1]).any():
            raise InputError(
                f"{further[role].place()} does not agree with the parent's {role}s. Put the rows "
                "in the parent's order, or leave the column out."
            )
    plan, names = base.plan_for(models, options, report), tuple(model.name for model in models)
    check_percentages(models, plan, parent.labels)
    return Revision(
        replace(parent, models=(*kept, *names)),
        report,
        plan.options,
        roles | further if further else {},
        kept=np.isin(np.arange(base.library.rows), rows),
        added=plan.read_all(LibraryPart(GROWN, models), report, caps),
        models=names,
        scales=plan.scales,
        facts=roles | further,
    )


def _matched(roles: Keys, part: LibraryPart, options: Options, report: Report) -> LibraryPart:
    """The part on the parent's rows. Its first model is a column of their numbers."""
    ids, count = roles.get("id"), len(roles["label"])
    if ids is not None and not is_counter(ids) and not {"id", "label"} & part.roles.keys():
        report.warn(
            "misread",
            "The parent dataset has ids, but the new models have none, so their rows were taken to "
            "be in the parent's order. Send the ids, and name their column in `id_column`.",
        )
    if ids is not None and "id" in part.roles and not ids.is_unique:
        if row_keys(ids) != row_keys(part.roles["id"]):
            raise InputError(
                "The parent dataset repeats some ids, so rows cannot be matched by them. Send the "
                "parent's rows in the parent's order."
            )
        del part.roles["id"]
    numbers = Column(PARENT, PARENT, np.arange(count, dtype=np.float64))
    missing = options.missing if options.missing in ("keep", "drop_rows") else None
    joined = join([LibraryPart(PARENT, [numbers], roles), part], report, missing)
    if missing == "keep" and joined.rows > count:
        names, codes = joined.roles["id"].spellings
        raise InputError(
            f"The parent dataset lacks {joined.rows - count:,} of the ids in {part.source}, such "
            f"as {names[codes[count]]!r}. Remove those rows, or add them as rows."
        )
    return joined


def _judged(
    base: Parent, part: LibraryPart, options: Options, report: Report, *, keyed: bool
) -> list[Column]:
    """The new models, less those that an upload of old and new together would leave out."""
    assert base.sample is not None
    models, labels, rows = part.models[1:], part.roles["label"], np.flatnonzero(base.sampled)
    first = models[0]
    old = [
        Column(PARENT, name, np.asarray(values), base.sample.classes if values.ndim > 1 else None)
        for name, values in base.sample.columns.items()
        if name not in options.retire_models
    ]
    vouched = [*options.keep_columns, PARENT, *(model.name for model in old)]
    options, notes = options.changed(keep_columns=vouched, missing="keep"), len(report.notes)
    if len(rows) < len(labels):
        # A counter, or a model with gaps, shows only on all the rows. With a constant in place of
        # the parent's models, even a lone one is judged.
        unclear = [m for m in models if not m.has_fractions or np.isnan(m.extremes[0])]
        beside = [*unclear, Column(PARENT, PARENT, np.full(len(labels), 0.5))]
        passing = without_side_columns(beside, labels, options, report, keyed=True)
        models = without(models, without(unclear, passing))
    sampled = {model.take(rows): model for model in models}
    left = without_side_columns([*sampled, *old], labels.take(rows), options, report, keyed=keyed)
    if not (left := [sampled[model] for model in left if model in sampled]):
        why = " ".join(report.notes[notes:] or report.warnings[-1:])
        raise InputError(f"{first.place()} is made from the labels, or is no prediction. {why}")
    return left
