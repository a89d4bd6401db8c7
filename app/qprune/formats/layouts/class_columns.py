"""Columns such as `rf_cat` and `rf_dog`, gathered into one model each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import Classes, class_key, normalise_name, parse_decimal
from qprune.formats.readers.array_axes import SAMPLE_SIZE, sums_to_one
from qprune.formats.report import Report
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import names_no_model, names_probability

SEPARATORS = "_.:-/| "
_NUMBERED = re.compile(r"(?i)(.*?)(?<![^\W_])(p|pred|proba?|probability|class|label|X|c)_?(-?\d+)")


def split_header(header: str, classes: Classes) -> list[tuple[str, str]]:
    """Each way to read a header as a model and a class, the longest class first."""
    if header.endswith((")", "]")) and classes.find(header) is None:
        header = re.sub(r"\s*[(\[]([^()\[\]]*)[)\]]$", r"_\1", header)
    cuts = [
        (header[:i].rstrip(SEPARATORS), header[i + 1 :])
        for i, c in enumerate(header)
        if c in SEPARATORS
    ]
    if (numbered := _NUMBERED.fullmatch(header)) and classes.find(header) is None:
        start, _, number = numbered.groups()  # `p0`, `rf_class0`
        if not start or header[-len(number) - 1] != "_":
            cuts.insert(0, (start.rstrip(SEPARATORS), number))
    spelled = ((model, _class_of(name, classes)) for model, name in [("", header), *cuts])
    return [(model, name) for model, name in spelled if name is not None]


def _class_of(name: str, classes: Classes) -> str | None:
    """The class in a header, where R and others put a dot or `_` for a space or a hyphen."""
    if classes.find(name) is not None:
        return name
    return _by_letters(classes).get(re.sub(r"[\W_]", ".", normalise_name(name)))


@lru_cache(maxsize=1)
def _by_letters(classes: Classes) -> dict[str, str]:
    words = [name for name in classes.names if parse_decimal(name) is None]
    keys = [re.sub(r"[\W_]", ".", normalise_name(name)) for name in words]
    counts = Counter(keys)
    return {key: name for key, name in zip(keys, words, strict=True) if counts[key] == 1}


def class_groups(columns: list[Column], classes: Classes) -> dict[str, dict[Column, str]]:
    """By headers alone, the columns that each normalised name may have, with their classes."""
    groups: dict[str, dict[Column, str]] = defaultdict(dict)
    for column in columns:
        for model, name in split_header(column.name, classes) if column.width == 1 else []:
            groups[normalise_name(model)].setdefault(column, name)
    return groups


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
        spare = [c for c in loose if c not in gathered and _owner(c, groups) == model]
        group = _with_absent_classes(model, group, spare)
        if not are_probabilities(list(group)) and not _are_classes(group, classes):
            continue
        gathered |= dict.fromkeys(group, stack(model, group))
    if gathered:
        report.note(
            "Columns whose names end in a class were read as one model's values for each class."
        )
    return list(dict.fromkeys(gathered.get(column, column) for column in columns))


def _owner(column: Column, models: Collection[str]) -> str:
    """The longest of the models' names that a header starts with."""
    starts = (column.name[:i] for i, c in enumerate(column.name) if c in SEPARATORS)
    return max((start for start in starts if start in models), key=len, default="")


def _with_absent_classes(
    model: str, group: dict[Column, str], spare: list[Column]
) -> dict[Column, str]:
    """Add the columns that complete the sum: classes that the models know and the labels lack."""
    if not spare or (values := _sample(list(group))) is None:
        return group
    sums = values.sum(1)
    whole = 100 if np.median(sums) > 2 else 1
    if np.mean(sums > 1.1 * whole) > 0.05:  # so they are no part of a model's probabilities
        return group
    wider = dict(group)
    for column in spare:
        if (values := _sample([*wider, column])) is None or values.min() < 0:
            continue
        sums = values.sum(1)
        before, after = (np.abs(s / whole - 1).mean() for s in (sums - values[:, -1], sums))
        # A class that the model all but rules out changes the sum no more than rounding does.
        if after < before + (1e-3 if model else 0):
            wider[column] = column.name[len(model) :].lstrip(SEPARATORS)
    return wider if are_probabilities(list(wider)) else group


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


def mark_class(models: list[Column], classes: Classes) -> list[Column]:
    """Give a lone column such as `prob_no` or `rf_prob_0` its class.

    After other words, or beside `prob_2`, a number counts models. A numbered column loses its
    number, so that new rows can be told from those of a model that is named `prob_0`.
    """
    marked = {}
    starts = Counter(re.sub(r"[\W_]*\d+$", "", model.name) for model in models)
    for model in models if len(classes) == 2 else []:
        cuts = split_header(model.name, classes) if model.width == 1 else []
        if not cuts or model.numbers is None:
            continue
        (start, name), stem = cuts[0], re.sub(r"[\W_]*\d+$", "", model.name)
        if parse_decimal(name) is None:
            alone = names_no_model(start) and len(models) == 1
            marked[model] = replace(model, name=start if alone else model.name, classes=(name,))
        elif names_probability(stem) and starts[stem] == 1:
            is_usual = class_key(name) == 1 and min(map(class_key, classes.names), key=str) != 1
            marked[model] = replace(model, name=model.name if is_usual else stem, classes=(name,))
    found = [marked.get(model, model) for model in models]
    one_class = len({model.classes for model in found if model.width == 1}) == 1
    return [
        new if one_class or parse_decimal((new.classes or ("",))[0]) is not None else old
        for old, new in zip(models, found, strict=True)
    ]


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
    numbers = [
        column.numbers[:: len(column) // SAMPLE_SIZE + 1]
        for column in columns
        if column.numbers is not None
    ]
    if len(numbers) < len(columns):
        return None
    values = np.column_stack(numbers).astype(np.float64)
    values = values[(np.abs(values) < 1e100).all(1)]
    # Rows that were never predicted hold one fill value, and are dealt with later. Among predicted
    # classes, such a row only means that the models agree.
    if (values % 1).any():
        values = values[~((values == values[:, :1]).all(1) & (values[:, 0] <= 0))]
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
