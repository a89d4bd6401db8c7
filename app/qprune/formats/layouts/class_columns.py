"""Columns such as `rf_cat` and `rf_dog`, or `rf_0.1` and `rf_0.9`, gathered into one model each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import Classes, class_key, normalise_name, parse_decimal
from qprune.formats.layouts.columns import replaced
from qprune.formats.readers.array_axes import SAMPLE_SIZE, sums_to_one
from qprune.formats.report import Report
from qprune.formats.tables.forecasters import PLAIN_LEVELS, read_header
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import names_no_model, names_probability

SEPARATORS = "_.:-/| "
_NUMBERED = re.compile(r"(?i)(?<![^\W_])(p|pred|proba?|probability|class|label|X|c)(?=-?\d)")
"""What may stand before a class with no separator, as in `p0` and `rf_class0`."""
_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]")
_MOST_WORDS = 12
"""After a class, so that a very long header takes little time."""
_COUNTED = re.compile(r"(?i)(?<![^\W_])(model|fold|seed|bag|run)[\W_]$")


def split_header(header: str, classes: Classes) -> list[tuple[str, str]]:
    """Each way to read a header as a model and a class: the last and longest class first."""
    return [(_without_class(before, after), name) for before, name, after in _cuts(header, classes)]


def _without_class(before: str, after: str) -> str:
    return (before.rstrip(SEPARATORS) + after).rstrip(SEPARATORS) if before else after[1:]


def _cuts(header: str, classes: Classes) -> list[tuple[str, str, str]]:
    """Each class in a header, with what stands before and after it."""
    starts = {0}
    if classes.find(header) is None:
        header = _BRACKETS.sub(lambda m: f"_{m[1]}" if _class_of(m[1], classes) else m[0], header)
        starts |= {match.end() for match in _NUMBERED.finditer(header)}
    gaps = [i for i, c in enumerate(header) if c in SEPARATORS]
    points = {match.start() for match in re.finditer(r"(?<=\d)\.(?=\d)", header)}
    return [
        (header[:start], name, header[end:])
        for end in [len(header), *gaps[::-1][:_MOST_WORDS]]
        for start in sorted({*starts, *(i + 1 for i in gaps)})
        if start < end and (end == len(header) or not points & {start - 1, end})  # `lr_0.1_prob`
        if (name := _class_of(header[start:end], classes)) is not None
    ]


def _class_of(name: str, classes: Classes) -> str | None:
    """The class in a header, where R and others put a dot or `_` for a space or a hyphen."""
    if classes.find(name) is not None:
        return name
    words = _by_letters(classes)
    return words.get(re.sub(r"[\W_]", ".", normalise_name(name))) if words else None


@lru_cache(maxsize=1)
def _by_letters(classes: Classes) -> dict[str, str]:
    words = [name for name in classes.names if parse_decimal(name) is None]
    keys = [re.sub(r"[\W_]", ".", normalise_name(name)) for name in words]
    counts = Counter(keys)
    return {key: name for key, name in zip(keys, words, strict=True) if counts[key] == 1}


def _groups(columns: list[Column], classes: Classes) -> list[tuple[str, dict[Column, str]]]:
    """Columns whose headers differ only in a class. The largest come first, then final classes."""
    found: dict[tuple[str, str], dict[Column, str]] = defaultdict(dict)
    for column in columns:
        for before, name, after in _cuts(column.name, classes) if column.width == 1 else []:
            # `rf_-1` is for -1, not for 1.
            found[_without_class(before, after), after].setdefault(column, name)
    order = sorted(found, key=lambda key: (-len(found[key]), len(key[1])))
    return [(model, found[model, after]) for model, after in order]


def class_groups(columns: list[Column], classes: Classes) -> dict[str, dict[Column, str]]:
    """By headers alone, the columns that each normalised name may have, with their classes."""
    return {normalise_name(model): group for model, group in _groups(columns, classes)[::-1]}


def stack(name: str, columns: dict[Column, str]) -> Column:
    """One model from its columns, each with its class."""
    first = next(iter(columns))
    # A missing value is found later, when the option `missing` can deal with it.
    arrays = [c.finite() if c.numbers is None else c.numbers for c in columns]
    if (cells := as_matrix(arrays)) is None:
        cells = np.column_stack(arrays)
    headers = tuple(column.name for column in columns)
    return replace(first, name=name, cells=cells, classes=tuple(columns.values()), headers=headers)


def as_matrix(arrays: list[np.ndarray]) -> np.ndarray | None:
    """A view of arrays as columns, if they are evenly spaced in one matrix, as a CSV file's are."""
    first, steps = arrays[0], set(np.diff([array.ctypes.data for array in arrays]).tolist())
    alike = len({(id(a.base), a.shape, a.strides, a.dtype) for a in arrays}) == 1
    if first.base is None or first.ndim > 1 or not alike or len(steps) != 1:
        return None
    shape, strides = (len(first), len(arrays)), (*first.strides, *steps)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)


def gather_levels(columns: list[Column]) -> list[Column]:
    """The columns, with those whose headers end in levels stacked under their model's name."""
    models: dict[str, dict[Column, str]] = defaultdict(dict)
    for column in columns:
        if column.width == 1 and (read := read_header(column.name, PLAIN_LEVELS)):
            models[read[0]][column] = str(read[1])
    stacked = {name: stack(name, own) for name, own in models.items()}
    return replaced(columns, {c: stacked[name] for name, own in models.items() for c in own})


def gather_class_columns(columns: list[Column], classes: Classes, report: Report) -> list[Column]:
    """Replace each model's class columns by one column, in the place of the first."""
    columns = gather_numbered(columns, classes)
    groups = _groups(columns, classes)
    models, placed = dict(groups), {c for _, group in groups if len(group) > 1 for c in group}
    loose = [column for column in columns if column.width == 1 and column not in placed]
    gathered: dict[Column, Column] = {}
    for model, group in groups:
        if len(group) < 2 or any(column in gathered for column in group):
            continue
        spare = [c for c in loose if c not in gathered and _owner(c, models) == model]
        group = _with_absent_classes(model, group, spare)
        if are_probabilities(list(group)) or _are_classes(model, group, classes):
            gathered |= dict.fromkeys(group, stack(model, group))
    if gathered:
        report.note("Columns whose names hold a class were read as one model's values by class.")
    return replaced(columns, gathered)


def _owner(column: Column, models: Collection[str]) -> str:
    """The longest of the models' names that a header starts or ends with."""
    gaps = [i for i, c in enumerate(column.name) if c in SEPARATORS]
    ends = (end for i in gaps for end in (column.name[:i], column.name[i + 1 :]))
    return max((end for end in ends if end in models), key=len, default="")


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
            wider[column] = column.name.replace(model, "", 1).strip(SEPARATORS)
    return wider if are_probabilities(list(wider)) else group


def gather_numbered(columns: list[Column], classes: Classes) -> list[Column]:
    """Gather columns that count the classes from 0, where the classes have other names."""
    counted = Classes([str(i) for i in range(len(classes))])
    if all(classes.find(name) is not None for name in counted.names):
        return columns
    gathered: dict[Column, Column] = {}
    for model, found in _groups(columns, counted):
        group = {counted.find(name): column for column, name in found.items()}
        is_free = gathered.keys().isdisjoint(found)
        if is_free and len(group) == len(classes) > 1 and are_probabilities(list(group.values())):
            own = stack(model, {group[i]: "" for i in range(len(classes))})
            gathered |= dict.fromkeys(group.values(), replace(own, classes=None))
    return replaced(columns, gathered)


def mark_class(models: list[Column], classes: Classes) -> list[Column]:
    """Give a lone column such as `prob_no`, `rf_0_prob` or `no_rf` its class.

    Beside a word such as `prob` the class is certain. Otherwise all the models must name the same
    one, since `rf_no_tuning` names none. Beside `prob_2`, a number counts models. A header that
    could be a model's own name loses its class, so that new rows can tell the two apart.
    """
    lone = [m for m in models if len(classes) == 2 and m.width == 1]
    numbered = Counter(re.sub(r"-?\d+", "", model.name) for model in lone)
    certain: dict[Column, Column] = {}
    likely: dict[Column, Column] = {}
    for model in (m for m in lone if m.numbers is not None and not m.classes):
        for before, name, after in _cuts(model.name, classes):
            rest, word = _without_class(before, after), re.split(r"[\W_]+", f"{after}_")[1]
            follows, leads = names_probability(before.rstrip(SEPARATORS)), names_probability(word)
            if parse_decimal(name) is None:
                is_certain = follows or leads
                is_likely = not after or (not before and len(lone) > 1)
                is_only_output = names_no_model(rest) and len(models) == 1
                keeps_name = (is_certain or not after) and not is_only_output
            else:
                is_count = numbered[re.sub(r"-?\d+", "", model.name)] > 1 or _COUNTED.search(before)
                is_certain, is_likely = follows and not is_count, leads and not is_count
                keeps_name = class_key(name) == 1 != min(map(class_key, classes.names), key=str)
            if is_certain or is_likely:
                own = model.name if keeps_name else rest
                marked = replace(model, name=own, classes=(name,), headers=(model.name,))
                (certain if is_certain else likely)[model] = marked
                break
    if len({certain.get(m, likely.get(m, m)).classes for m in lone}) == 1:
        certain |= likely
    return replaced(models, certain)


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
    numbers = [c.numbers[:: len(c) // SAMPLE_SIZE + 1] for c in columns if c.numbers is not None]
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


def _are_classes(model: str, group: dict[Column, str], classes: Classes) -> bool:
    """Whether columns that do not sum to 1 are still one model: logits, or a fault to report."""
    if all(c.numbers is None for c in group):
        return False
    is_last = all(column.name.startswith(model) for column in group)
    if is_last and any(parse_decimal(name) is None for name in group.values()):
        return True
    # `nb.0` and `nb.1` may be two bags of a learner. Bags rise together, and classes compete.
    values = _sample(list(group))
    if len(group) != len(classes) or values is None or (values == values.round()).all():
        return False
    if values.min() >= 0 and (len(group) == 2 or not is_last):
        return False
    return bool(values.sum(1).var() < (0.5 if len(group) == 2 else 1.5) * values.var(0).sum())
