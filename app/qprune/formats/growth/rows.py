"""Adding rows: they follow the parent's, and must bring all that those have."""

from dataclasses import replace

import numpy as np

from qprune.engine.library import Library
from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError, listing
from qprune.formats.assembly.library import to_quantities
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.growth.parent import FACTS, Grown, ParentDataset
from qprune.formats.growth.predictions import lengthened, read_added
from qprune.formats.layouts.joining import is_counter, row_keys
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.row_keys import append_keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Role
from qprune.formats.tables.times import read_times

_TARGET_TIMES: tuple[Role, ...] = ("target_time", "horizon")


def add_rows(
    base: ParentDataset, part: LibraryPart, options: Options, report: Report, caps: Caps
) -> Grown:
    """The parent's rows and then the new ones, for the models that are kept."""
    parent, old = base.library, base.roles()
    _check_rows(base, part, old)
    sent = {model.name: model for model in part.models}
    if lacking := [name for name in base.kept if name not in sent]:
        raise InputError(
            f"The new rows lack {listing(lacking)}. Add their predictions, or list them in "
            "the option `retire_models`."
        )
    if extra := sorted(sent.keys() - parent.models):
        if options.missing != "drop_models":
            raise InputError(
                f"The parent dataset has no predictions from {listing(extra)}. Add those models to "
                "it first, or list their columns in the option `ignore_columns`."
            )
        report.warn(
            "unclassified",
            "These models were left out, because the parent dataset has no predictions from them: "
            f"{listing(extra)}.",
        )
    part = LibraryPart(part.source, [sent[name] for name in base.kept], part.roles)
    if not part.models:
        raise InputError("options.retire_models leaves no model. Keep one or more.")
    part, options = drop_missing(part, options, report)
    refuse_missing(part, options)
    scales = {
        m.name: options.values_by_model.get(m.name, options.values) or base.scale(m.name)
        for m in part.models
    }
    added = read_added(base, part.models, scales, options, report)
    names = tuple(model.name for model in part.models)
    rows = min(parent.rows + part.rows, options.keep_rows or parent.rows + part.rows)
    before = parent.columns
    predictions = lengthened([before[name] for name in names], added, rows, caps)
    column = part.roles["label"]
    labels = (
        column.class_positions(Classes(parent.classes)) if parent.classes else to_quantities(column)
    )
    roles = _append_ids(old.get("id"), part.roles.get("id"), report)
    for role in {*FACTS, *_TARGET_TIMES} & old.keys() & part.roles.keys():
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
        quantiles=parent.quantiles,
    )
    return library, roles, scales, options


def _check_rows(base: ParentDataset, part: LibraryPart, old: dict[Role, Column]) -> None:
    if not part.rows:
        raise InputError(f"{part.source} has no rows. Send one or more.")
    if "label" not in part.roles:
        raise InputError(
            "The new rows have no labels. Send them as `labels`, or name their column in the "
            "option `label_column`."
        )
    for role, facts in FACTS.items():
        if role not in old and getattr(base.library, facts) is not None:
            raise InputError(
                f"The parent's {facts} are stored as codes only, so those of "
                "new rows cannot be compared with them. Upload all the rows as a new dataset."
            )
        if role in old and role not in part.roles:
            raise InputError(
                f"The parent dataset has {facts}, but the new rows have none. Add them, and name "
                f"their column in the option `{role}_column`."
            )
    if "target_time" in part.roles and "target_time" not in old:
        raise InputError(
            f"{part.roles['target_time'].place()} gives the time that each forecast is for, but "
            "the parent dataset has only one time per row. Send only one time column, or upload "
            "all the rows as a new dataset with both."
        )
    held = [role for role in _TARGET_TIMES if role in old]
    if base.library.known_at is not None and held[0] not in part.roles:
        raise InputError(
            f"The parent's {old[held[0]].name!r} says when each label became known, but the new "
            "rows have no such column. Add it, and the time at which each forecast was made."
        )


def _append_ids(old: Column | None, new: Column | None, report: Report) -> dict[Role, Column]:
    """The ids of all the rows, if they all have one."""
    if old is None or new is None:
        if new is not None and not new.is_unique:
            report.warn(
                "unclassified",
                f"{new.place()} repeats some ids. Each line was read as a row of its own.",
            )
        if old is not None or new is not None:
            lacking = "parent's rows" if old is None else "new rows"
            (report.note if old is None else lambda text: report.warn("unclassified", text))(
                f"The {lacking} have no ids, so the new rows could not be checked for duplicates "
                "of the parent's. Models that are added later will be matched by position."
            )
        return {}
    ids = append_keys(old, new)
    if not old.is_unique:
        report.warn(
            "unclassified",
            "The parent dataset repeats some ids, so the new rows could not be checked for "
            "duplicates of its rows.",
        )
        return {"id": ids}
    seen: dict[object, int] = {}
    for row, key in enumerate(row_keys(ids)):
        if (first := seen.setdefault(key, row)) == row:
            continue
        if is_counter(old) or is_counter(new):
            report.note(
                "The saved index only numbers the lines of its file, so it was not kept as the row "
                "id."
            )
            return {}
        fault = "is in the parent already" if first < len(old) else "appears twice"
        raise InputError(
            f"{ids.place(row)}: the id {str(key)!r} {fault}. Send each row once, or name another "
            "column in the option `id_column`."
        )
    return {"id": ids}
