"""Columns such as `rf_cat` and `rf_dog`, gathered into one model each."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import Classes, parse_decimal
from qprune.errors import listing
from qprune.formats.readers.array_axes import SAMPLE_SIZE, sums_to_one
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import names_no_model

SEPARATORS = "_.:-/| "
_NUMBERED = re.compile(r"(?:p|pred|proba?|class_?|X)(-?\d+)")
_DECISION = re.compile(r"(y_?)?(pred(ict(ed|ions?)?|s)?|hat)(_(class|label))?|label_pred")
_OWN_DECISION = re.compile(r"(.+?)[_. ](pred(ict(ed|ion)?)?(_class|_label)?|class|label)")


def split_header(header: str, classes: Classes) -> list[tuple[str, str]]:
    """Each way to read a header as a model and a class, the longest class first."""
    if classes.find(header) is None and (numbered := _NUMBERED.fullmatch(header)):
        header = numbered[1]
    if header.endswith((")", "]")):
        header = re.sub(r"\s*[(\[]([^()\[\]]*)[)\]]$", r"_\1", header)
    cuts = [
        (header[:i].rstrip(SEPARATORS), header[i + 1 :])
        for i, c in enumerate(header)
        if c in SEPARATORS
    ]
    return [cut for cut in [("", header), *cuts] if classes.find(cut[1]) is not None]


def stack(name: str, columns: dict[Column, str]) -> Column:
    """One model from its columns, each with its class."""
    first = next(iter(columns))
    # A missing value is found later, when the option `missing` can deal with it.
    arrays = [c.finite() if c.numbers is None else c.numbers for c in columns]
    if (cells := as_matrix(arrays)) is None:
        cells = np.column_stack(arrays)
    return replace(first, name=name, cells=cells, classes=tuple(columns.values()))


def as_matrix(arrays: list[np.ndarray]) -> np.ndarray | None:
    """A view of arrays as columns, if they are evenly spaced in one matrix, as a CSV file's are."""
    first, steps = arrays[0], set(np.diff([array.ctypes.data for array in arrays]).tolist())
    alike = all(
        a.base is first.base
        and (a.shape, a.strides, a.dtype) == (first.shape, first.strides, first.dtype)
        for a in arrays
    )
    if first.base is None or first.ndim > 1 or not alike or len(steps) != 1:
        return None
    shape, strides = (len(first), len(arrays)), (*first.strides, *steps)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)


def gather_class_columns(columns: list[Column], classes: Classes, report: Report) -> list[Column]:
    """Replace each model's class columns by one column, in the place of the first."""
    columns = gather_numbered(columns, classes)
    groups: dict[str, dict[Column, str]] = defaultdict(dict)
    loose = []
    for column in columns:
        cuts = split_header(column.name, classes) if column.width == 1 else []
        for model, name in cuts:
            groups[model].setdefault(column, name)  # `rf_-1` is for -1, not for 1.
        if not cuts and column.width == 1:
            loose.append(column)
    gathered: dict[Column, Column] = {}
    for model, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        if len(group) < 2 or any(column in gathered for column in group):
            continue
        if not are_probabilities(list(group)):
            # The labels may lack a class that the models know.
            wider = group | {
                c: c.name[len(model) :].lstrip(SEPARATORS)
                for c in loose
                if c not in gathered
                and (not model or re.match(re.escape(model) + r"[\W_]", c.name))
            }
            if len(wider) > len(group) and are_probabilities(list(wider)):
                group = wider
            elif not _are_classes(group, classes):
                continue
        gathered |= dict.fromkeys(group, stack(model, group))
    if gathered:
        report.note(
            "Columns whose names end in a class were read as one model's values for each class."
        )
    return list(dict.fromkeys(gathered.get(column, column) for column in columns))


def gather_numbered(columns: list[Column], classes: Classes) -> list[Column]:
    """Gather columns that count the classes from 0, where the classes have other names."""
    counted = Classes([str(i) for i in range(len(classes))])
    if all(classes.find(name) is not None for name in counted.names):
        return columns
    groups: dict[str, dict[int | None, Column]] = defaultdict(dict)
    for column in columns:
        for model, name in split_header(column.name, counted) if column.width == 1 else []:
            groups[model][counted.find(name)] = column
    gathered: dict[Column, Column] = {}
    for model, group in groups.items():
        if len(group) == len(classes) > 1 and are_probabilities(list(group.values())):
            own = stack(model, {group[i]: "" for i in range(len(classes))})
            gathered |= dict.fromkeys(group.values(), replace(own, classes=None))
    return list(dict.fromkeys(gathered.get(column, column) for column in columns))


def without_decision(models: list[Column], classes: Classes, report: Report) -> list[Column]:
    """Leave out a model's predicted class where it stands beside that model's probabilities."""
    spread = {model.name for model in models if model.width > 1}
    own = [
        m
        for m in models
        if m.width == 1
        and (suffixed := _OWN_DECISION.fullmatch(m.name))
        and suffixed[1] in spread
        and m.numbers is None
    ]
    if own:
        report.note(
            f"Predicted classes beside probabilities were left out: {listing(m.name for m in own)}."
        )
        return [model for model in models if model not in own]
    decisions = [
        m
        for m in models
        if m.width == 1
        and _DECISION.fullmatch(header_key(m.name))
        and (m.numbers is None or (m.numbers == m.numbers.round()).all())
    ]
    rest = [model for model in models if model not in decisions]
    if len(decisions) != 1 or not rest:
        return models
    if len(rest) > 1 and not (all(m.width == 1 for m in rest) and are_probabilities(rest)):
        return models
    prefixes = [rest[0].name, *(model for model, _ in split_header(rest[0].name, classes))]
    if len(rest) == 1 and not any(map(names_no_model, prefixes)):
        return models
    report.note(f"Column {decisions[0].name!r} was left out: the probabilities beside it say more.")
    return rest


def mark_class(models: list[Column], classes: Classes) -> list[Column]:
    """Give a lone column such as `prob_no` its class. A number there may count something else."""
    marked = []
    for model in models:
        cuts = split_header(model.name, classes) if model.width == 1 and len(classes) == 2 else []
        if cuts and parse_decimal(cuts[0][1]) is None and model.numbers is not None:
            name = cuts[0][0] if names_no_model(cuts[0][0]) and len(models) == 1 else model.name
            marked.append(replace(model, name=name, classes=(cuts[0][1],)))
        else:
            marked.append(model)
    one_class = len({model.classes for model in marked if model.width == 1}) == 1
    return marked if one_class else models


def parse_lists(column: Column) -> Column:
    """Text such as `[0.2, 0.8]` as numbers, if every row has as many."""
    if not column.is_text or not len(column) or not str(column.cells[0]).startswith("["):
        return column
    items = pc.split_pattern_regex(pc.utf8_trim(column.cells, "[] "), r"[,;\s]+")
    if len(pc.unique(pc.list_value_length(items))) > 1:
        return column
    try:
        numbers = pc.list_flatten(items).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return column
    cells = numbers.reshape(len(column), -1)
    return replace(column, cells=cells if cells.shape[1] > 1 else cells[:, 0])


def _sample(columns: list[Column]) -> np.ndarray | None:
    numbers = [column.numbers[:SAMPLE_SIZE] for column in columns if column.numbers is not None]
    if len(numbers) < len(columns):
        return None
    values = np.column_stack(numbers).astype(np.float64)
    values = values[(np.abs(values) < 1e100).all(1)]
    return values if len(values) else None


def are_probabilities(columns: list[Column]) -> bool:
    """Whether the columns could be one model's probabilities or percentages."""
    values = _sample(columns)
    return values is not None and any(sums_to_one(values, 1, total) for total in (1, 100))


def _are_classes(group: dict[Column, str], classes: Classes) -> bool:
    """Whether columns that do not sum to 1 are still one model: logits, or a fault to report."""
    if all(c.numbers is None for c in group):
        return False
    if any(parse_decimal(name) is None for name in group.values()):
        return True
    # `nb.0` and `nb.1` may be two bags of a learner. Bags rise together, and classes compete.
    values = _sample(list(group))
    if len(group) != len(classes) or values is None or (values == values.round()).all():
        return False
    if len(group) == 2:
        return bool(values.min() < 0 and values.sum(1).var() < 0.5 * values.var(0).sum())
    return bool(values.sum(1).var() < 1.5 * values.var(0).sum())
