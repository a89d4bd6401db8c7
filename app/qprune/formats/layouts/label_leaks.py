"""Columns that are made from the labels: with the others, they give them to within rounding."""

import re
from collections.abc import Iterator

import numpy as np

from qprune.engine.arrays import Floats
from qprune.errors import InputError, listing
from qprune.formats.layouts.sample import MOST_FITTED, Sample, standardised
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import says_prediction

COPY = "a copy of the labels"
_ERROR_WORD = re.compile(r"(^|[_.])(res(id(uals?)?)?|err(ors?)?|diff|delta|correct|hit)($|[_.])")
_CHOSEN = 12
_BLOCK = 64
_FINEST = 1e-10
"""The least rounding error that a column is given, as a share of its variance."""
_FIT_EVIDENCE, _LOSS_EVIDENCE = 8, 5
"""The logarithm of the odds against a match by chance."""


def find_leaks(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Each column that was computed from the labels, and what it is."""
    found: dict[int, str] = {}
    rest = list(range(len(sample.columns)))
    while len(rest) > 1 and (suspects := _reconstructing(sample, rest)):
        c = _blame(suspects, sample)
        rest.remove(suspects[0] if c is None else c)
        if c is not None:
            others = listing(sample.columns[s].name for s in suspects if s != c)
            found[c] = f"computed from the labels and {others}" if suspects[1:] else COPY
    for suspects, model in _losses(sample):
        if found.keys() & {*suspects, sample.positions.get(model)}:
            continue
        if (c := _blame(suspects, sample)) is not None:
            found[c] = f"a loss computed from the labels and {model.name or 'a model'!r}"
    for c, what in sorted(found.items()):
        # Where a model is about as exact as a copy in its units, the labels are easy to predict.
        rivals = np.delete(sample.errors, list(found))
        rivals = rivals[np.delete(sample.unexplained, list(found)) <= 2 * sample.unexplained[c]]
        is_rivalled = len(rivals) and sample.errors[c] <= 4 * max(*rivals, sample.unexplained[c])
        if what != COPY or not is_rivalled:
            yield sample.columns[c], what


def _reconstructing(sample: Sample, among: list[int]) -> list[int]:
    """The fewest columns of which the labels are a linear function, to within rounding."""
    if (sample.has_words and not sample.is_binary) or not np.ptp(sample.y):
        return []
    # Classifiers that are seldom wrong can fit the labels exactly, and honestly.
    among = [c for c in among if sample.is_varied[c]]
    z, most = standardised(sample.values[among]), min(len(sample.y) // 3, MOST_FITTED)
    if len(among) <= most:
        return _fewest(sample, among)
    # A column that is made from the labels follows them unusually well, or unusually badly.
    y = standardised(sample.y)
    by_fit, by_error = np.argsort(sample.unexplained[among]), np.argsort(sample.errors[among])
    for first in dict.fromkeys([_best_pair(z, y), by_fit[0], by_fit[-1], by_error[-1]]):
        chosen = _forward_selection(z, y, first, min(most, _CHOSEN))
        if found := _fewest(sample, [among[c] for c in chosen]):
            return found
    return []


def _best_pair(z: Floats, y: Floats) -> int:
    """One of the two columns that together fit the labels best."""
    rough, fits, best = z.astype(np.float32), (z @ y).astype(np.float32), []
    for start in range(0, len(z), _BLOCK):
        alike, own = rough[start : start + _BLOCK] @ rough[start:].T, fits[start : start + _BLOCK]
        gains = (fits[start:] - alike * own[:, None]) ** 2 / (1.00001 - alike**2)
        best.append(own**2 + gains.max(1))
    return int(np.concatenate(best).argmax())


def _forward_selection(z: Floats, y: Floats, first: int, count: int) -> list[int]:
    chosen, basis, left = [first], np.empty((0, len(y))), np.ones(len(z))
    while len(chosen) < count:
        new = standardised(z[chosen[-1]] - basis @ z[chosen[-1]] @ basis)
        basis, y, left = np.vstack([basis, new]), y - (y @ new) * new, left - (z @ new) ** 2
        gains = (z @ y) ** 2 / left.clip(_FINEST)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
    return chosen


def _fewest(sample: Sample, columns: list[int]) -> list[int]:
    """Leave out the least needed column for as long as the others still give the labels."""
    values, rows = np.vstack([sample.y, sample.values[columns]]), len(sample.y)
    steps = np.array([_step(own) for own in values])
    steps[0] *= sample.labels.has_fractions  # Whole labels and predicted classes are exact.
    steps[1:] *= ~sample.is_classes[columns]
    rounding = steps**2 / 12 / values.var(1) + _FINEST
    z = standardised(values)
    gram = z @ z.T + np.eye(len(z)) * _FINEST / 10
    own, found = list(range(len(z))), []
    while len(own) > 1:
        inverse, free = np.linalg.inv(gram[np.ix_(own, own)]), rows - len(own)
        # Each column is fitted by the others: what that leaves, and what rounding alone would.
        left = rows / free / inverse.diagonal()
        shares = (inverse / inverse.diagonal()[:, None]) ** 2 * rounding[own]
        allowed = shares.sum(1)
        if left[0] > 4 * allowed[0]:
            break
        # Only the fit of the coarsest column is free of the bias that rounding gives a slope.
        coarsest = shares[0].argmax()
        needed = inverse[0, 1:] ** 2 / inverse[0, 0] / inverse.diagonal()[1:]
        evidence = -free / 2 * np.log(max(1 - needed.max(), _FINEST))
        chance = (len(own) - 1) * np.log(len(sample.columns)) + _FIT_EVIDENCE
        if left[coarsest] < (1.2 + 3 / np.sqrt(free)) * allowed[coarsest] and evidence > chance:
            found = [columns[c - 1] for c in own[1:]]
        del own[1 + needed.argmin()]
    return found


def _step(values: Floats) -> float:
    """What the values were rounded to. The largest tell, if significant digits were counted."""
    distinct = np.unique(values)
    largest = np.sort(distinct[np.argsort(np.abs(distinct))[-16:]])
    scaled = largest * 10.0 ** np.arange(10)[:, None]
    is_whole = (np.abs(scaled - scaled.round()) < 1e-4).all(1) & (np.abs(scaled).max(1) < 1e15)
    # Probabilities that crowd towards 1 are nearly whole too, but not in steps.
    is_whole &= np.count_nonzero(np.diff(scaled.round()), axis=1) > 1
    step = 0.0
    if is_whole.any():
        places = int(is_whole.argmax())
        step = np.gcd.reduce(scaled[places].round().astype(np.int64)) / 10**places
    is_single = (largest.astype(np.float32) == largest).all() and step < 1
    return max(step, is_single * float(np.abs(largest).max()) * 2**-23)


def _losses(sample: Sample) -> Iterator[tuple[list[int], Column]]:
    """Columns that are a model's loss, which gives the label up to a sign, and that model.

    Where the model is as well the column's loss, both are suspects.
    """
    z, pairs = standardised(sample.values), {}
    by_labels, centre = sample.unexplained, standardised(z.mean(0))
    # Models resemble each other, and few losses do. A column cannot match a loss whose angle with
    # the models' mean is beyond its reach, which spares nearly every pair.
    reach = _angles(z, centre) + np.arcsin(np.sqrt(by_labels / 4 + 1e-5))
    blocks = np.split(np.argsort(reach), range(_BLOCK, len(z), _BLOCK))
    for models, losses in _loss_tables(sample):
        losses, fits = standardised(losses), np.zeros(len(z))
        angles, rough = _angles(losses, centre), losses.astype(np.float32)
        for block in blocks:
            near = rough[angles <= reach[block[-1]]]
            fits[block] = np.square(near @ z[block].T.astype(np.float32)).max(0, initial=0)
        for c in np.flatnonzero((fits > 1 - by_labels / 4 - 1e-5) & (by_labels > _FINEST)).tolist():
            m = int(np.abs(losses @ z[c]).argmax())
            values, model = sample.values[c], sample.positions.get(models[m])
            if model is not None and sample.errors[c] < 1 < sample.errors[model]:
                continue  # A positive model is also the absolute error of its own residual.
            without = min(by_labels[c], 1 if model is None else 1 - (z[c] @ z[model]) ** 2)
            rounding = 0 if sample.is_classes[c] else _step(values) ** 2 / 8 / values.var()
            left = 1 - (z[c] @ losses[m]) ** 2 + _FINEST
            if left < min(without / 100 + rounding, without / 4) and _is_no_chance(
                sample, values, losses[m]
            ):
                pairs[c, model] = models[m]
    for (c, model), column in sorted(pairs.items(), key=lambda pair: pair[0][::-1] not in pairs):
        yield ([c, model] if model is not None and (model, c) in pairs else [c]), column


def _angles(z: Floats, direction: Floats) -> Floats:
    return np.asarray(np.arccos(np.abs(z @ direction).clip(max=1)))


def _loss_tables(sample: Sample) -> Iterator[tuple[list[Column], Floats]]:
    """For each usual loss, the models and its value on each of their rows."""
    y, values = sample.y, sample.values
    if sample.is_binary:
        y = 1.0 * (y == y.max())
        values = values - np.where(sample.is_classes, sample.y.min(), 0)[:, None]
        values = values / np.where(values.max(1) > 50, 100, 1)[:, None]  # percentages
    for target in (y, 1 - y) if sample.is_binary and sample.has_words else (y,):
        size = np.abs(error := target - values)
        losses = [size, size**2, 1.0 * (size > 0.5)]
        if sample.is_binary:
            losses.append(np.log((1 - size).clip(1e-15)))
        elif np.abs(y).min() > 1e-30:
            losses += [error / y, size / np.abs(y), y / np.where(abs(values) > 1e-30, values, 1)]
        yield from ((sample.columns, loss) for loss in losses)
    for model in (model for model in sample.models if model.width > 1):
        if (both := sample.true_and_wrong(model, sample.rows)) is not None:
            p, wrong = np.nan_to_num(np.array(both, np.float64)).clip(-1e30, 1e30)
            yield [model] * 4, np.array([p, (1 - p) ** 2, np.log(p.clip(1e-15)), wrong])


def _is_no_chance(sample: Sample, values: Floats, loss: Floats) -> bool:
    """Whether they agree on more than a few rows: both may be wild on one, and flat elsewhere."""
    pair = (values, loss.round(12))
    ranks = [np.searchsorted(np.sort(v), v) + np.searchsorted(np.sort(v), v, "right") for v in pair]
    z = standardised(np.array(ranks, np.float64))
    classes = sample.y if sample.has_classes else np.zeros(len(values))
    counts = [np.unique(own, return_counts=True)[1] for own in (classes, classes + 1j * values)]
    information = counts[0] @ np.log(counts[0]) - counts[1] @ np.log(counts[1])
    chance = 2 * np.log(len(sample.columns)) + _LOSS_EVIDENCE
    return bool(abs(z[0] @ z[1]) > 0.8 and information > chance)


def _blame(suspects: list[int], sample: Sample) -> int | None:
    """Which was made from the labels and the others. None if the sender vouches for all."""
    suspects = [c for c in suspects if sample.columns[c] not in sample.kept]
    if len(suspects) < 2:
        return suspects[0] if suspects else None
    names = {c: sample.columns[c].name for c in sorted(suspects)}
    worst = max(suspects, key=lambda c: sample.errors[c])
    # A residual is no better than a constant, and lacks the labels' mean, which models have.
    bias = {c: _bias(sample.columns[c], sample.labels) for c in suspects}
    is_off = bias.pop(worst) > max(5, 3 * max(bias.values()))
    is_unnamed = [c for c in suspects if not says_prediction(names[c])] == [worst]
    if len(named := [c for c in suspects if _ERROR_WORD.search(sample.columns[c].header_key)]) == 1:
        return named[0]
    if (is_off or is_unnamed) and sample.errors[worst] > 1:
        return worst
    raise InputError(
        f"{sample.columns[worst].source}: together, {listing(names.values())} give the labels "
        "exactly, so one of them was computed from the labels, as a residual is. List the one "
        "that is not a model in the option `ignore_columns`. If all are models, list them in "
        "`keep_columns`."
    )


def _bias(column: Column, labels: Column) -> float:
    """The mean error in standard errors."""
    if column.numbers is None or labels.numbers is None:
        return 0
    gaps = column.numbers.ravel() - labels.numbers.ravel()
    return float(abs(np.nanmean(gaps)) / (np.nanstd(gaps) or np.inf) * np.sqrt(len(gaps)))
