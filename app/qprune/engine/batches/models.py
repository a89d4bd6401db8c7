"""Which of each model's values to believe, in the batches that are used."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats
from qprune.engine.batches import changes
from qprune.engine.batches.history import History
from qprune.engine.batches.profiles import TINY
from qprune.engine.batches.regimes import ENOUGH_ROWS, Regimes, find_regimes

_FAR_AHEAD = np.log(1.1)
_IMPLAUSIBLE_RATIO, _CLEARLY_WRONG_ROWS = 10, 10


class Doubt(NamedTuple):
    """A reason not to believe a model's values in some batches."""

    model: int
    batches: list[int]
    code: str
    reason: str
    """The model's figures, to follow its name."""
    benches: bool = False


def check_models(
    history: History, used: list[int], backfilled: Mapping[str, int]
) -> Iterator[Doubt]:
    joined = np.array([backfilled.get(name, 0) for name in history.models])
    flagged = np.isin(history.models, list(history.leaks[opening(history, used)[-1]]))
    median = history.median_loss
    for model in range(len(history.models)):
        own = present = [batch for batch in used if history.shares[batch, model]]
        if not own:
            continue
        first = opening(history, own)
        is_flagged = _is_flagged(history, model, first[-1:])
        claimed = [b for b in own if b < joined[model]] or (first if is_flagged else [])
        rivals = ~flagged & (joined < max(joined[model], 1))
        rows = history.rows_of(claimed)
        rivals &= rows >= min(ENOUGH_ROWS, rows[model] / 2)
        rivals[model] = False
        if claimed and rivals.any():
            later = own[len(claimed) :]
            if doubt := _unproven_lead(history, model, rivals, claimed, later, joined[model] > 0):
                yield doubt
                own = later
        if len(own) > 1:
            sums = np.stack([history.loss[:, model], history.own_standing[:, model], median], 1)
            yield from _changes(history, model, find_regimes(own, sums, changes.one_model), own)
        elif own != present and own:
            yield from _implausible(history, model, own)


def opening(history: History, used: list[int]) -> list[int]:
    """The used batches, up to the first that is large enough to be judged alone."""
    return used[: 1 + int((history.rows[used] >= ENOUGH_ROWS).argmax())]


def _unproven_lead(
    history: History, model: int, rivals: Bools, claimed: list[int], later: list[int], joined: bool
) -> Doubt | None:
    """Rows that a model may have been trained on count once it keeps half its lead on others."""
    errors = history.squared_errors(claimed)
    rival = np.flatnonzero(rivals)[errors[rivals].argmin()]
    lead = _lead(errors, model, rival)
    if lead < _FAR_AHEAD and not _is_flagged(history, model, claimed):
        return None
    figures = f"has a squared error of {errors[model]:.3g} in {history.name(claimed)}"
    figures += f", where the next best has {errors[rival]:.3g}"
    if history.rows_of(later)[model] < ENOUGH_ROWS:
        reason = f"{figures}. It is new, so it waits for the next batch"
        return Doubt(model, claimed + later, "backfill", reason, benches=True) if joined else None
    since = history.squared_errors(later)
    if _lead(since, model, rival) >= lead / 2:
        return None
    reason = f"{figures}, but {since[model]:.3g} against {since[rival]:.3g} since"
    return Doubt(model, claimed, "leak", f"{reason}. It was probably trained on those rows")


def _lead(errors: Floats, model: int, rival: int) -> float:
    return float(np.log((errors[rival] + TINY) / (errors[model] + TINY)))


def _changes(history: History, model: int, found: Regimes, own: list[int]) -> Iterator[Doubt]:
    """A model is believed in its current regime, and in those before it that do not flatter it."""

    def loss(batches: list[int]) -> float:
        return float(history.losses(batches)[model])

    def change(old: list[int], new: list[int]) -> tuple[str, str]:
        code = "leak" if _is_flagged(history, model, new) else "model_better"
        code = "model_worse" if loss(new) > loss(old) else code
        figures = f"{loss(new):.3g} in {history.name(new)}, against {loss(old):.3g}"
        return code, f"has a loss of {figures} in {history.name(old)}"

    current, pending = found.current, found.pending
    before = [regime for regime in found.earlier if regime[0] < current[0]]
    for regime in before:
        if loss(regime) < loss(current):
            yield Doubt(model, regime, *change(regime, current))
    if passing := sorted(set(own).difference(current, pending, *before)):
        yield Doubt(model, passing, *change(current, passing))
    if pending and loss(pending) > loss(current):
        yield Doubt(model, current, *change(current, pending), benches=True)
    elif pending:
        yield Doubt(model, pending, *change(current, pending))
    yield from _implausible(history, model, current)


def _implausible(history: History, model: int, batches: list[int]) -> Iterator[Doubt]:
    """A lead so wide that no number of batches confirms it."""
    if not _is_flagged(history, model, batches):
        return
    wrong = history.rows[batches] * history.shares[batches, model] @ history.error_rate[batches]
    squared = history.squared_errors(batches)
    ranked = np.sort(squared)
    # The gap may lie behind several models that leak alike, but not behind most of the models.
    ahead, behind = ranked[: len(ranked) // 2], ranked[1 : len(ranked) // 2 + 1]
    is_far_ahead = ((ahead >= squared[model]) & (behind > _IMPLAUSIBLE_RATIO * ahead)).any()
    others = wrong[(wrong > 0) & (squared != squared[model])]
    if len(others) and others.min() >= _CLEARLY_WRONG_ROWS and (is_far_ahead or not wrong[model]):
        reason = f"is too good to be true in {history.name(batches)}, with a loss of "
        reason += f"{history.losses(batches)[model]:.3g}. It probably sees the label"
        yield Doubt(model, batches, "leak", reason, benches=True)


def _is_flagged(history: History, model: int, batches: list[int]) -> bool:
    return any(history.models[model] in history.leaks[batch] for batch in batches)
