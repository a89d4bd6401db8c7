"""The headers and cells in which stacks, PyCaret, Weka and mljar write codes, spelled out."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.errors import InputError
from qprune.formats.layouts.cells import cells_where, respelled
from qprune.formats.layouts.class_columns import are_probabilities
from qprune.formats.layouts.columns import FEWEST_ROWS, matching, replaced, without
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, text_cells
from qprune.formats.tables.vocabulary import is_bookkeeping, is_id_header, says_prediction

_WEKA_CLASS = re.compile(r"('{0,3})(?P<number>\d{1,6}):('{0,3})(?P<name>.+)\3\1", re.DOTALL)
_WEKA_WIDTH = 10
"""Plain text cuts a cell such as `1:Iris-setosa` to this length, which may end in a space."""
_MLJAR_PAIR = re.compile(r"prediction_0_for_(.+)_1_for_(.+)")


def decode(columns: list[Column], options: Options, report: Report) -> list[Column]:
    """A table's columns, with the codes of stacks, PyCaret or Weka spelled out."""
    names = [column.name for column in columns]
    if matching(columns, r"\.pred_.+_.+_\d+_\d+"):
        report.layout, names = "stacks", _model_before_class(names)
        report.note("By its headers, the upload was read as an export of stacks.")
    elif _has_pycaret_2_headers(columns, options):
        names = [re.sub("^Score(?=_|$)", "prediction_score", name) for name in names]
        names = ["prediction_label" if name == "Label" else name for name in names]
    if "prediction_label" in names:
        names = ["prediction_confidence" if n == "prediction_score" else n for n in names]
    renamed = {c: replace(c, name=n) for c, n in zip(columns, names, strict=True) if c.name != n}
    if matching(columns, "inst#") and matching(columns, "predicted"):
        return _decode_weka(columns, options, report)
    return replaced(columns, renamed)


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


def _has_pycaret_2_headers(columns: list[Column], options: Options) -> bool:
    """Whether `Label` is a prediction, as `Score` or features show. Elsewhere it is the labels."""
    label = next((c for c in columns if c.name == "Label" and c.width == 1), None)
    if not label or options.label_column == "Label":
        return False
    if label.has_fractions:
        return label is columns[-1] and _follows_features(label, columns[:-1])
    scores = [c for c in matching(columns, "(?-i:Score)(_.+)?") if c.width == 1]
    if not (numbers := [c.numbers for c in scores if c.numbers is not None]):
        return False
    values, (names, codes) = np.column_stack(numbers), label.spellings
    if values.min() < 0 or values.max() > 1:
        return False
    least_confidence = 1 / max(2, len(names), len(options.classes or ())) - 1e-4
    if len(numbers) == 1 and values.min() >= least_confidence:
        return True
    # With `raw_score`, and before PyCaret 2.2, scores are for fixed classes. Unless another column
    # could hold the labels, those are the scores of a perfect model.
    others = [c for c in without(columns, [label, *scores]) if not is_id_header(c.name)]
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
    far = [np.nanmean((label.numbers - own) ** 2) > 4 * np.nanvar(label.numbers) for own in alike]
    return len(label) >= FEWEST_ROWS and len(far) > 1 and len(far) / 2 <= sum(far) < len(far)


def _decode_weka(columns: list[Column], options: Options, report: Report) -> list[Column]:
    """`2:yes` is the class `yes`, whose probability is the second of the distribution."""
    named = {normalise_name(column.name): column for column in columns}
    if (predicted := named["predicted"]).numbers is not None:
        return columns
    coded = matching(columns, "actual|predicted")
    known = _whole_names(_weka_names(coded), options.classes or [], report)
    plain = {c: respelled(c, lambda cell: known.get(*_weka_class(cell))) for c in coded}
    spread = matching(columns, "|distribution.*")
    if "distribution" in named:
        spread = spread[spread.index(named["distribution"]) :]
        order = _weka_order(spread, known, options.classes or [])
        cells = np.column_stack([_unstarred(column).finite() for column in spread])
        plain |= {c: replace(plain[c], classes=order) for c in without(coded, [predicted])}
        plain |= dict.fromkeys(spread, replace(spread[0], cells=cells, classes=order))
        return replaced(columns, plain)
    if "prediction" in named and known and max(*known, len(options.classes or ())) <= 2:
        report.note("Weka's `prediction` was read as the probability of the predicted class.")
        name, sure = known[max(known)], named["prediction"].finite()
        cells = np.where(cells_where(plain[predicted], lambda own: own == name), sure, 1 - sure)
        plain[predicted] = replace(predicted, cells=cells, classes=(name,))
    else:
        report.note(
            "Weka saved no probability for the classes it did not predict, so its predicted "
            "classes were read as hard labels. Save with `-distribution` to use probabilities."
        )
    return replaced(without(columns, spread), plain)


def _weka_class(spelling: str) -> tuple[int, str]:
    """A class's number, or 0, and its name. Weka quotes and escapes in some columns only."""
    if not (match := _WEKA_CLASS.fullmatch(re.sub(r"""\\([%'"\\])""", r"\1", spelling))):
        return 0, spelling
    return 0 if match["name"] == "?" else int(match["number"]), match["name"]


def _weka_names(columns: list[Column]) -> dict[int, str]:
    known: dict[int, str] = {}
    for column in columns:
        for number, name in map(_weka_class, column.distinct[0]):
            if number and known.setdefault(number, name) != name:
                raise InputError(
                    f"{column.place()}: class {number} is both {known[number]!r} and "
                    f"{name!r}. Save each run to a file of its own."
                )
    return known


def _whole_names(known: dict[int, str], listed: list[str], report: Report) -> dict[int, str]:
    """Names that plain text cut short, completed from `classes` or else kept apart by number."""
    cells = {number: f"{number}:{name}" for number, name in known.items()}
    counts, names = Counter(known.values()), {}
    for number, name in known.items():
        cell, fits = cells[number], [whole for whole in listed if whole.startswith(name)]
        if cell in listed:
            names[number] = cell
        elif counts[name] == 1 and (name in listed or len(cell) < _WEKA_WIDTH - 1):
            names[number] = name
        elif len(fits) == counts[name] == 1:
            names[number] = fits[0]
        elif number <= len(listed) and listed[number - 1] in fits:
            names[number] = listed[number - 1]
        else:
            names[number] = name if counts[name] == 1 else cell
    if not listed and max(map(len, cells.values()), default=0) == _WEKA_WIDTH:
        report.note(
            "Weka's plain text cuts long class names short. To restore them, list the classes in "
            "Weka's order in the option `classes`."
        )
    return names


def _weka_order(spread: list[Column], known: dict[int, str], listed: list[str]) -> tuple[str, ...]:
    seen, numbers = Classes(list(known.values())), range(1, len(spread) + 1)
    spare = [name for name in listed if seen.find(name) is None]
    if len(spare) < len(unnamed := [number for number in numbers if number not in known]):
        raise InputError(
            f"{spread[0].source}: class {unnamed[0]} of the distribution appears on no row, so its "
            "name is unknown. List the classes in Weka's order in the option `classes`."
        )
    return tuple(known.get(number) or spare.pop(0) for number in numbers)


def _unstarred(column: Column) -> Column:
    return replace(column, cells=pc.utf8_ltrim(column.cells, "*")) if column.is_text else column


def decode_mljar(columns: list[Column], report: Report) -> list[Column]:
    """`target` counts the classes in the order in which the `prediction_` headers name them."""
    values = [c for c in columns if c.name.startswith("prediction_") and c.width == 1]
    if len(values) == 1 and (pair := _MLJAR_PAIR.fullmatch(values[0].name)):
        names = list(pair.groups())
        own = replace(values[0], name="prediction", classes=(names[1],))
        columns = replaced(columns, {values[0]: own})
    elif len(values) > 1 and are_probabilities(values):
        names = [column.name.removeprefix("prediction_") for column in values]
    else:
        return columns
    target = next((c for c in columns if c.name == "target" and c.width == 1), None)
    if not target or target.numbers is None or not np.isin(target.numbers, range(len(names))).all():
        return columns
    if not np.isnan(target.find_classes(Classes(names))).any():
        return columns
    report.note(
        "The numbers in 'target' were read as positions among the classes that the 'prediction_' "
        "headers name, as mljar writes them. To change that, send `labels` and list 'target' in "
        "`ignore_columns`."
    )
    cells = text_cells(names).take(target.numbers.astype(np.int64).ravel())
    return replaced(columns, {target: replace(target, cells=cells)})
