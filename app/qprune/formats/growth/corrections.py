"""Taking a batch back, and correcting its labels."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import InputError, listing
from qprune.formats.growth.parent import Parent, Revision, as_names, usable_options
from qprune.formats.layouts.joining import is_counter
from qprune.formats.layouts.roles import check_named_columns, labels_part
from qprune.formats.pipeline import Upload
from qprune.formats.readers.array_axes import orient_labels
from qprune.formats.report import Report
from qprune.formats.row_keys import find_keys, take_keys
from qprune.formats.tables.table import Column

_OPTIONS = {"id_column", "label_column", "ignore_columns"}


def take_back(parent: Parent, batch: int) -> Revision:
    """The parent without one of its batches."""
    kept = np.ones(parent.library.rows, bool)
    kept[parent.rows_of(batch)] = False
    rows = np.flatnonzero(kept)
    library, facts = parent.library.take(rows), take_keys(parent.facts, rows)
    return Revision(library, Report(), parent.options, kept=kept, facts=facts).settled()


def correct_labels(parent: Parent, batch: int, upload: Upload) -> Revision:
    """The parent with new labels in one batch."""
    given, report = upload.options, upload.report
    if unused := given.overrides().keys() - _OPTIONS:
        raise InputError(
            f"options: a correction of labels does not take {listing(sorted(unused))}. It takes "
            f"{listing(sorted(_OPTIONS))}."
        )
    tables = orient_labels(upload.tables, upload.caps)
    options = usable_options(parent.options.changed(**given.overrides()), given, tables)
    check_named_columns(tables, options)
    part = labels_part(tables[0], options, report)
    if not part.rows:
        raise InputError(f"{part.source} has no rows. Send one or more.")
    column, sent, known = part.roles["label"], part.roles.get("id"), parent.keys[batch].get("id")
    if sent is not None and is_counter(sent) and (known is None or not is_counter(known)):
        sent = None  # A saved index only numbers the lines of its file.
    elif sent is None and known is not None and len(tables[0].columns) > 1:
        report.warn(
            "misread",
            f"The batch has ids, but none were found in {part.source}, so its labels were taken to "
            "be in the batch's order. Send the ids, and name their column in `id_column`.",
        )
    if sent is None and len(column) != parent.sizes[batch]:
        raise InputError(
            f"The batch has {parent.sizes[batch]:,} rows, but {part.source} has {len(column):,}. "
            "Send a label for every row in the batch's order, or send the rows' ids too."
        )
    rows = np.arange(len(column)) if sent is None else _rows_with(known, sent)
    labels = parent.library.labels.copy()
    labels[parent.rows_of(batch)][rows] = parent.read_labels(as_names(column, options))
    library, kept = replace(parent.library, labels=labels), np.ones(len(labels), bool)
    revision = Revision(library, report, parent.options, kept=kept, facts=parent.facts)
    return replace(revision, corrected=batch).settled()


def _rows_with(known: Column | None, sent: Column) -> Ints:
    """The batch's row for each id that was sent."""
    if known is None or not known.is_unique:
        fault = "has no ids" if known is None else "repeats some ids"
        raise InputError(
            f"The batch {fault}, so rows cannot be matched by {sent.place()}. Send a label for "
            "every row in the batch's order, without ids."
        )
    (matches, firsts), rows = find_keys(known, sent), np.full(len(sent), -1)
    rows[matches[matches >= 0]] = np.flatnonzero(matches >= 0)
    if rows.min() < 0:
        row, (names, codes) = int(rows.argmin()), sent.spellings
        fault = "is not in this batch" if firsts[row] == row else "appears twice"
        raise InputError(
            f"{sent.place(row)}: the id {names[codes[row]]!r} {fault}. Send each id once, to the "
            "batch that has it."
        )
    return rows
