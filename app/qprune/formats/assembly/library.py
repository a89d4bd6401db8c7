"""The last step: the joined columns become a checked `Library`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from qprune.engine.arrays import Floats, Predictions, as_codes, by_model
from qprune.engine.library import Library
from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError, listing
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.quantiles import find_levels, refuse_reversed, to_quantiles
from qprune.formats.assembly.requires import check_model_options, find_withheld
from qprune.formats.assembly.row_facts import with_row_facts
from qprune.formats.assembly.scales import (
    check_percentages,
    find_scales,
    to_probabilities,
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
from qprune.formats.layouts.class_columns import as_matrix
from qprune.formats.options import Options
from qprune.formats.readers.array_axes import sum_tolerance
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
    """With the guesses filled in, so that new rows are read as the upload was."""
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
            "Send the labels as `labels`, or name their column in the option `label_column`."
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
    part, options = drop_missing(part, options, report)
    try:
        library, options = _read_values(part, options, report, caps)
    except InputError:
        # Looking only now spares a sound upload one more pass over its values.
        refuse_missing(part, options)
        raise
    library = replace(
        with_row_facts(library, part.roles, options, report),
        costs=dict(options.costs),
        requires={name: tuple(dict.fromkeys(inputs)) for name, inputs in options.requires.items()},
        withheld=find_withheld(list(library.models), options, report),
    )
    if (ids := part.roles.get("id")) is not None and not ids.is_unique:
        report.warn(
            "misread",
            f"{ids.place()} repeats some ids, and each line was read as a row of its own. If lines "
            "with the same id belong together, name that column in the option `group_column`.",
        )
    if ids is not None and ids.name:
        options = options.model_copy(update={"id_column": options.id_column or ids.name})
    report.findings += find_findings(library)
    return Reading(library, report, options, part.roles)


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


def to_quantities(model: Column) -> Floats:
    """One regression model's values."""
    if model.width > 1:
        raise InputError(
            f"{model.place()} has {model.width} values per row, but the task is regression. Give "
            "each row one number. If the values are quantiles, list their levels in the option "
            "`quantiles`."
        )
    return model.finite()


def _read_values(
    part: LibraryPart, options: Options, report: Report, caps: Caps
) -> tuple[Library, Options]:
    if options.task == "quantile":
        return _quantile(part, options, report, caps)
    check_class_codes(part.roles["label"], part.models, options, report)
    if is_regression(part.roles["label"], part.models, options, report):
        return _regression(part, caps), options.model_copy(update={"task": "regression"})
    return _classification(part, options, report, caps)


def _allocate(part: LibraryPart, row_shape: tuple[int, ...], caps: Caps) -> Floats:
    shape = (len(part.models), part.rows, *row_shape)
    caps.check("cells", int(np.prod(shape)), part.source)
    single = all(not m.is_text and m.cells.dtype.str[1:] == "f4" for m in part.models)
    return np.empty(shape, np.float32 if single else np.float64)


def _matrix(
    part: LibraryPart, row_shape: tuple[int, ...], read: Callable[[Column], Predictions], caps: Caps
) -> Floats:
    """What `read` makes of each model. A matrix that it leaves as it was sent is not copied."""
    matrix = _allocate(part, row_shape, caps)  # It takes no memory until it is written.
    unchanged: list[Floats] = []
    for i, model in enumerate(part.models):
        values = read(model)
        if len(unchanged) == i and values is model.numbers:
            unchanged.append(values)
        else:
            matrix[i] = values
    view = as_matrix(unchanged) if len(unchanged) == len(matrix) else None
    if view is not None and view.T.flags.c_contiguous and view.dtype == matrix.dtype:
        return view.T
    for i, values in enumerate(unchanged):
        matrix[i] = values
    return matrix


def _regression(part: LibraryPart, caps: Caps) -> Library:
    targets = np.array(part.roles["label"].finite(), np.float64)
    predictions = _matrix(part, (), to_quantities, caps)
    return Library("regression", tuple(m.name for m in part.models), (), predictions, targets)


def _quantile(
    part: LibraryPart, options: Options, report: Report, caps: Caps
) -> tuple[Library, Options]:
    order = find_levels(part.models, options)
    levels = tuple(sorted(order))
    targets = np.array(part.roles["label"].finite(), np.float64)
    predictions = _allocate(part, (len(levels),), caps)
    for i, model in enumerate(part.models):
        predictions[i] = to_quantiles(model, order, levels, report)
        refuse_reversed(model, predictions[i])
    names = tuple(model.name for model in part.models)
    library = Library("quantile", names, (), predictions, targets, quantiles=levels)
    return library, options.model_copy(update={"quantiles": order})


def _classification(
    part: LibraryPart, options: Options, report: Report, caps: Caps
) -> tuple[Library, Options]:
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

    def read(model: Column) -> Predictions:
        tolerance = sum_tolerance(len(order))
        return to_probabilities(model, scales[model.name], task, order, classes, tolerance)

    values = values_of(scales)
    predictions: Predictions | None = None
    if values == "labels" and task.sums_to_one:
        caps.check("cells", len(models) * part.rows, part.source)
        predictions = as_codes([read(model) for model in models])
    if predictions is None:
        predictions = _matrix(part, task.row_shape(len(order)), read, caps)
    check_percentages(models, scales, by_model(predictions), labels, options)

    usual = Counter(scales.values()).most_common(1)[0][0]
    library = Library(task.name, tuple(scales), classes.names, predictions, labels, values)
    settled = {
        "task": library.task,
        "classes": list(order.names),
        "positive_class": classes.names[1] if task.has_threshold else None,
        "values": usual,
        "values_by_model": {name: scale for name, scale in scales.items() if scale != usual},
    }
    return library, options.model_copy(update=settled)
