"""Adding rows: they follow the parent's, and may lack some models or bring new ones."""

import re
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from qprune.engine.library import Library
from qprune.errors import InputError, listing
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.plan import to_quantities
from qprune.formats.growth.parent import FACTS, GROWN, Parent, Revision
from qprune.formats.layouts.joining import is_counter
from qprune.formats.options import LABELS_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys, append_keys, find_keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Role

_NUMBER = re.compile(r"\d+")


def add_rows(
    base: Parent, part: LibraryPart, options: Options, report: Report, caps: Caps
) -> Revision:
    """The parent's rows and then the new ones, for the models that are kept."""
    parent, kept, sent = base.library, base.kept(options), {model.name for model in part.models}
    _check_rows(base, part)
    part = replace(part, models=_senders(kept, part, options, report))
    part = drop_missing(part, options, report)
    refuse_missing(part, options)
    senders = tuple(model.name for model in part.models)
    if set(senders).isdisjoint(kept):
        raise InputError(
            f"The new rows have no prediction from {listing(kept)}. Add some, or upload them anew."
        )
    plan = base.plan_for(part.models, options, report)
    added = plan.read_all(LibraryPart(GROWN, part.models), report, caps)
    if options.missing == "drop_models":
        kept = [name for name in kept if name in senders or name not in sent]
    labels = np.concatenate([parent.labels, base.read_labels(part.roles["label"])])
    keys = {role: part.roles[role] for role in base.facts if role in part.roles}
    if "weight" in keys:
        keys["weight"] = replace(keys["weight"], cells=to_quantities(keys["weight"]))
    models, none = tuple(dict.fromkeys([*kept, *senders])), np.empty((0, len(labels)))
    return Revision(
        Library(parent.task, models, parent.classes, none, labels, quantiles=parent.quantiles),
        report,
        plan.options,
        keys | _new_ids(base, part.roles.get("id"), report),
        kept=np.ones(parent.rows, bool),
        added=added,
        senders=senders,
        scales=plan.scales,
        facts={role: append_keys(base.facts[role], column) for role, column in keys.items()},
    )


def _senders(kept: list[str], part: LibraryPart, options: Options, report: Report) -> list[Column]:
    """The batch's models: those that the dataset keeps, in its order, and then new ones."""
    if not kept:
        raise InputError("options.retire_models leaves no model. Keep one or more.")
    sent = {model.name: model for model in part.models}
    lacking = [name for name in kept if name not in sent]
    new = [name for name in sent if name not in kept and name not in options.retire_models]
    if len(lacking) == len(kept) or (lacking and options.missing == "refuse"):
        raise InputError(
            f"The new rows lack {listing(lacking)}. Add their predictions, or list them in "
            "the option `retire_models`."
        )
    if new and options.missing == "refuse":
        raise InputError(
            f"The parent dataset has no predictions from {listing(new)}. Set the option `missing` "
            "to 'keep', or list their columns in the option `ignore_columns`."
        )
    if lacking and (unvouched := [name for name in new if name not in options.keep_columns]):
        _check_spelling(lacking, unvouched, report)
    if new and options.missing == "drop_models":
        message = "These models were left out, because the parent dataset has no predictions from"
        report.warn("left_out", f"{message} them: {listing(new)}.")
        new = []
    return [sent[name] for name in (*kept, *new) if name in sent]


def _check_spelling(lacking: list[str], new: list[str], report: Report) -> None:
    """Refuse a new name that is nearly a lacking one. Another number marks another version."""
    for name in new:
        alike = {
            old.lower(): old for old in lacking if _NUMBER.findall(old) == _NUMBER.findall(name)
        }
        if close := get_close_matches(name.lower(), alike, 1, 0.8):
            raise InputError(
                f"The new rows lack {alike[close[0]]!r} and bring {name!r}, which looks like a "
                "misspelling. Correct it or, if it is a new model, list it in `keep_columns`."
            )
    report.warn(
        "misread",
        f"A batch lacks {listing(lacking)} and brings {listing(new)}. If a model was only renamed, "
        "take the batch back, and send it with the old name.",
        [*lacking, *new],
    )


def _check_rows(base: Parent, part: LibraryPart) -> None:
    old = base.facts
    if not part.rows:
        raise InputError(f"{part.source} has no rows. Send one or more.")
    if "label" not in part.roles:
        raise InputError(f"The new rows have no labels. {LABELS_ADVICE}")
    for role in FACTS:
        if role not in old and getattr(base.library, f"{role}s") is not None:
            raise InputError(
                f"The parent's {role}s are stored as codes only, so those of new rows cannot be "
                "compared with them. Upload all the rows as a new dataset."
            )
        if role in old and role not in part.roles:
            raise InputError(
                f"The parent dataset has {role}s, but the new rows have none. Add them, and name "
                f"their column in the option `{role}_column`."
            )
    due: Role = "target_time" if "target_time" in old | part.roles else "horizon"
    is_needed = due in old and base.library.known_at is not None
    if (is_needed and due not in part.roles) or (due == "target_time" and due not in old):
        raise InputError(
            f"{(old | part.roles)[due].place()} says when each label became known. Either both the "
            "parent dataset and the new rows must have such a column, or neither. Send the "
            "parent's columns of times, or upload all the rows as a new dataset."
        )


def _new_ids(base: Parent, new: Column | None, report: Report) -> Keys:
    """The new rows' ids, which no row of the parent may have."""
    known = [keys["id"] for keys in base.keys if "id" in keys]
    unchecked = (
        "no ids, so the new rows could not be checked for duplicates of the parent's. Models that "
        "are added later will be matched by position."
    )
    if new is None:
        if len(known) == len(base.keys):
            report.warn("misread", f"The new rows have {unchecked}")
        return {}
    repeats = f"{new.place()} repeats some ids. Each line was read as a row of its own."
    if not known:
        report.note(f"The parent's rows have {unchecked}")
        if not new.is_unique:
            report.warn("misread", repeats)
        return {"id": new}
    matches, firsts = find_keys(old := append_keys(*known), new)
    is_repeat = (firsts != np.arange(len(new))) | np.isin(np.arange(len(new)), matches)
    if not is_repeat.any():
        return {"id": new}
    if not old.is_unique:
        report.warn("misread", repeats)
        return {"id": new}
    if is_counter(old) or is_counter(new):
        report.note(
            "The saved index only numbers the lines of its file, so it was not kept as the row id."
        )
        return {}
    row, (names, codes) = int(is_repeat.argmax()), new.spellings
    fault = "is in the parent already" if firsts[row] == row else "appears twice"
    raise InputError(
        f"{new.place(row)}: the id {names[codes[row]]!r} {fault}. Send each row once, or name "
        "another column in the option `id_column`."
    )
