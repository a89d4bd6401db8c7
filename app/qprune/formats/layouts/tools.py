"""Each tool's conventions, by which its tables become plain ones. Patterns match whole headers."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts.class_columns import are_probabilities
from qprune.formats.layouts.long_tables import average_repeats, group_codes, split_long_table
from qprune.formats.layouts.roles import find_column, find_id, stated_roles
from qprune.formats.layouts.sample import FEWEST_ROWS
from qprune.formats.layouts.tool_codes import decode_weka
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, Role, Table
from qprune.formats.tables.vocabulary import (
    is_bookkeeping,
    is_id_header,
    is_label_header,
    says_prediction,
)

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
    decode: Callable[[Table, Options, Report], Table] | None = None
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
        "mlr3",
        signature=("row_ids?", "response"),
        values=(r"prob\.(.+)", "response"),
        id="row_ids?",
        label="truth",
        model=("learner_id|learner|model",),
        repeat="iteration",
    ),
    Tool(
        "PyCaret",
        signature=("prediction_label",),
        values=(r"prediction_score_(.+)", r"prediction_(label|confidence)"),
        finds_outcome=True,
        model=("model|model_name",),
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


def _model_before_class(headers: list[str]) -> list[str]:
    """`.pred_<class>_<member>`: the class is the part after which the same members follow."""
    tails = [h.removeprefix(".pred_").split("_") for h in headers if h.startswith(".pred_")]
    counts = Counter("_".join(words[i:]) for words in tails for i in range(1, len(words)))
    renamed = {}
    # After a member's own numbers, a lone 0 needs a word to show that it is a class.
    word = ["prob"] if {words[0] for words in tails} == {"0"} else []
    for words in tails:
        cut = next((i for i in range(1, len(words) - 2) if counts["_".join(words[i:])] > 1), 1)
        renamed[".pred_" + "_".join(words)] = "_".join(words[cut:] + word + words[:cut])
    return [renamed.get(header, header) for header in headers]


def _has_pycaret_2_headers(table: Table, options: Options) -> bool:
    """Whether `Label` is a prediction, as `Score` or features show. Elsewhere it is the labels."""
    label = next((c for c in table.columns if c.name == "Label" and c.width == 1), None)
    scores = [c for c in _matching(table.columns, "(?-i:Score)(_.+)?") if c.width == 1]
    numbers = [c.numbers for c in scores if c.numbers is not None]
    if not label or options.label_column == "Label":
        return False
    if label.has_fractions:
        return label is table.columns[-1] and _follows_features(label, table.columns[:-1])
    if not numbers:
        return False
    values, (names, codes) = np.column_stack(numbers), label.spellings
    if values.min() < 0 or values.max() > 1:
        return False
    if (
        len(numbers) == 1
        and values.min() >= 1 / max(2, len(names), len(options.classes or ())) - 1e-4
    ):
        return True
    # With `raw_score`, and before PyCaret 2.2, scores are for fixed classes. Unless another column
    # could hold the labels, those are the scores of a perfect model.
    others = [c for c in table.columns if c not in (label, *scores) and not is_id_header(c.name)]
    chosen = values.argmax(1) if len(numbers) > 1 else values[:, 0] >= 0.5
    clear = np.abs(values.max(1) - 0.5) > 1e-4
    pairs = np.unique(np.column_stack([codes, chosen])[clear], axis=0)
    return bool(others) and len(pairs) == len(names) == len(set(pairs[:, 1]))


def _follows_features(label: Column, columns: list[Column]) -> bool:
    """Whether at least half of the numbers before `Label` are too far from it to predict it."""
    if label.numbers is None or any(says_prediction(c.name) for c in columns):
        return False
    others = (c.numbers for c in columns if not (is_id_header(c.name) or is_bookkeeping(c.name)))
    alike = [own for own in others if own is not None and own.shape == label.numbers.shape]
    errors = np.array([np.nanmean((label.numbers - own) ** 2) for own in alike])
    far = errors > 4 * np.nanvar(label.numbers)
    return len(label) >= FEWEST_ROWS and len(far) > 1 and bool(0.5 <= far.mean() < 1)


SIDE_TABLES = (
    ("name", "model_type", "metric_value"),  # mljar's leaderboard
    ("model", "score_val"),  # AutoGluon's
    ("model_id", "rmse", "mse"),  # H2O's
    ("feature", ".*importance"),
    (r"\.metric", r"\.estimator"),  # tidymodels' metrics
)
"""Signatures of tables that are saved beside predictions and hold none."""


def has_headers(table: Table, patterns: tuple[str, ...]) -> bool:
    """Whether each pattern matches some column."""
    return all(_matching(table.columns, pattern) for pattern in patterns)


def is_side_table(table: Table) -> bool:
    """Whether a table describes models, and holds no predictions."""
    return any(has_headers(table, signature) for signature in SIDE_TABLES)


def apply_conventions(table: Table, options: Options, report: Report) -> Table:
    """The table under the usual headers, if stacks or PyCaret wrote it."""
    names = [column.name for column in table.columns]
    if has_headers(table, (r"\.pred_.+_.+_\d+_\d+",)):
        report.layout, names = "stacks", _model_before_class(names)
        report.note("By its headers, the upload was read as an export of stacks.")
    elif _has_pycaret_2_headers(table, options):
        names = [
            re.sub("^(Label$|Score(?=_|$))", lambda m: f"prediction_{m[0].lower()}", n)
            for n in names
        ]
    if "prediction_label" in names:
        names = ["prediction_confidence" if n == "prediction_score" else n for n in names]
    columns = [
        c if c.name == n else replace(c, name=n) for c, n in zip(table.columns, names, strict=True)
    ]
    return replace(table, columns=columns)


def find_tool(table: Table) -> Tool | None:
    """The tool that wrote a table, if it has conventions of its own."""
    return next((tool for tool in TOOLS if has_headers(table, tool.signature)), None)


def to_plain_tables(
    table: Table, tool: Tool, options: Options, report: Report, caps: Caps
) -> list[Table]:
    """A table for each model, with its roles stated and one line for each row."""
    report.layout = tool.name
    report.note(f"By its headers, the upload was read as an export of {tool.name}.")
    if tool.decode:
        table = tool.decode(table, options, report)
    roles = stated_roles(table, options)
    stated: dict[Role, str] = {"id": tool.id, "label": tool.label}
    for role, pattern in stated.items():
        if found := _matching(table.columns, pattern):
            roles.setdefault(role, found[0])
    rest = [c for c in table.columns if c not in roles.values()]
    used, values = _values(rest, roles.get("label"), tool, options)
    if not values:
        raise InputError(f"{table.source} has {tool.name}'s headers but no predictions. Add them.")
    chosen = find_column(rest, options.model_column) if options.model_column else None
    by = [chosen] if chosen else []
    by += [c for pattern in tool.model for c in _matching(rest, pattern) if c is not chosen]
    repeats = _matching(rest, tool.repeat) if "id" in roles else []
    idle = _matching(rest, "|".join((tool.unused, *tool.values)))
    rest = [c for c in rest if c not in {*used, *by, *repeats, *idle}]

    if "id" not in roles and (ids := find_id(rest)) is not None:
        lines = group_codes([*by, ids]).max(initial=0) + 1
        if ids.is_unique or lines == len(ids) or not _matching([ids], tool.repeat):
            roles["id"] = ids
            rest.remove(ids)
    if "label" not in roles and (label := _outcome(rest, roles, values, tool)) is not None:
        roles["label"] = label
        rest.remove(label)
    for role in stated.keys() & roles.keys():
        what = "row id" if role == "id" else "labels"
        report.note(f"Column {roles[role].name!r} was read as the {what}.")
    if rest and not tool.tunes:
        report.note(
            "These columns were left out, because they are not predictions: "
            f"{listing(c.name for c in rest)}."
        )
    plain = replace(table, columns=values, roles=roles)
    headed = bool(by) and (by[0] is chosen or bool(_matching(by[:1], tool.model[0])))
    tuning = rest if tool.tunes else []
    return [
        average_repeats(own, own_repeats, report)
        for own, own_repeats in split_long_table(
            plain, by, tuning, repeats, report, caps, headed=headed
        )
    ]


def _matching(columns: list[Column], pattern: str) -> list[Column]:
    compiled = re.compile(pattern, re.IGNORECASE)
    return [column for column in columns if compiled.fullmatch(column.name)]


def _values(
    columns: list[Column], label: Column | None, tool: Tool, options: Options
) -> tuple[list[Column], list[Column]]:
    """The columns with the predictions, and the same under the headers of a plain table."""
    if tool.class_headers and (found := _class_columns(columns, label, tool, options)):
        return found, [replace(c, name=f"prediction_{c.name}") for c in found]
    for pattern in tool.values:
        if found := _matching(columns, pattern):
            lone = re.fullmatch(pattern, found[0].name, re.IGNORECASE) if len(found) == 1 else None
            if lone and lone.groups() and found[0].has_fractions:
                return found, [replace(found[0], name="prediction", classes=(lone[1],))]
            return found, [
                replace(c, name="_".join(["prediction", *match.groups()]))
                for c in found
                if (match := re.fullmatch(pattern, c.name, re.IGNORECASE))
            ]
    return [], []


def _class_columns(
    columns: list[Column], label: Column | None, tool: Tool, options: Options
) -> list[Column]:
    spelled = [*([label] if label else []), *_matching(columns, tool.values[-1])]
    names = [name for c in spelled if c.numbers is None for name in c.distinct[0]]
    names += [name for c in spelled[:1] if c.is_text and not names for name in c.distinct[0]]
    classes = Classes([*names, *(options.classes or ())])
    at = [i for i, column in enumerate(columns) if classes.find(column.name) is not None]
    if not at:
        return []
    # A class that no row has lies next to the others.
    for before, after in ((0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)):
        if are_probabilities(run := columns[max(0, at[0] - before) : at[-1] + 1 + after]):
            return run
    return [columns[i] for i in at]


def _outcome(
    columns: list[Column], roles: dict[Role, Column], values: list[Column], tool: Tool
) -> Column | None:
    """The labels, if just one column can be them."""
    usual = [column for column in columns if is_label_header(column.name)]
    if usual or not tool.finds_outcome:
        return usual[0] if len(usual) == 1 else None
    found = [c for c in columns if c.width == 1 and group_codes([c]).any()]
    if (ids := roles.get("id")) is not None:
        rows = group_codes([ids]).max(initial=0)
        found = [c for c in found if group_codes([ids, c]).max(initial=0) == rows]
    if len(found) > 1 and len(values) > 1:
        names = {normalise_name(c.name.removeprefix("prediction_")) for c in values}
        found = [
            c for c in found if c.is_text and set(map(normalise_name, c.cells.to_pylist())) <= names
        ]
    return found[0] if len(found) == 1 else None
