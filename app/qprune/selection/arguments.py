"""Keyword arguments from Python, as a job's spec and a dataset's options."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import FilePath
from qprune.engine.results import Result
from qprune.engine.tasks import TaskName
from qprune.errors import InputError, unknown
from qprune.formats.options import Options, Scale
from qprune.spec import Spec

Model = TypeVar("Model", Spec, Options)


class SpecDict(TypedDict, total=False):
    """The fields of `Spec`: what a job is asked to do."""

    method: str
    """Such as "auto" (the default), "lattice", "eprl" or "forward_selection"."""
    params: Mapping[str, Any]
    """The method's parameters."""
    metric: str | None
    """What the score measures. Default: the method's."""
    seed: int
    """The same seed gives the same ensemble. Default: 0."""
    max_members: int | None
    """The most models that may run."""
    max_cost: float | None
    """The most that the models that run may cost together, in the unit of `costs`."""
    candidates: Sequence[str] | None
    """Choose only from these models."""
    include: Sequence[str]
    """Always keep these models."""
    exclude: Sequence[str]
    """Never use these models."""
    time_limit: float | None
    """Seconds after which the search ends with its best so far."""
    baseline: FilePath | Recipe | Result | Mapping[str, Any] | None
    """What the estimate compares with: a model's name, a recipe, its `Path` or a selection.

    Default: the best single model.
    """
    estimate: bool | None
    """Whether to estimate the score on new rows. Default: for "auto" and "cascade"."""
    continue_from: str | None
    """On a server, the id of an ended job whose search this one continues."""
    name: str | None
    """Free text."""
    operating_point: Mapping[str, Any] | None
    """One of `min_precision`, `min_recall`, `alert_rate` or `error_costs`, with its value."""
    refit_baseline: bool
    """Refit a `baseline` recipe in each fold. Set it to False if it was chosen on other rows."""
    scale_series: bool
    """Divide each series' errors by their typical size, so that large ones do not decide alone."""
    incumbent: FilePath | Recipe | Result | Mapping[str, Any] | None
    """What is deployed now: a recipe, its file, a selection or, on a server, a job's id."""
    project: str | None
    """On a server, the project to join. The job inherits its incumbent and its settings."""
    callback_url: str | None
    """On a server, an address that is sent the job in a signed POST when it ends."""


class OptionsDict(TypedDict, total=False):
    """The fields of `Options`: how to read the predictions, where they are ambiguous."""

    name: str | None
    """Free text."""
    task: TaskName | None
    """Default: guessed from the labels."""
    classes: Iterable[Any] | None
    """The classes, in the order of columns that do not name theirs."""
    positive_class: Any
    """The class whose probability a single number gives."""
    values: Scale | None
    """What a classifier's numbers are."""
    values_by_model: Mapping[str, Scale]
    """By model: what its numbers are, where that differs from `values`."""
    column_pattern: str | None
    """The headers of a model's class columns in later rows, such as "{model}_{class}"."""
    column_pattern_by_model: Mapping[str, str]
    """By model: the pattern of its headers, where that differs from `column_pattern`."""
    class_by_model: Mapping[str, Any]
    """By model: the class of its single number, where that differs from `positive_class`."""
    label_column: str | None
    """The column of labels."""
    id_column: str | None
    """The column that files are joined on."""
    model_column: str | None
    """The column that names the model of each row."""
    weight_column: str | None
    """The column of row weights."""
    group_column: str | None
    """The column of groups. Rows of a group stay in one fold."""
    time_column: str | None
    """The column of times: numbers, or ISO 8601 dates or times."""
    ignore_columns: Sequence[str]
    """Columns to leave out."""
    costs: Mapping[str, float]
    """What running each model costs, in any one unit."""
    requires: Mapping[str, Sequence[str]]
    """The inputs of each stacked model."""
    encoding: str | None
    """Of text files that are not in UTF-8, UTF-16 or Windows-1252, such as "cp1251"."""
    separator: str | None
    """The one character between the cells of a text file."""
    decimal: Literal[".", ","] | None
    """The decimal mark of text files."""
    header_row: int | None
    """The line or sheet row of the header, counting from 1. 0: there is none."""
    keep_columns: Sequence[str]
    """Columns that are models, whatever they look like."""
    score_of: Literal["positive_class", "predicted_class"] | None
    """For a model with a predicted class and one score: the class that the score is for."""
    missing: Literal["refuse", "keep", "drop_models", "drop_rows"]
    """What to do about missing or infinite predictions. Default: "refuse"."""
    metadata: Mapping[str, Mapping[str, Any]]
    """By model: a URI, a run id or the like, which the recipe carries."""
    retire_models: Sequence[str]
    """When a dataset grows: the parent's models to leave out."""
    keep_rows: int | None
    """When a dataset grows: keep only this many of the newest rows."""
    quantiles: Iterable[float] | None
    """The levels of a quantile task, in the order of values that name none."""
    target_time_column: str | None
    """The column of the time that each forecast is for. Its label is unknown until then."""
    hub_target: str | None
    """Which of a forecast hub's targets to read."""


class SelectDict(SpecDict, OptionsDict):
    """Both, for the calls that read predictions and also search."""


def split_arguments(arguments: Mapping[str, Any]) -> tuple[Spec, Options]:
    """The arguments as a spec and as options. `name` goes to both."""
    _check_names(arguments, Spec.model_fields | Options.model_fields)
    spec = parse(Spec, {k: v for k, v in arguments.items() if k in Spec.model_fields})
    return spec, parse(Options, {k: v for k, v in arguments.items() if k in Options.model_fields})


def parse(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    """The arguments as a spec alone, or as options alone."""
    _check_names(arguments, model.model_fields)
    arguments = dict(arguments)
    incumbent = arguments.get("incumbent")
    is_job_id = isinstance(incumbent, str) and re.fullmatch(r"job_\w+", incumbent)
    if isinstance(incumbent, Result | os.PathLike | str | Mapping) and not is_job_id:
        arguments["incumbent"] = _recipe("incumbent", incumbent)
    # Text is a model's name here, and a mapping is checked with the rest of the spec.
    if isinstance(arguments.get("baseline"), Result | os.PathLike):
        arguments["baseline"] = _recipe("baseline", arguments["baseline"])
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        raise InputError.of(error) from None


def _recipe(field: str, given: Result | FilePath | Mapping[str, Any]) -> Recipe:
    try:
        return given.recipe() if isinstance(given, Result) else Recipe.load(given)
    except InputError as error:
        raise InputError(f"`{field}`: {error}") from None


def _check_names(arguments: Mapping[str, Any], fields: Mapping[str, FieldInfo]) -> None:
    keywords = [name for name, field in fields.items() if not field.exclude]
    for name in arguments:
        if name not in keywords:
            raise unknown("Arguments", "argument", name, keywords)
