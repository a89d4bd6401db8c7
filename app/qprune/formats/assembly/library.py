"""The last step: the joined columns become a checked `Library`."""

from dataclasses import dataclass, field, replace

import numpy as np

from qprune.engine.arrays import by_model
from qprune.engine.library import Library
from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError, listing
from qprune.formats.assembly.column_patterns import pattern_options
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.plan import Plan, options_to_store
from qprune.formats.assembly.quantiles import find_levels
from qprune.formats.assembly.requires import check_model_options, find_withheld
from qprune.formats.assembly.row_facts import with_row_facts
from qprune.formats.assembly.scales import (
    check_percentages,
    find_scales,
    values_of,
)
from qprune.formats.assembly.task import (
    check_class_codes,
    check_task_options,
    find_classes,
    find_positive,
    find_task,
    is_regression,
)
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.options import LABELS_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Role
from qprune.text import is_storable


@dataclass
class Reading:
    """A library, and how it was read."""

    library: Library
    report: Report
    options: Options
    """The caller's, with the plan filled in, so that new rows are read as the upload was."""
    roles: dict[Role, Column] = field(default_factory=dict)
    """The columns that are no models, as they were sent."""


def assemble(part: LibraryPart, options: Options, report: Report, caps: Caps) -> Reading:
    """Check a part and settle what its values mean."""
    if options.retire_models or options.keep_rows is not None:
        raise InputError(
            "The options `retire_models` and `keep_rows` apply only when models or rows are added "
            "to a dataset. Leave them out."
        )
    if not part.models:
        raise InputError(f"{part.source} holds no model. Add each model's predictions by name.")
    if "label" not in part.roles:
        raise InputError(
            f"There are no labels: {part.source} has only {listing(m.name for m in part.models)}. "
            + LABELS_ADVICE
        )
    if part.rows < 2:
        raise InputError(f"{part.source} has too few rows to compare models on. Send two or more.")
    caps.check("models", len(part.models), part.source)
    caps.check("rows", part.rows, part.source)
    check_names(part.models, caps)
    check_model_options([model.name for model in part.models], options)

    labels = part.roles["label"]
    if labels.width > 1:
        raise InputError(
            f"{labels.place()} has {labels.width} values per row. Give each row one label."
        )
    check_task_options(options)
    sent, part = part, drop_missing(part, options, report)
    try:
        library, plan = _read_values(part, options, report, caps)
    except InputError:
        # Looking only now spares a sound upload one more pass over its values.
        if options.missing != "keep":
            refuse_missing(part, options)
        raise
    gone = {model.name for model in sent.models}.difference(library.models)
    planned = plan.as_options() | pattern_options((), options, part.models)
    stored = options_to_store(options, planned, sent, gone)
    library = with_facts(library, part.roles, stored, report)
    if (ids := part.roles.get("id")) is not None and not ids.is_unique:
        report.warn(
            "misread",
            f"{ids.place()} repeats some ids, and each line was read as a row of its own. If lines "
            "with the same id belong together, name that column in the option `group_column`.",
        )
    report.findings += find_findings(library)
    return Reading(library, report, stored, part.roles)


def with_facts(
    library: Library, roles: dict[Role, Column], options: Options, report: Report
) -> Library:
    """The library with what these columns say of its rows, and the options of its models."""
    return replace(
        with_row_facts(library, roles, options, report),
        costs=dict(options.costs),
        requires={name: tuple(dict.fromkeys(inputs)) for name, inputs in options.requires.items()},
        withheld=find_withheld(list(library.models), options, report),
    )


def check_names(models: list[Column], caps: Caps) -> None:
    """Refuse model names that are empty, repeated or unfit to store."""
    seen: dict[str, Column] = {}
    for model in models:
        caps.check("name_length", len(model.name), f"A model's name in {model.source}")
        if not model.name:
            raise InputError(f"{model.source} has a model with no name. Name it, or remove it.")
        if not is_storable(model.name):
            raise InputError(
                f"{model.place()}: the name holds a NUL character or invalid Unicode (a lone "
                "surrogate). Rename it."
            )
        if (first := seen.setdefault(model.name, model)) is not model:
            where = " and ".join(dict.fromkeys([first.source, model.source]))
            raise InputError(f"Two models in {where} are named {model.name!r}. Rename one.")


def _read_values(
    part: LibraryPart, options: Options, report: Report, caps: Caps
) -> tuple[Library, Plan]:
    if options.task == "quantile":
        order = tuple(find_levels(part.models, options))
        plan = Plan("quantile", level_order=order, levels=tuple(sorted(order)))
    elif is_regression(part.roles["label"], part.models, options, report):
        plan = Plan("regression")
    else:
        check_class_codes(part.roles["label"], part.models, options, report)
        return _classification(part, options, report, caps)
    names = tuple(model.name for model in part.models)
    targets = np.array(part.roles["label"].finite(), np.float64)
    predictions = plan.read_all(part, report, caps)
    return Library(plan.task, names, (), predictions, targets, quantiles=plan.levels), plan


def _classification(
    part: LibraryPart, options: Options, report: Report, caps: Caps
) -> tuple[Library, Plan]:
    models, label_column = part.models, part.roles["label"]
    order, labels = find_classes(label_column, models, options, report, caps)
    task = find_task(label_column, order, options)
    scales = find_scales(models, order, options, report)
    unnamed = [m for m in models if not m.classes and scales[m.name] != "labels"]
    if not options.classes and any(model.width > 1 for model in unnamed):
        report.note(
            "The probability columns do not name their classes, so they were read in the order "
            f"{listing(order.names)}. Set `classes` to change that."
        )
    classes = order
    scores = [m for m in models if m.width == 1 and scales[m.name] != "labels"]
    if task.has_threshold and find_positive(order, labels, scores, options, report) == 0:
        classes, labels = Classes(order.names[::-1]), 1 - labels

    positive = classes.names[1] if task.has_threshold else None
    plan = Plan(task.name, classes, order, positive, scales, options.class_by_model)
    plan = plan.with_classes_of(models)
    predictions = plan.read_all(part, report, caps)
    check_percentages(models, scales, by_model(predictions), labels, options)
    values = values_of(scales)
    return Library(task.name, tuple(scales), classes.names, predictions, labels, values), plan
