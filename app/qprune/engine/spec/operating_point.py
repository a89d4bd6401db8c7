"""An operating point: the rule by which a classifier's probabilities become decisions."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from qprune.engine.arrays import Floats
from qprune.engine.recipe.inputs import Classes
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown

_Share: TypeAlias = Annotated[float, Field(gt=0, le=1, strict=True)]
_Class: TypeAlias = Annotated[str, BeforeValidator(str)]
_Cost: TypeAlias = Annotated[float, Field(ge=-1e100, le=1e100, strict=True)]
_Costs: TypeAlias = Mapping[str, Mapping[str, float]]
_PLACE = "`operating_point.error_costs`"


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class OperatingPoint(TypedDict, total=False):
    """Exactly one of these. `error_costs` is by true class, and then by predicted class."""

    min_precision: _Share
    min_recall: _Share
    alert_rate: _Share
    error_costs: dict[_Class, dict[_Class, _Cost]]


def _has_one_rule(point: OperatingPoint) -> OperatingPoint:
    if len(point) != 1:
        raise ValueError(f"give exactly one of {listing(OperatingPoint.__annotations__)}")
    return point


OneOperatingPoint: TypeAlias = Annotated[OperatingPoint, AfterValidator(_has_one_rule)]


def rule_of(point: OperatingPoint) -> tuple[str, Any]:
    """Its one key, with the value."""
    return next(iter(point.items()))


def check_operating_point(point: OperatingPoint, summary: Summary) -> None:
    """Refuse an operating point that has no meaning for this library."""
    task, (rule, value) = TASKS[summary.task], rule_of(point)
    if summary.classes is None:
        raise InputError(
            f"`operating_point` needs classes, and a {task.name} task has none. Leave it out."
        )
    if "error_costs" in point:
        cost_matrix(value, summary.classes)
    elif not task.has_threshold:
        raise InputError(
            f"`operating_point`: `{rule}` needs two classes, and there are "
            f"{len(summary.classes)}. Use `error_costs`."
        )


def costs_by_position(costs: _Costs, names: Sequence[str]) -> dict[tuple[int, int], float]:
    """The listed costs, by the positions of the true and the predicted class."""
    classes = Classes(names)

    def positions(given: Mapping[str, Any]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for name, value in given.items():
            if (position := classes.find(name)) is None:
                raise unknown(_PLACE, "class", name, names)
            if position in found:
                raise InputError(f"{_PLACE} names {names[position]!r} twice. Name it once.")
            found[position] = value
        return found

    return {
        (true, predicted): float(cost)
        for true, row in positions(costs).items()
        for predicted, cost in positions(row).items()
    }


def cost_matrix(costs: _Costs, names: Sequence[str]) -> Floats:
    """[true, predicted]. An error that is not listed costs 1, and a right decision 0."""
    matrix = 1 - np.eye(len(names))
    for cell, cost in costs_by_position(costs, names).items():
        matrix[cell] = cost
    extra = matrix - matrix.diagonal()[:, None]
    if extra.min() < 0:
        true, predicted = np.argwhere(extra < 0)[0]
        raise InputError(
            f"{_PLACE}: on a row of {names[true]!r}, predicting {names[predicted]!r} costs less "
            "than being right. Give costs and not rewards, by true class and then predicted class."
        )
    if not extra.any():
        raise InputError(
            f"{_PLACE}: no error costs more than being right. Give at least one a higher cost."
        )
    return matrix
