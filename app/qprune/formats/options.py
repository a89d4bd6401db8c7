"""What a sender may say about an upload, where its files cannot."""

import codecs
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue

from qprune.engine.picklable import Picklable
from qprune.engine.tasks import TaskName
from qprune.formats.tables.forecasters import round_level
from qprune.formats.tables.names import cell_text
from qprune.text import is_storable

Scale: TypeAlias = Literal["probabilities", "percentages", "logits", "labels"]

LABELS_ADVICE = "Send the labels as `labels`, or name their column in the option `label_column`."
MISSING_ADVICE = "or set the option `missing` to 'keep', 'drop_models' or 'drop_rows'"


def _storable(text: str) -> str:
    if not is_storable(text):
        raise ValueError("text must not hold a NUL character or invalid Unicode (a lone surrogate)")
    return text


def _codec_name(name: str) -> str:
    try:
        "a".encode(name)  # Unlike `codecs.lookup`, this refuses codecs such as base64.
    except (LookupError, ValueError):
        raise ValueError(
            f"{name!r} is not a text encoding. Name one such as 'utf-8', 'cp1251' or 'shift_jis'"
        ) from None
    return codecs.lookup(name).name


def _levels(levels: list[float]) -> list[float]:
    levels = [round_level(level) for level in levels]
    if not levels or len(set(levels)) < len(levels) or not all(0 < q < 1 for q in levels):
        raise ValueError("list levels between 0 and 1, each once, such as [0.1, 0.5, 0.9]")
    return levels


def _class_name(value: object) -> object:
    is_scalar = isinstance(value, int | float) or getattr(value, "shape", None) == ()
    return cell_text(value) if is_scalar else value


Text = Annotated[str, AfterValidator(_storable)]
ClassName = Annotated[Text, BeforeValidator(_class_name)]


class Options(Picklable):
    """How to read an upload, and facts about its models. Most uploads need no options."""

    model_config = ConfigDict(
        extra="forbid",
        use_attribute_docstrings=True,
        json_schema_extra={"examples": [{"label_column": "churned", "positive_class": "yes"}]},
    )

    name: Text | None = Field(None, max_length=1000)
    """A name for the dataset, in free text."""
    task: TaskName | None = None
    """The kind of prediction. By default it is inferred from the labels and the values."""
    classes: list[ClassName] | None = None
    """The class names, in the order of any probability columns that do not name their class."""
    positive_class: ClassName | None = None
    """In a binary task, the class whose probability a model's single number gives."""
    class_by_model: dict[Text, ClassName] = Field(default_factory=dict)
    """Overrides `positive_class` for the models that it names."""
    column_pattern: Text | None = None
    """The headers of a model's class columns in later rows, such as `{model}_{class}`. The upload
    sets it."""
    column_pattern_by_model: dict[Text, Text] = Field(default_factory=dict)
    """Overrides `column_pattern` for the models that it names."""
    values: Scale | None = None
    """What the classifiers' values are. By default this is inferred for each model."""
    values_by_model: dict[Text, Scale] = Field(default_factory=dict)
    """Overrides `values` for the models that it names."""
    label_column: Text | None = None
    """The column that holds the true labels."""
    id_column: Text | None = None
    """The column that identifies each row. Rows of different files are matched by it."""
    model_column: Text | None = None
    """In a long table, the column that names the model of each line."""
    weight_column: Text | None = None
    """The column of row weights. No weight may be negative."""
    group_column: Text | None = None
    """The column of each row's group, such as a customer or a series."""
    time_column: Text | None = None
    """The column of each row's time, as numbers or dates. For forecasts, it is the time at which
    the forecast was made."""
    ignore_columns: list[Text] = Field(default_factory=list)
    """Columns to leave out."""
    costs: dict[Text, float] = Field(default_factory=dict)
    """The cost of running each model, all in the same unit. The default cost is 1."""
    requires: dict[Text, list[Text]] = Field(default_factory=dict)
    """For each stacked model, the models whose predictions it takes as input."""
    encoding: Annotated[Text, AfterValidator(_codec_name)] | None = None
    """The encoding of text files, such as `cp1251`. By default it is detected."""
    separator: Annotated[Text, Field(pattern=r"^[\t !#-~]$")] | None = None
    """The character between the cells of a text file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of text files."""
    header_row: Annotated[int, Field(ge=0, le=1000)] | None = None
    """The line or sheet row on which the header starts, counting from 1. Use 0 if there is no
    header."""
    keep_columns: list[Text] = Field(default_factory=list)
    """Columns to read as models, even if they look like ids, labels, errors or bounds."""
    score_of: Literal["positive_class", "predicted_class"] | None = None
    """If a model gives a predicted class and one score, the class whose probability that score
    is."""
    missing: Literal["refuse", "keep", "drop_models", "drop_rows"] = "refuse"
    """Whether to refuse missing or infinite predictions, to keep them as gaps, or to leave out the
    models or the rows that have them. A forecast hub's files, and additions to a dataset, keep them
    by default."""
    metadata: dict[Text, dict[Text, JsonValue]] = Field(default_factory=dict)
    """Any JSON about each model, such as a URI or a run id. It is copied into recipes."""
    retire_models: list[Text] = Field(default_factory=list)
    """When adding models or rows to a dataset, its existing models to leave out."""
    keep_rows: int | None = Field(None, ge=2)
    """When adding models or rows to a dataset, how many of the newest rows to keep."""
    quantiles: Annotated[list[float], AfterValidator(_levels)] | None = None
    """The quantile levels, in the order of each row's values. If the files name their levels, this
    selects among them."""
    target_time_column: Text | None = None
    """The column of the time that each forecast is for. The row's label is unknown until then."""
    hub_target: Text | None = None
    """The target to read, if a forecast hub's files hold several."""

    def changed(self, **fields: Any) -> Self:
        """A copy with other values in these fields."""
        return self.model_copy(update=fields)

    def scale_of(self, model: str) -> Scale | None:
        """What a model's values are said to be."""
        return self.values_by_model.get(model, self.values)

    def overrides(self) -> dict[str, Any]:
        """The fields that these replace in the options that a dataset was read with."""
        changes = self.model_dump(exclude_unset=True, exclude_none=True)
        if "values" in changes:
            # Otherwise the scales guessed for single models at upload would outrank it.
            changes.setdefault("values_by_model", {})
        return changes
