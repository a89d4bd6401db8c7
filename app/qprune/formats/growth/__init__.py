"""A library with more models or more rows, which are read as its own were."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.library import check_names
from qprune.formats.assembly.missing import refuse_unlabelled
from qprune.formats.assembly.requires import check_model_options
from qprune.formats.assembly.stored_options import options_to_store, with_planned_columns
from qprune.formats.assembly.task import check_task_options
from qprune.formats.growth.models import add_models
from qprune.formats.growth.parent import FACTS, Parent, Revision, as_names, usable_options
from qprune.formats.growth.rows import add_rows
from qprune.formats.options import Options
from qprune.formats.pipeline import Upload, with_stated
from qprune.formats.readers.array_axes import orient
from qprune.formats.report import Report
from qprune.formats.row_keys import PARENT
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import LibraryPart, Table

Addition: TypeAlias = Literal["models", "rows"]

_BY_MODEL = ("costs", "requires", "metadata", "class_by_model")
_NOT_INHERITED = {"retire_models", "keep_rows", "values", "values_by_model"}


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

    def read(self, upload: Upload) -> Revision:
        """The parent with what the upload adds."""
        # What a file states of itself, such as the order of its classes, outranks the parent.
        base, own, tables = self.base, with_stated(self.given, upload.tables), upload.tables
        self._check_options(own)
        options, report, caps = self._merged(own), upload.report, upload.caps
        # Models come and go, so only the request itself can have gaps refused.
        keeps_unasked = options.missing == "refuse" and "missing" not in self.given.overrides()
        options = options.changed(missing="keep") if keeps_unasked else options
        if self.adds == "models" and not upload.label_tables:
            tables = orient(tables, [Table(PARENT, [base.labels()])], report, caps)
        known = base.kept(own) if self.adds == "rows" else []
        upload.tables = with_planned_columns(tables, known, base.library.classes, options)
        upload.options = usable_options(options, own, upload.tables + upload.label_tables, known)
        if self.adds == "models":  # A model may take the name of one that it retires.
            upload.options.retire_models = []
        part = upload.join(base.library)
        self._check_part(part, options, report, caps)
        if "label" in part.roles:
            part.roles["label"] = as_names(part.roles["label"], options)
            if keeps_unasked:
                refuse_unlabelled(part, options)
        add = add_models if self.adds == "models" else add_rows
        revision = add(base, part, options, report, caps)
        # `/predict` reads every model in one way, which stays the parent's.
        fixed = base.options.model_dump(include={"classes", "positive_class", "quantiles"})
        stored = revision.options.changed(**fixed, missing=self.options.missing)
        revision.options = options_to_store(stored, part, revision.library.models, base.kept(own))
        if options.keep_rows is None or options.keep_rows >= revision.library.rows:
            return revision.settled()
        return replace(revision.newest(options.keep_rows).settled(), untrimmed=revision.settled())

    def _merged(self, own: Options) -> Options:
        fields, kept = self.base.options.model_dump(exclude=_NOT_INHERITED), {*self.base.kept(own)}
        changes = self.given.overrides() | own.overrides()
        for option in _BY_MODEL:
            inherited = {model: value for model, value in fields[option].items() if model in kept}
            changes[option] = inherited | getattr(own, option)
        return Options.model_validate(fields | changes)

    def _check_options(self, own: Options) -> None:
        parent, classes = self.base.library, Classes(self.base.library.classes)
        for name in (name for name in own.retire_models if name not in parent.models):
            raise unknown("options.retire_models", "model", name, parent.models)
        positions = Counter(map(classes.find, own.classes or parent.classes))
        for option, agrees in {
            "task": own.task in (None, parent.task),
            "quantiles": not own.quantiles or {*parent.quantiles} <= {*own.quantiles},
            "classes": positions == Counter(range(len(classes))),
        }.items():
            if not agrees:
                raise InputError(
                    f"options.{option} is {getattr(own, option)!r}, but the parent dataset has "
                    f"{getattr(parent, option)!r}. Leave it out, or upload a new dataset."
                )
        check_task_options(own.changed(task=parent.task))
        choices = parent.classes if parent.task == "binary" else ()
        if own.positive_class is not None and Classes(choices).find(own.positive_class) is None:
            raise unknown("options.positive_class", "class", own.positive_class, choices)

    def _check_part(self, part: LibraryPart, options: Options, report: Report, caps: Caps) -> None:
        check_names(part.models, caps)
        if "group" in part.roles and self.base.library.groups is None and not options.group_column:
            del part.roles["group"]
            report.note("The groups were left out, because the parent dataset has none.")
        for role in FACTS:
            if role in part.roles and getattr(self.base.library, f"{role}s") is None:
                raise InputError(
                    f"{part.roles[role].place()} gives {role}s, but the parent dataset has none. "
                    "Leave them out, or upload a new dataset in which every row has them."
                )
        kept, sent = self.base.kept(options), [model.name for model in part.models]
        gone = set(options.retire_models).difference(sent if self.adds == "models" else ())
        for stack, inputs in options.requires.items():
            if needed := sorted(gone.intersection(inputs)):
                raise InputError(
                    f"options.retire_models: {stack!r} requires {listing(needed)}. Retire it too."
                )
        check_model_options(list(dict.fromkeys(kept + sent)), options)
