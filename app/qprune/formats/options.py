"""What a sender may say about an upload, where its files cannot."""

import codecs
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue

from qprune.engine.compatibility import Arguments
from qprune.engine.tasks import TaskName
from qprune.formats.tables.forecasters import round_level
from qprune.formats.tables.names import cell_text
from qprune.text import is_storable

Scale: TypeAlias = Literal["probabilities", "percentages", "logits", "labels"]


def _storable(text: str) -> str:
    if not is_storable(text):
        raise ValueError("text may hold no NUL character and no lone surrogate")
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


Text = Annotated[str, AfterValidator(_storable)]
Encoding = Annotated[Text, AfterValidator(_codec_name)]
ClassName = Annotated[Text, BeforeValidator(lambda v: cell_text(v) if _is_scalar(v) else v)]


def _is_scalar(value: object) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()


class Options(Arguments):
    """Each is needed only where the files are ambiguous."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"label_column": "churned", "positive_class": "yes"}]},
    )

    name: Text | None = Field(None, max_length=1000, description="Free text.")
    task: TaskName | None = None
    classes: list[ClassName] | None = Field(
        None, description="The classes, in the order of columns that do not name theirs."
    )
    positive_class: ClassName | None = Field(
        None, description="The class whose probability a single number gives."
    )
    values: Scale | None = Field(None, description="What a classifier's numbers are.")
    values_by_model: dict[Text, Scale] = Field(
        default_factory=dict, description="Exceptions to `values`."
    )
    label_column: Text | None = None
    id_column: Text | None = Field(None, description="Files are joined on it.")
    model_column: Text | None = Field(None, description="Names the model of each row.")
    weight_column: Text | None = None
    group_column: Text | None = Field(None, description="Rows of a group stay in one fold.")
    time_column: Text | None = Field(None, description="Numbers, or ISO 8601 dates or times.")
    ignore_columns: list[Text] = Field(default_factory=list)
    costs: dict[Text, float] = Field(
        default_factory=dict, description="What running each model costs, in any one unit."
    )
    requires: dict[Text, list[Text]] = Field(
        default_factory=dict, description="The inputs of each stacked model."
    )
    encoding: Encoding | None = Field(
        None, description="Of text files that are not in UTF-8, UTF-16 or Windows-1252."
    )
    separator: Annotated[Text, Field(pattern=r"^[\t !#-~]$")] | None = Field(
        None, description="The one character between the cells of a text file."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of text files.")
    header_row: Annotated[int, Field(ge=0, le=1000)] | None = Field(
        None, description="The line or sheet row of the header, counting from 1. 0: there is none."
    )
    keep_columns: list[Text] = Field(
        default_factory=list, description="Columns that are models, whatever they look like."
    )
    score_of: Literal["positive_class", "predicted_class"] | None = Field(
        None, description="Whose probability a lone score beside a predicted class is."
    )
    missing: Literal["refuse", "drop_models", "drop_rows"] = Field(
        "refuse", description="What to do about missing or infinite predictions."
    )
    metadata: dict[Text, dict[Text, JsonValue]] = Field(
        default_factory=dict, description="By model: a URI, a run id or the like, for the recipe."
    )
    retire_models: list[Text] = Field(
        default_factory=list, description="When a dataset grows: the parent's models to leave out."
    )
    keep_rows: int | None = Field(
        None, ge=2, description="When a dataset grows: keep only this many of the newest rows."
    )
    quantiles: Annotated[list[float], AfterValidator(_levels)] | None = Field(
        None, description="The levels of a quantile task, in the order of values that name none."
    )
    target_time_column: Text | None = Field(
        None, description="The time that each forecast is for. Its label is unknown until then."
    )
    hub_target: Text | None = Field(None, description="Which of a forecast hub's targets to read.")

    def overrides(self) -> dict[str, Any]:
        """The fields that these replace in the options that a dataset was read with."""
        changes = self.model_dump(exclude_unset=True, exclude_none=True)
        if "values" in changes:
            # Otherwise the scales guessed for single models at upload would outrank it.
            changes.setdefault("values_by_model", {})
        return changes
