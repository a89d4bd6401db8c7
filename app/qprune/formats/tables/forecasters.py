"""How each forecasting tool heads its frames. Patterns match whole headers, in any case."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

MEAN, POINT, MEDIAN = -1.0, -2.0, -3.0
"""In place of a level, the kinds of point forecast. A `POINT` may be a mean or a median."""
POINTS = {"mean": MEAN, "median": MEDIAN, "point": POINT}

_NOTHING = "(?!)"
_LEVEL = r"(?P<level>(0?\.|0,)\d+)"
"""A spreadsheet takes the header `0.1` for a number, and may save it with a decimal comma."""


@dataclass(frozen=True)
class Forecaster:
    """How to recognise a tool's frames, and what their columns are. Choices are best first."""

    name: str
    signature: tuple[str, ...]
    """Headers that must all be there."""
    series: tuple[str, ...]
    """Those that are there name the series together."""
    date: tuple[str, ...]
    """The time that a forecast is for."""
    cutoff: tuple[str, ...]
    """The time at which it was made."""
    observed: tuple[str, ...]
    """The labels, in the frame or in a table of their own."""
    values: tuple[str, ...] = ()
    """Columns of forecasts. `read_header` explains the groups."""
    parameters: str = _NOTHING
    """Columns that describe a model's distribution, and forecast nothing."""
    others_are_models: bool = False
    """Whether any other column is a model's point forecast."""
    long: tuple[str, str, str] | None = None
    """With a line for each value: the columns of its kind, of its level and of the value."""
    target: str = _NOTHING
    """Names the quantity that is forecast, where a frame may hold several."""
    file_prefix: str = _NOTHING
    """What stands before the model in a file's name."""


_AUTOGLUON = Forecaster(
    "AutoGluon-TimeSeries",
    signature=("item_id", "timestamp", r"mean|0[.,]\d+"),
    series=("item_id",),
    date=("timestamp",),
    cutoff=("cutoff",),
    observed=("target",),
    values=(rf"((?P<model>.+)_)?({_LEVEL}|(?P<point>mean))",),
)

_HUB = Forecaster(
    "a forecast hub",
    signature=("output_type_id", "value"),
    series=("location", "age_group", "scenario_id"),
    date=("target_end_date", "target_date", "date"),
    cutoff=("reference_date", "origin_date", "forecast_date"),
    observed=("oracle_value", "observation", "value"),
    long=("output_type", "output_type_id", "value"),
    target="target",
    file_prefix=r"\d{4}-\d\d-\d\d-",
)

FORECASTERS = (
    _HUB,
    replace(
        _HUB, signature=("quantile", "value", "target_end_date"), long=("type", "quantile", "value")
    ),
    Forecaster(
        "Nixtla",
        signature=("unique_id", "ds"),
        series=("unique_id",),
        date=("ds",),
        cutoff=("cutoff",),
        observed=("y",),
        values=(
            r"(?P<model>.+)-(?P<side>lo|hi)-(?P<width>\d\d?(\.\d+)?)",
            r"(?P<model>.+)-(?P<point>median)",
            r"(?P<model>.+)-q-(?P<percent>\d\d?)",
            rf"(?P<model>.+)[-_]ql-?{_LEVEL}",
        ),
        parameters=r".+-(loc|scale|df|logits|total_count|log_mu|beta_[lr]"
        r"|(mu|std|lambda|weight|probs|total_count|spline_knot|spline_height|quantile_knot)[-_]\d+)",
        others_are_models=True,
    ),
    _AUTOGLUON,
    # Several models side by side, as `pd.concat(frames, axis=1)` puts them.
    replace(_AUTOGLUON, signature=("item_id", "timestamp", ".+_mean", r".+_0\.\d+")),
)

PLAIN_LEVELS = (rf"((?P<model>.+?)[-_ ])?q?{_LEVEL}",)
"""In any other table of a quantile task: `rf_0.1`, `rf_q0.1`, or `0.1` in a file for each model."""

_INDEXED = [tool for tool in FORECASTERS if not tool.long]
SERIES_HEADERS = {name for tool in _INDEXED for name in tool.series}
KEY_HEADERS = {name for tool in _INDEXED for name in (*tool.series, *tool.date, *tool.cutoff)}
"""What the tools keep in a pandas index."""


def find_forecaster(headers: Iterable[object]) -> Forecaster | None:
    """The tool whose frames have these headers."""
    names = {str(header).lower() for header in headers}
    for tool in FORECASTERS:
        if tool.signature[0] in names and all(
            any(re.fullmatch(pattern, name) for name in names) for pattern in tool.signature
        ):
            return tool
    return None


def read_header(header: str, patterns: tuple[str, ...]) -> tuple[str, float] | None:
    """The model that a header names, or "", and its level or kind of point forecast.

    A pattern gives a `point`, a `level`, a `percent`, or the `side` and `width` of an interval.
    """
    match = next(filter(None, (re.fullmatch(p, header, re.IGNORECASE) for p in patterns)), None)
    if match is None:
        return None
    found = {group: text for group, text in match.groupdict().items() if text}
    model = found.get("model", "")
    if "point" in found:
        return model, POINTS[found["point"].lower()]
    if "side" in found:
        level = 0.5 + float(found["width"]) / (200 if found["side"].lower() == "hi" else -200)
    elif "percent" in found:
        level = float(found["percent"]) / 100
    else:
        level = float(found["level"].replace(",", "."))
    return (model, round_level(level)) if level > 0 else None


def round_level(level: float) -> float:
    """A level without the noise of arithmetic or of float32, so that equal levels compare equal."""
    return round(level, 7)
