"""The conventions of each tool that saves predictions. Patterns match a whole header or name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from qprune.formats.layouts.tool_codes import decode_mljar, decode_weka
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Table

Decoder: TypeAlias = Callable[[Table, Options, Report], Table]
NOTHING = "(?!)"


@dataclass(frozen=True)
class Tool:
    """How to recognise a tool's table, and what its columns are."""

    name: str
    signature: tuple[str, ...]
    """Headers that must all be there."""
    values: tuple[str, ...]
    """The predictions, best first. A pattern's group is the column's class."""
    class_headers: bool = False
    """Whether probabilities stand under the bare names of classes. They come before `values`."""
    id: str = NOTHING
    label: str = NOTHING
    finds_outcome: bool = False
    """Whether the labels may have any header, as the one column that is fixed for each row."""
    model: tuple[str, ...] = ()
    """Columns that name the model. A name from the first is used even if it is the only one."""
    tunes: bool = False
    """Whether all other columns are tuning values, and each combination is a model."""
    repeat: str = NOTHING
    """Columns that tell a row's repeats apart."""
    unused: str = NOTHING
    """Columns that would pass for an id or a tuning value."""
    decode: Decoder | None = None
    """Spells out cells that hold codes."""


TOOLS = (
    Tool(
        "caret",
        signature=("pred|obs", "rowIndex|Resample", "pred|rowIndex", "obs|rowIndex"),
        values=("pred",),
        class_headers=True,
        id="rowIndex",
        label="obs",
        model=("model|model_name|method",),
        tunes=True,
        repeat="Resample",
        unused=r"|X|\.\.\.1|Unnamed: 0|weights",
    ),
    Tool(
        "tidymodels",
        signature=(r"\.pred(_.+)?",),
        values=(r"\.pred", r"\.pred_(?!class$)(.+)", r"\.pred_class"),
        id=r"\.row",
        finds_outcome=True,
        model=("wflow_id", "model|model_name", r"\.config"),
        repeat=r"id\d?",
        unused=r"|\.iter|preproc|\.case_weights",
    ),
    Tool(
        "Weka",
        signature=("inst#", "predicted"),
        values=("distribution", "predicted"),
        label="actual",
        model=("model|model_name",),
        decode=decode_weka,
    ),
    Tool(
        "LENS or datasink",
        signature=("prediction", "bag", "classifier"),
        values=("prediction",),
        label="label",
        model=("classifier", "bag"),
    ),
    Tool(
        "Spark",
        signature=("prediction|probability", "features|rawPrediction"),
        values=("probability", "prediction"),
        label="label",
        model=("model|model_name",),
    ),
    Tool(
        "H2O",
        signature=("predict", r"p-?\d+"),
        values=(r"p(-?\d+)",),
        model=("model|model_name|model_id",),
    ),
)
"""Tables that match none are read by the general rules, as AutoGluon's and eipy's are."""

DECODERS: tuple[Decoder, ...] = (decode_mljar,)
"""For tools whose tables are plain but for their codes. Each leaves other tables as they are."""

RUN_FILES = re.compile(r"predictions_(out_of_folds|validation|ensemble)(\.\w+)*")
"""mljar's predictions, which lie in a folder for each model among much else."""

SIDE_TABLES = (
    ("name", "model_type", "metric_value"),  # mljar's leaderboard
    ("model", "score_val"),  # AutoGluon's
    ("model_id", "rmse", "mse"),  # H2O's
    ("feature", ".*importance"),
    (r"\.metric", r"\.estimator"),  # tidymodels' metrics
)
"""Signatures of tables that are saved beside predictions and hold none."""
