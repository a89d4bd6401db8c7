"""The task, its classes and which of them is positive."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.errors import InputError, listing, unknown
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.names import class_key, number, spell
from qprune.formats.tables.table import Column

_POSITIVE = {"yes", "y", "t", "pos", "positive", "ja", "oui", "si", "sí", "sim"}
_NEGATIVE = {"no", "n", "f", "neg", "negative", "nein", "non", "não", Decimal(0), Decimal(-1)}
_NO_LABEL = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "inf", "-inf"}
_MOST_GUESSED_CLASSES = 100
_CLEAR_EVIDENCE = 3.0
"""Standard errors between the two classes' mean predictions."""


class Classes:
    """Class names in an order, found by any spelling."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._exact = {name: i for i, name in enumerate(names)}
        self._loose = {class_key(name): i for i, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: str) -> int | None:
        """A class's position. An exact match wins, so that `a` and `A` can be two classes."""
        return self._exact.get(name, self._loose.get(class_key(name)))

    def positions(self, column: Column) -> Ints:
        """The class of each row."""
        names, codes = column.distinct
        found = [self.find(name) for name in names]
        if None in found:
            row = int(np.argmax(np.array([f is None for f in found])[codes]))
            raise InputError(
                f"{column.place(row)}: {names[codes[row]][:60]!r} is not one of the classes "
                f"{listing(self.names)}. Correct it, or list every class in the option `classes`."
            )
        return np.array(found, np.int64)[codes]


def is_regression(labels: Column, models: list[Column], options: Options, report: Report) -> bool:
    """Whether the labels are quantities and not classes."""
    asks_classes = options.classes or options.positive_class is not None or options.values
    if options.task == "regression" and (asks_classes or options.values_by_model):
        raise InputError(
            "options: `classes`, `positive_class` and `values` do not apply to the task "
            "'regression'. Leave them out, or change `task`."
        )
    if options.task or asks_classes:
        return options.task == "regression"
    if any(model.width > 1 for model in models):
        return False
    if labels.numbers is None:
        # One stray word among many numbers is a typing error, not a class.
        names = labels.distinct[0]
        return sum(number(n) is not None for n in names) > max(
            10, 0.9 * len(names), len(labels) / 2
        )
    if np.isnan(labels.numbers).any() and labels.is_text and len(labels.distinct[0]) <= 2:
        return False
    targets = labels.finite()
    # One fraction settles it, without sorting millions of labels.
    targets = targets[:100] if (targets[:100] % 1).any() else np.unique(targets)
    whole = bool((targets == targets.round()).all())
    if whole and len(targets) <= 2 and not _between(targets, models):
        if len(targets) == 2:
            report.note("The labels take two values, so the task was read as binary.")
        return False
    if whole and len(targets) <= _MOST_GUESSED_CLASSES:
        numbers = [m.numbers[np.isfinite(m.numbers)] for m in models if m.numbers is not None]
        if all(
            (n == n.round()).all() and np.isin(n, targets).mean() > 0.9 for n in numbers if n.size
        ):
            report.note(
                "Labels and predictions are the same few whole numbers, so they were read as "
                "classes. Set `task` to 'regression' if they are quantities."
            )
            return False
        if all(((n >= 0) & (n <= 1)).all() for n in numbers):
            names, codes = labels.distinct
            counts = np.bincount(codes)
            rarest = min(range(len(names)), key=lambda i: (number(names[i]) in (0, 1), counts[i]))
            raise InputError(
                f"{labels.place(int(np.argmax(codes == rarest)))} has the label {names[rarest]!r}. "
                f"That makes {len(names)} classes, but the models give one probability a row, "
                "which fits two. Correct the labels, give a probability for each class, or set "
                "the option `task` to 'regression'."
            )
    report.note("The labels are numbers with many values, so the task was read as regression.")
    return True


def _between(targets: Floats, models: list[Column]) -> bool:
    """Whether the models predict quantities between two labels such as 10 and 20."""
    return (
        len(targets) == 2
        and targets[0] > 1
        and all(
            model.numbers is not None
            and targets[0] <= np.median(model.numbers) <= targets[1]
            and not np.isin(model.numbers, targets).all()
            for model in models
        )
    )


def find_classes(
    labels: Column, models: list[Column], options: Options, report: Report, caps: Caps
) -> tuple[Classes, Ints]:
    """The classes, in the order of unnamed columns, and each row's class."""
    spellings, codes = labels.distinct
    caps.check("classes", len(options.classes or ()), "The option `classes`")
    if len(spellings) > caps.classes:
        raise InputError(
            f"{labels.place()} has {len(spellings):,} different values, and {caps.classes:,} "
            "classes is the most. If they are quantities, set the option `task` to 'regression'."
        )
    if options.classes is not None:
        if len(set(options.classes)) < max(2, len(options.classes)) or "" in options.classes:
            raise InputError("options.classes: list two or more classes by name, each once.")
        classes = Classes(options.classes)
    else:
        classes = _from_upload(labels, models, report)
    caps.check("classes", len(classes), "The upload")
    caps.check("name_length", max(map(len, classes.names)), "A class's name")
    indices = [number(name) for name in spellings]
    if (
        all(classes.find(name) is None for name in spellings)
        and all(i is not None and i in range(len(classes)) for i in indices)
        and options.classes
    ):
        report.note("The labels were read as positions in `classes`, counting from 0.")
        positions = np.array([int(i or 0) for i in indices], np.int64)[codes]
    else:
        positions = classes.positions(labels)
    if len(present := np.unique(positions)) < 2:
        raise InputError(
            f"{labels.place()} has a single class, {classes.names[present[0]]!r}. Models can be "
            "compared only on rows of two or more classes: add some."
        )
    if absent := [classes.names[i] for i in np.setdiff1d(range(len(classes)), present)]:
        report.warnings.append(f"No row has the label {listing(absent)}.")
    lone = [classes.names[i] for i in np.flatnonzero(np.bincount(positions) == 1)]
    if lone and len(positions) > 5 * len(classes):
        report.warnings.append(f"Only one row has the label {listing(lone)}. Is it misspelled?")
    return classes, positions


def _from_upload(labels: Column, models: list[Column], report: Report) -> Classes:
    spellings, codes = labels.distinct
    named = [model.classes for model in models if model.classes and model.width > 1]
    _check_present(labels, models)
    usual: dict[object, str] = {}
    counts = np.bincount(codes)
    for i in sorted(range(len(spellings)), key=lambda i: (-counts[i], spellings[i])):
        if (kept := usual.setdefault(class_key(spellings[i]), spellings[i])) != spellings[i]:
            report.note(f"The labels {spellings[i]!r} and {kept!r} were read as one class.")
    if labels.classes and named:
        return Classes(labels.classes)
    if named:
        headers = Counter(tuple(sorted(names)) for names in named).most_common(1)[0][0]
        if len({class_key(name) for name in headers}) < len(headers):
            return Classes(_sorted(list(dict.fromkeys(headers))))
        return Classes(_sorted([usual.get(class_key(name), name) for name in headers]))
    width = Counter(model.width for model in models).most_common(1)[0][0]
    if width > len(usual) > 1 and 0 in usual and all(key in range(width) for key in usual):
        report.note(f"The {width} columns of each model were read as the classes 0 to {width - 1}.")
        return Classes([usual.get(Decimal(i), str(i)) for i in range(width)])
    # A class that the models agree on is real, even if these rows happen to lack it.
    hard = [m for m in models if m.width == 1 and m.is_text and m.numbers is None]
    if len(usual) > 2 and len(hard) == len(models):
        votes = Counter(name for model in hard for name in model.distinct[0])
        for name in sorted(name for name, count in votes.items() if count > 1):
            usual.setdefault(class_key(name), name)
    return Classes(_sorted(list(usual.values())))


def _check_present(labels: Column, models: list[Column]) -> None:
    """`NA` marks a missing label, unless a model knows it as a class."""
    spellings, codes = labels.distinct
    for code, name in enumerate(spellings):
        if name.lower() in _NO_LABEL and not any(
            name in (m.classes or ()) or (m.is_text and name in m.distinct[0]) for m in models
        ):
            raise InputError(
                f"{labels.place(int(np.argmax(codes == code)))}: {name!r} marks a missing or "
                "infinite label. Correct it or, if it is a class, list it in the option `classes`."
            )


def _sorted(names: list[str]) -> list[str]:
    """As scikit-learn orders them: numbers by value, words by code point."""
    numeric = all(isinstance(class_key(name), Decimal) for name in names)
    return sorted(names, key=class_key) if numeric else sorted(names)


def find_positive(
    classes: Classes, labels: Ints, singles: list[Column], options: Options, report: Report
) -> int:
    """Which of two classes is positive. `singles` are the models with one number a row."""
    scores = [model for model in singles if not model.classes]
    named = {classes.find(model.classes[0]) for model in singles if model.classes}
    if options.positive_class is not None:
        if (found := classes.find(spell(options.positive_class))) is None:
            raise unknown("options.positive_class", "class", options.positive_class, classes.names)
        return found
    keys = [class_key(name) for name in classes.names]
    leaning = [
        (k in _POSITIVE) - (k in _NEGATIVE) + 2 * (k == 1 and keys[1 - i] != 2)
        for i, k in enumerate(keys)
    ]
    why = ""
    if leaning[0] != leaning[1]:
        positive = int(leaning[1] > leaning[0])
    elif named in ({0}, {1}) and not scores and not options.classes:
        positive, why = int(named == {1}), ", because the columns are for it"
    elif options.classes or not scores:
        positive = 1
    elif abs(evidence := _evidence(labels, scores)) >= _CLEAR_EVIDENCE:
        positive, why = int(evidence > 0), ", because the models give its rows higher values"
    else:
        raise InputError(
            f"{scores[0].place()} has one number a row, and nothing shows whether it is for "
            f"{classes.names[0]!r} or {classes.names[1]!r}. Say which in the option "
            "`positive_class`."
        )
    report.note(
        f"{classes.names[positive]!r} was taken as the positive class{why}. "
        "Set `positive_class` to change that."
    )
    return positive


def _evidence(labels: Ints, scores: list[Column]) -> float:
    """How clearly the models' votes rise with the second class, in standard errors."""
    votes = np.zeros(len(labels))
    for model in scores:
        values = model.finite().astype(np.float64)
        votes += (values - values.mean()) / (values.std() or 1)
    if votes.std() < 1e-9:
        return 0.0
    r = float(np.corrcoef(votes, labels)[0, 1])
    return r * float(np.sqrt((len(labels) - 2) / max(1 - r * r, 1e-12)))
