"""A predicted class beside its own model's probabilities, or beside the confidence in it."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.recipe.inputs import ROUNDING, Classes, class_key
from qprune.errors import InputError
from qprune.formats.layouts.class_columns import split_header
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import names_probability

_OUTPUT_WORD = re.compile(
    r"y|y?hat|y?pred(s|ict(ed|ions?)?)?|label|class\d*|p|prob(a|s|as|ability|abilities)?\d*|score"
    r"|conf(idence)?|certainty|max|top|oof|of|pos(itive)?"
)
_CONFIDENCE = re.compile(r"conf|certainty|max|top")
_ROWS_TO_TELL = 30


def without_predicted_classes(
    models: list[Column], classes: Classes, options: Options, report: Report
) -> tuple[list[Column], set[str]]:
    """One column for each such pair, and what the lone scores proved to be, as in `score_of`.

    The two belong together if their headers differ only in words such as `pred` and `score`.
    """
    models = _without_highest(models, classes, report)
    by_stem: dict[str, list[Column]] = {}
    for model in [] if all(m.width > 1 or m.has_fractions for m in models) else models:
        by_stem.setdefault(model_stem(model.name, classes), []).append(model)
    replaced: dict[Column, Column | None] = {}
    meanings = set()
    for pair in (own for own in by_stem.values() if len(own) == 2):
        hard, soft = sorted(pair, key=lambda c: (c.width > 1 or c.has_fractions, _is_score(c)))
        if hard.name in options.keep_columns or not _holds_classes(hard, classes):
            continue
        if soft.width == 1 and not _holds_shares(soft):
            continue
        replaced[hard] = None
        is_lone = soft.width == 1 and not soft.classes
        if is_lone and len(classes) > 2:
            report.record_role("ignored", soft.name)
            replaced |= {hard: hard, soft: None}
            report.note(
                f"Column {soft.name!r} was left out: it is the probability of the predicted class "
                "only, and says nothing of the other classes."
            )
        elif is_lone and _is_confidence(soft, hard, classes, options):
            meanings.add("predicted_class")
            scores, is_second = _shares(soft), hard.find_classes(classes)
            cells = is_second * scores + (1 - is_second) * (1 - scores)
            replaced[soft] = replace(soft, cells=cells, classes=classes.names[1:])
            report.note(
                f"Column {soft.name!r} was read as the probability of the class in {hard.name!r}. "
                "Set `score_of` to change that."
            )
        else:
            report.record_role("ignored", hard.name)
            meanings |= {"positive_class"} if is_lone else set()
            report.note(
                f"Column {hard.name!r} was left out: it holds predicted classes, and the same "
                "model's probabilities were used instead."
            )
    return [new for m in models if (new := replaced.get(m, m)) is not None], meanings


def _without_highest(models: list[Column], classes: Classes, report: Report) -> list[Column]:
    """Leave out a column that repeats the highest of its model's class probabilities."""
    wide = {model_stem(m.name, classes): m.numbers for m in models if m.width > 1}
    repeats = set()
    for model in (model for model in models if wide and model.width == 1 and model.has_fractions):
        own = wide.get(model_stem(model.name, classes))
        if own is None or model.numbers is None or len(own) != len(model):
            continue
        if np.allclose(model.numbers.ravel(), own.max(1), rtol=0, atol=0.006, equal_nan=True):
            report.record_role("ignored", model.name)
            repeats.add(model)
            report.note(f"Column {model.name!r} was left out: it repeats the highest probability.")
    return [model for model in models if model not in repeats]


def is_confidence_header(name: str) -> bool:
    """Whether a column of this name may be for whichever class was predicted."""
    return bool(re.search(r"score|conf|certainty", header_key(name)))


def model_stem(header: str, classes: Classes) -> str:
    """What is left of a header without its class and the words for a model's outputs."""
    rests = (rest for rest, _ in split_header(header, classes)[:1])
    header = next((r for r in rests if any(map(names_probability, re.split(r"[\W_]", r)))), header)
    words = re.split(r"[\W_]+", header_key(header))
    return "_".join(word for word in words if word and not _OUTPUT_WORD.fullmatch(word))


def _is_score(column: Column) -> bool:
    """For a tree, whose probabilities are whole numbers too."""
    return is_confidence_header(column.name) or "prob" in header_key(column.name)


def _holds_classes(column: Column, classes: Classes) -> bool:
    if column.width > 1 or column.has_fractions:
        return False
    found = [classes.find(name) for name in column.spellings[0] if not is_missing(name)]
    return None not in found


def _holds_shares(column: Column) -> bool:
    numbers = column.numbers
    if numbers is None or not (column.has_fractions or _is_score(column)):
        return False
    return not ((numbers < 0) | (numbers > 100)).any()


def _shares(scores: Column) -> Floats:
    """As fractions, if they are percentages."""
    assert scores.numbers is not None
    return scores.numbers / (100 if (scores.numbers > 1 + ROUNDING).any() else 1)


def _is_confidence(score: Column, hard: Column, classes: Classes, options: Options) -> bool:
    """Of two classes, the predicted one has a probability of a half or more on every row."""
    if options.score_of is not None:
        return options.score_of == "predicted_class"
    shares, predicted = _shares(score), hard.find_classes(classes)
    if (shares < 0.5 - ROUNDING).any():
        return False
    if _CONFIDENCE.search(header_key(score.name)):
        return True
    sides = [shares[(predicted == c) & ~np.isnan(shares)] for c in (0, 1)]
    if not len(sides[0]) and class_key(classes.names[1]) == 1:
        return False  # both readings give the same
    # Otherwise the classes may come from cutting one class's probability above a half.
    if all(map(len, sides)) and all(a.min() <= b.max() for a, b in (sides, sides[::-1])):
        return True
    if len(score) >= _ROWS_TO_TELL and all(map(len, sides)):
        return False
    raise InputError(
        f"{score.place()} is never under 0.5, so it may be the probability of the predicted class "
        f"in {hard.name!r}. Set the option `score_of` to 'predicted_class' or 'positive_class'."
    )
