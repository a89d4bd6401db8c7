"""Infer the task from the labels, with its classes and which of them is positive."""

from collections import Counter
from decimal import Decimal

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.recipe.inputs import Classes, class_key, parse_decimal, sorted_classes
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.plan import Plan, named_levels
from qprune.formats.assembly.scales import check_percentages, find_scales
from qprune.formats.layouts.cells import respelled
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column

_POSITIVE = {"yes", "y", "t", "pos", "positive", "ja", "oui", "si", "sí", "sim"}
_NEGATIVE = {"no", "n", "f", "neg", "negative", "nein", "non", "não", Decimal(0), Decimal(-1)}
NO_LABEL = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "inf", "-inf"}
_MOST_GUESSED_CLASSES = 100
_MOST_GRADES = 10
"""So few whole numbers may be classes even if they have an order, as ratings do."""
_FEWEST_MISSES = 10
_CLEAR_EVIDENCE = 3.0
"""Standard errors between the two classes' mean predictions."""


def find_plan(
    labels: Column, models: list[Column], options: Options, report: Report, caps: Caps
) -> tuple[Plan, Array]:
    """What an upload's values mean, and its labels as a library holds them."""
    if options.task == "quantile":
        named = {level for model in models for level in named_levels(model) if level}
        if not (order := options.quantiles or sorted(named)):
            raise InputError(
                "The task is 'quantile', but the quantile levels are not given. List them in the "
                "option `quantiles`, in the order of each row's values, such as [0.1, 0.5, 0.9]."
            )
        plan = Plan("quantile", options.changed(quantiles=order), levels=tuple(sorted(order)))
    elif _is_regression(labels, models, options, report):
        plan = Plan("regression", options)
    else:
        return _classification(labels, models, options, report, caps)
    return plan, np.array(labels.finite(), np.float64)


def check_task_options(options: Options) -> None:
    """Refuse options that do not apply to the task that is given."""
    if options.task is None:
        return
    task = TASKS[options.task]
    unfit = ["quantiles"] if options.quantiles and not task.has_levels else []
    if not task.has_classes:
        unfit += _given(options, "classes", "positive_class", "values", "values_by_model")
    if unfit:
        raise InputError(
            f"The options {listing(unfit)} do not apply to the task {task.name!r}. Leave them out, "
            "or upload a dataset with another `task`."
        )


def _given(options: Options, *names: str) -> list[str]:
    return [name for name in names if getattr(options, name) not in (None, [], {})]


def _classification(
    column: Column, models: list[Column], options: Options, report: Report, caps: Caps
) -> tuple[Plan, Ints]:
    _check_class_codes(column, models, options, report)
    order, labels = _find_classes(column, models, options, report, caps)
    scales, classes = find_scales(models, order, options, report, None), order
    soft = [model for model in models if scales[model.name] != "labels"]
    are_numbers = all(model.width == 1 and model.numbers is not None for model in models)
    if are_numbers and soft and np.count_nonzero(np.bincount(labels)) > 2:
        raise _stray_label(column)
    task = TASKS[options.task or ("binary" if len(order) == 2 else "multiclass")]
    is_wrong_task = not task.allows(len(order))
    if is_wrong_task or (options.positive_class is not None and not task.has_threshold):
        option = "task" if is_wrong_task else "positive_class"
        raise InputError(
            f"options.{option} is {getattr(options, option)!r}, but {column.place()} has "
            f"{len(order)} classes: {listing(order.names)}. Correct the labels, or leave it out."
        )
    if not options.classes and any(model.width > 1 and not model.classes for model in soft):
        report.note(
            "The probability columns do not name their classes, so they were read in the order "
            f"{listing(order.names)}. Set `classes` to change that."
        )
    singles = [model for model in soft if model.width == 1]
    if task.has_threshold and _find_positive(order, labels, singles, options, report) == 0:
        classes, labels = Classes(order.names[::-1]), 1 - labels
    positive = classes.names[1] if task.has_threshold else None
    options = options.changed(classes=list(order.names), positive_class=positive)
    plan = Plan(task.name, options, classes, scales=scales).with_classes_of(models)
    check_percentages(models, plan, labels)
    return plan, labels


def _is_regression(labels: Column, models: list[Column], options: Options, report: Report) -> bool:
    """Whether the labels are quantities, and not classes."""
    if options.task or _given(options, "classes", "positive_class", "values"):
        return options.task == "regression"
    if wide := next((model for model in models if model.width > 1), None):
        # Beside continuous labels the values may be quantiles, and reading them will say so.
        return labels.has_fractions and not wide.classes and len(labels.spellings[0]) > wide.width
    if labels.numbers is None:
        # One stray word among many numbers is a typing error, not a class.
        are_numbers = [parse_decimal(name) is not None for name in labels.distinct[0]]
        return sum(are_numbers) > max(10, 0.9 * len(are_numbers), len(labels) / 2)
    if np.isnan(labels.numbers).any() and labels.is_text and len(labels.distinct[0]) <= 2:
        return False
    targets = labels.finite()
    # One fraction settles it, without sorting millions of labels.
    targets = targets[:100] if (targets[:100] % 1).any() else np.unique(targets)
    whole = bool((targets == targets.round()).all())
    if whole and len(targets) <= 2 and not _predict_between(targets, models):
        if len(targets) == 2:
            report.note("The labels take two values, so the task was read as binary.")
        return False
    if whole and len(targets) <= _MOST_GUESSED_CLASSES:
        if _are_predicted_classes(labels, targets, models):
            report.note(
                "Labels and predictions are the same few whole numbers, so they were read as "
                "classes. Set `task` to 'regression' if they are amounts or counts."
            )
            return False
        numbers = (m.numbers[np.isfinite(m.numbers)] for m in models if m.numbers is not None)
        if all(((own >= 0) & (own <= 1)).all() for own in numbers):
            raise _stray_label(labels)
    report.note(
        "The labels are numbers with many values, so the task was read as regression. Set `task` "
        "to change that."
    )
    return True


def _stray_label(labels: Column) -> InputError:
    """Blames the rarest label, and not the models that give one number a row for two classes."""
    names, codes = labels.distinct
    counts = np.bincount(codes) + [len(codes) * (class_key(name) in (0, 1)) for name in names]
    row = int(counts[codes].argmin())
    return InputError(
        f"{labels.place(row)} has the label {names[codes[row]]!r}, one of {listing(names)}. The "
        "models give one number per row, which is enough for only two classes. Correct the labels, "
        "give a probability for each class, or set the option `task` to 'regression'."
    )


def _are_predicted_classes(labels: Column, targets: Floats, models: list[Column]) -> bool:
    """Whether whole predictions of whole labels are classes. A wrong amount is a near miss."""
    if any(model.has_fractions for model in models):
        return False
    y = labels.finite().ravel()
    own = [m.on_all_rows(m.numbers).ravel() for m in models if m.numbers is not None]
    if not own or any(_other_codes(y, numbers) is not None for numbers in own):
        return True
    step = len(y) // 2000 + 1
    values = np.array([numbers[::step] for numbers in own])
    misses = np.abs(values - y[::step])
    misses = misses[(misses > 0) & np.isfinite(misses)]
    known = np.isin(values[np.isfinite(values)], targets)
    pairs = np.abs(y[::step, None] - y[:: 5 * step])
    if len(misses) >= _FEWEST_MISSES and pairs.any():
        nearness = misses.mean() / pairs[pairs > 0].mean()
        # Related classes may have close numbers, but a classifier is mostly exact or else far off.
        is_graded = nearness < 0.5 and (misses.mean() < 1.5 or len(misses) > known.size / 2)
        if (nearness < 0.75 and not known.all()) or (is_graded and len(targets) > _MOST_GRADES):
            return False
    return not known.size or bool(known.mean() > 0.9)


def _other_codes(y: Floats, numbers: Floats) -> Floats | None:
    """The numbers that a model seems to give the classes, if they are not the labels' own."""
    has = np.isfinite(numbers)
    targets, own, y, numbers = np.unique(y), np.unique(numbers[has]), y[has], numbers[has]
    if len(own) < 2 or np.isin(own, targets).all():
        return None
    counted, least = np.arange(len(targets)), max(0.4, 1.5 * np.mean(numbers == y))
    for codes in (counted, counted + 1, targets - targets[0] + own[0]):
        if np.isin(own, codes).all() and np.mean(numbers == codes[targets.searchsorted(y)]) > least:
            return np.asarray(codes, np.float64)
    return None


def _check_class_codes(
    labels: Column, models: list[Column], options: Options, report: Report
) -> None:
    """Refuse predicted classes that are numbered otherwise than the labels: 0 to 2 for 1 to 3."""
    if (y := labels.numbers) is None or labels.has_fractions or not np.isfinite(y).all():
        return
    for model in (m for m in models if m.width == 1 and not options.scale_of(m.name)):
        if model.numbers is None or model.has_fractions:
            continue
        if (codes := _other_codes(y.ravel(), model.on_all_rows(model.numbers).ravel())) is None:
            continue
        found = (
            f"{model.place()} seems to number the classes {codes[0]:g} to {codes[-1]:g}, but "
            f"the labels are {y.min():g} to {y.max():g}."
        )
        if codes.tolist() != [0, 1]:
            raise InputError(
                f"{found} Use the same numbers in both. If they are amounts or counts, set the "
                "option `task` to 'regression'."
            )
        if y.min() > 0 and options.positive_class is None:
            report.warn(
                "misread",
                f"{found} A prediction of 1 was read as the positive class. Set "
                "`positive_class` to confirm which label that is.",
            )
            return


def _predict_between(targets: Floats, models: list[Column]) -> bool:
    """Whether the models predict quantities between two labels such as 10 and 20."""
    if len(targets) < 2 or targets[0] <= 1 or any(model.numbers is None for model in models):
        return False
    numbers, (low, high) = [model.numbers for model in models if model.numbers is not None], targets
    return all(low <= np.median(n) <= high and not np.isin(n, targets).all() for n in numbers)


def _find_classes(
    labels: Column, models: list[Column], options: Options, report: Report, caps: Caps
) -> tuple[Classes, Ints]:
    """The classes, in the order of unnamed columns, and each row's class."""
    if (count := len(labels.distinct[0])) > caps.classes:
        raise InputError(
            f"{labels.place()} has {count:,} different values, but at most "
            f"{caps.classes:,} classes are allowed. If they are not classes, set the option `task` "
            "to 'regression'."
        )
    if options.classes is not None:
        if len(set(options.classes)) < max(2, len(options.classes)) or "" in options.classes:
            raise InputError("options.classes: list two or more classes by name, each once.")
        classes = Classes(options.classes)
    else:
        classes = _from_upload(labels, models, report)
    caps.check("classes", len(classes), "The upload")
    caps.check("name_length", max(map(len, classes.names)), "A class's name")
    if options.classes and (named := named_labels(labels, classes)) is not labels:
        report.note("The labels were read as positions in `classes`, counting from 0.")
        labels = named
    positions = labels.class_positions(classes)
    counts, names = np.bincount(positions, minlength=len(classes)), np.array(classes.names, object)
    if counts.max() == len(labels):
        only = names[positions[0]]
        raise InputError(f"{labels.place()} has a single class, {only!r}. Add rows of another.")
    if absent := list(names[counts == 0]):
        report.warn(
            "rare_class",
            f"No row has the label {listing(absent)}. The models cannot be judged on such a class, "
            "so add rows of it or check its spelling.",
        )
    if (lone := list(names[counts == 1])) and len(positions) > 5 * len(classes):
        report.warn("rare_class", f"Only one row has the label {listing(lone)}. Is it misspelled?")
    return classes, positions


def named_labels(labels: Column, classes: Classes) -> Column:
    """The labels as names, if they are positions in `classes` and none is a class itself."""
    names = labels.spellings[0]
    by_position: dict[object, str] = dict(enumerate(classes.names))
    if any(parse_decimal(n) not in by_position or classes.find(n) is not None for n in names):
        return labels
    return respelled(labels, lambda name: by_position[parse_decimal(name)])


def _from_upload(labels: Column, models: list[Column], report: Report) -> Classes:
    spellings, codes = labels.distinct
    named = [model.classes for model in models if model.classes and model.width > 1]
    for name in (name for name in spellings if name.lower() in NO_LABEL):
        # `NA` marks a missing label, unless a model knows it as a class.
        if not any(name in (m.classes or (m.distinct[0] if m.is_text else ())) for m in models):
            raise InputError(f"{labels.place()}: {name!r} marks a missing label. Correct it.")
    commonest: dict[object, str] = {}
    counts = np.bincount(codes)
    for i in sorted(range(len(spellings)), key=lambda i: (-counts[i], spellings[i])):
        if (kept := commonest.setdefault(class_key(spellings[i]), spellings[i])) != spellings[i]:
            report.note(f"The labels {spellings[i]!r} and {kept!r} were read as one class.")
    if labels.classes and named:
        return Classes(labels.classes)
    if named:
        headers = Counter(tuple(sorted(names)) for names in named).most_common(1)[0][0]
        if len({class_key(name) for name in headers}) < len(headers):
            return Classes(sorted_classes(list(dict.fromkeys(headers))))
        return Classes(sorted_classes([commonest.get(class_key(name), name) for name in headers]))
    width = Counter(model.width for model in models).most_common(1)[0][0]
    if width > len(commonest) > 1 and 0 in commonest and commonest.keys() <= set(range(width)):
        report.note(f"The {width} columns of each model were read as the classes 0 to {width - 1}.")
        return Classes([commonest.get(Decimal(i), str(i)) for i in range(width)])
    # A class that the models agree on is real, even if these rows happen to lack it.
    hard = [m for m in models if m.width == 1 and m.is_text and m.numbers is None]
    if len(commonest) > 2 and len(hard) == len(models):
        votes = Counter(name for model in hard for name in model.distinct[0])
        for name in sorted(name for name, count in votes.items() if count > 1):
            if name.lower() not in NO_LABEL:
                commonest.setdefault(class_key(name), name)
    return Classes(sorted_classes(list(commonest.values())))


def _find_positive(
    classes: Classes, labels: Ints, singles: list[Column], options: Options, report: Report
) -> int:
    """Which of two classes is positive. `singles` are the models with one number a row."""
    scores = [model for model in singles if not model.classes]
    named = {classes.find(model.classes[0]) for model in singles if model.classes}
    if options.positive_class is not None:
        if (found := classes.find(options.positive_class)) is None:
            raise unknown("options.positive_class", "class", options.positive_class, classes.names)
        return found
    keys = [class_key(name) for name in classes.names]
    positivity = [
        (k in _POSITIVE) - (k in _NEGATIVE) + 2 * (k == 1 and keys[1 - i] != 2)
        for i, k in enumerate(keys)
    ]
    why = ""
    if positivity[0] != positivity[1]:
        positive = int(positivity[1] > positivity[0])
    elif named in ({0}, {1}) and not scores and not options.classes:
        positive, why = int(named == {1}), ", because the column headers name it"
    elif options.classes or not scores:
        positive = 1
    elif abs(evidence := _t_statistic(labels, scores)) >= _CLEAR_EVIDENCE:
        positive, why = int(evidence > 0), ", because the models give its rows higher values"
    else:
        raise InputError(
            f"{scores[0].place()} has one number per row, and nothing shows whether it is the "
            f"probability of {classes.names[0]!r} or {classes.names[1]!r}. Say which in the option "
            "`positive_class`."
        )
    report.note(
        f"{classes.names[positive]!r} was taken as the positive class{why}. "
        "Set `positive_class` to change that."
    )
    return positive


def _t_statistic(labels: Ints, scores: list[Column]) -> float:
    """How clearly the models' votes rise with the second class, in standard errors."""
    votes = np.zeros(len(labels))
    for model in scores:
        values = model.finite().astype(np.float64)
        votes[model.covered] += (values - values.mean()) / (values.std() or 1)
    if votes.std() < 1e-9:
        return 0.0
    r = float(np.corrcoef(votes, labels)[0, 1])
    return r * float(np.sqrt((len(labels) - 2) / max(1 - r * r, 1e-12)))
