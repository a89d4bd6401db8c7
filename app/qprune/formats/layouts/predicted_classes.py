"""A predicted class beside its own model's probabilities, or beside the confidence in it."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.recipe.inputs import ROUNDING, Classes, class_key
from qprune.errors import InputError
from qprune.formats.layouts.cells import is_discrete
from qprune.formats.layouts.class_columns import are_probabilities, mark_class, split_header, stack
from qprune.formats.layouts.columns import leave_out, replaced, without
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, LibraryPart
from qprune.formats.tables.vocabulary import names_probability

_OUTPUT_WORD = re.compile(
    r"y|y?hat|y?pred(s|ict(ed|ions?)?)?|label|class\d*|p|prob(a|s|as|ability|abilities)?\d*|score"
    r"|conf(idence)?|certainty|max|top|oof|of|pos(itive)?"
)
_CONFIDENCE = re.compile(r"conf|certainty|max|top")
_ROWS_TO_TELL = 30


def settle_classes(
    part: LibraryPart, classes: Classes, options: Options, report: Report, *, may_be_one_model: bool
) -> None:
    """Leave a part one column for each model, which knows its classes if its header names them."""
    models, part.scores_of = without_predicted_classes(part.models, classes, options, report)
    are_lone = len(models) > 1 and all(model.width == 1 for model in models)
    if may_be_one_model and are_lone and are_probabilities(models):
        # One model's columns, for classes that the labels lack: refused when they are matched.
        models = [stack("", {m: m.name.removeprefix("prediction_") for m in models})]
    part.models = mark_class(models, classes)


def without_predicted_classes(
    models: list[Column], classes: Classes, options: Options, report: Report
) -> tuple[list[Column], set[str]]:
    """One column for each such pair, and what the lone scores proved to be, as in `score_of`.

    The two belong together if their headers differ only in words such as `pred` and `score`.
    """
    models, meanings = list(models), set()
    leave_out(models, _highest(models, classes), "repeats the highest probability", report)
    by_stem: dict[str, list[Column]] = {}
    for model in models if any(map(is_discrete, models)) else []:
        by_stem.setdefault(header_stem(model.name, classes), []).append(model)
    for pair in (own for own in by_stem.values() if len(own) == 2):
        hard, soft = sorted(pair, key=lambda c: (not is_discrete(c), _is_score(c)))
        if hard.name in options.keep_columns or not _are_one_model(hard, soft, classes):
            continue
        is_lone = soft.width == 1 and not soft.classes
        if is_lone and len(classes) > 2:
            why = "is the probability of the predicted class only, and says nothing of the others"
            leave_out(models, [soft], why, report)
        elif is_lone and _is_confidence(soft, hard, classes, options):
            meanings.add("predicted_class")
            scores, is_second = _shares(soft), hard.find_classes(classes)
            cells = is_second * scores + (1 - is_second) * (1 - scores)
            second = replace(soft, cells=cells, classes=classes.names[1:])
            models = replaced(without(models, [hard]), {soft: second})
            report.note(
                f"Column {soft.name!r} was read as the probability of the class in {hard.name!r}. "
                "Set `score_of` to change that."
            )
        else:
            meanings |= {"positive_class"} if is_lone else set()
            why = "holds predicted classes, and the same model's probabilities were used instead"
            leave_out(models, [hard], why, report)
    return models, meanings


def _highest(models: list[Column], classes: Classes) -> list[Column]:
    """The columns that repeat the highest of their model's class probabilities."""
    wide = {header_stem(m.name, classes): m.numbers for m in models if m.width > 1}
    return [
        model
        for model in models
        if wide and model.width == 1 and model.has_fractions and model.numbers is not None
        if (own := wide.get(header_stem(model.name, classes))) is not None
        and len(own) == len(model)
        if np.allclose(model.numbers.ravel(), own.max(1), rtol=0, atol=0.006, equal_nan=True)
    ]


def is_confidence_header(name: str) -> bool:
    """Whether a column of this name may be for whichever class was predicted."""
    return bool(re.search(r"score|conf|certainty", header_key(name)))


def header_stem(header: str, classes: Classes) -> str:
    """What is left of a header without its class and the words for a model's outputs."""
    rests = (rest for rest, _ in split_header(header, classes)[:1])
    header = next((r for r in rests if any(map(names_probability, re.split(r"[\W_]", r)))), header)
    words = re.split(r"[\W_]+", header_key(header))
    return "_".join(word for word in words if word and not _OUTPUT_WORD.fullmatch(word))


def _is_score(column: Column) -> bool:
    """For a tree, whose probabilities are whole numbers too."""
    return is_confidence_header(column.name) or "prob" in column.header_key


def _are_one_model(hard: Column, soft: Column, classes: Classes) -> bool:
    """Whether one holds classes and the other probabilities or percentages."""
    if soft.numbers is None or not is_discrete(hard):
        return False
    if any(classes.find(name) is None and not is_missing(name) for name in hard.spellings[0]):
        return False
    is_score = soft.has_fractions or _is_score(soft)
    return soft.width > 1 or (is_score and not ((soft.numbers < 0) | (soft.numbers > 100)).any())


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
    if _CONFIDENCE.search(score.header_key):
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
