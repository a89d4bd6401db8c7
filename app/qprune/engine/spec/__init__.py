"""A spec: what a caller asks of a run."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from qprune.engine.recipe import Recipe
from qprune.engine.spec.operating_point import OneOperatingPoint


class Spec(BaseModel):
    """A method, its parameters and its limits. `resolve` fills in what is left out."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    method: str = Field("auto", description="One of `GET /v1/methods`.")
    params: dict[str, Any] = Field(default_factory=dict, description="The method's parameters.")
    metric: str | None = Field(None, description="What `score` measures. Default: the method's.")
    seed: int = Field(0, ge=0, lt=2**63)
    max_members: int | None = Field(None, ge=1, description="The most models that may run.")
    max_cost: float | None = Field(
        None,
        ge=0,
        description="The most that the models may cost together. For `cascade`, the mean per row.",
    )
    candidates: list[str] | None = Field(None, description="Choose only from these models.")
    include: list[str] = Field(default_factory=list, description="Always keep these models.")
    exclude: list[str] = Field(default_factory=list, description="Never use these models.")
    time_limit: float | None = Field(
        None, gt=0, description="Seconds after which the job succeeds with its best so far."
    )
    baseline: str | Recipe | None = Field(
        None, description="What the estimate compares with. Default: the best single model."
    )
    estimate: bool | None = Field(
        None,
        description="Whether to estimate the score on new rows. Default: true for `auto` and "
        "`cascade`.",
    )
    operating_point: OneOperatingPoint | None = Field(
        None, description="How probabilities become decisions. Default: what suits the metric."
    )
    refit_baseline: bool = Field(
        True,
        description="Whether the estimate also refits a `baseline` recipe in each fold. Set it to "
        "false if all the rows are new to that recipe.",
    )
    scale_series: bool = Field(
        False,
        description="Divide the errors of each series (group) by their typical size, so that large "
        "series do not decide alone. Needs groups, and a regression or quantile task.",
    )
    incumbent: Recipe | None = Field(None, description="What is deployed now.")

    @field_validator("method", "params", "include", "exclude", "scale_series", mode="before")
    @classmethod
    def _default_for_null(cls, value: Any, info: ValidationInfo) -> Any:
        """Null stands for the default."""
        field = cls.model_fields[str(info.field_name)]
        return field.get_default(call_default_factory=True) if value is None else value
