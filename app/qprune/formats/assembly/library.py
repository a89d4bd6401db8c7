"""The last step: the joined columns become a checked `Library`."""

from dataclasses import dataclass, field, replace

from qprune.engine.library import Library
from qprune.errors import InputError, listing
from qprune.formats.assembly.missing import drop_missing, refuse_missing
from qprune.formats.assembly.plan import values_of
from qprune.formats.assembly.requires import check_model_options, find_withheld
from qprune.formats.assembly.row_facts import with_row_facts
from qprune.formats.assembly.stored_options import options_to_store, usual_and_exceptions
from qprune.formats.assembly.task import check_task_options, find_plan
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.options import LABELS_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart
from qprune.text import check_text


@dataclass
class Reading:
    """A library, and how it was read."""

    library: Library
    report: Report
    options: Options
    """The caller's, with the plan filled in, so that new rows are read as the upload was."""
    roles: Keys = field(default_factory=dict)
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
    if (column := part.roles.get("label")) is None:
        models = listing(model.name for model in part.models)
        raise InputError(f"There are no labels: {part.source} has only {models}. {LABELS_ADVICE}")
    column.check_single()
    if part.rows < 2:
        raise InputError(f"{part.source} has too few rows to compare models on. Send two or more.")
    caps.check("models", len(part.models), part.source)
    caps.check("rows", part.rows, part.source)
    check_names(part.models, caps)
    check_model_options([model.name for model in part.models], options)
    check_task_options(options)
    part = drop_missing(part, options, report)
    try:
        plan, labels = find_plan(part.roles["label"], part.models, options, report, caps)
        predictions = plan.read_all(part, report, caps)
    except InputError:
        refuse_missing(part, options)  # Looking only now spares a sound upload one more pass.
        raise
    names, classes = tuple(model.name for model in part.models), plan.classes.names
    values = values_of(plan.scales) if classes else None
    library = Library(plan.task, names, classes, predictions, labels, values, quantiles=plan.levels)
    options = plan.options.changed(task=plan.task, **usual_and_exceptions("values", plan.scales))
    options = options_to_store(options, part, names)
    library = with_facts(library, part.roles, options, report)
    if (ids := part.roles.get("id")) is not None and not ids.is_unique:
        report.warn(
            "misread",
            f"{ids.place()} repeats some ids, and each line was read as a row of its own. If lines "
            "with the same id belong together, name that column in the option `group_column`.",
        )
    report.findings += find_findings(library)
    return Reading(library, report, options, part.roles)


def with_facts(library: Library, roles: Keys, options: Options, report: Report) -> Library:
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
        check_text(f"The name of {model.place()}", model.name)
        if (first := seen.setdefault(model.name, model)) is not model:
            where = " and ".join(dict.fromkeys([first.source, model.source]))
            raise InputError(f"Two models in {where} are named {model.name!r}. Rename one.")
