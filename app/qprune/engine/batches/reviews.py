"""The verdict on all of a dataset's batches. It depends on nothing but their profiles."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from qprune.engine.arrays import Bools
from qprune.engine.batches.history import History
from qprune.engine.batches.models import Doubt, check_models, opening
from qprune.engine.batches.profiles import Profile
from qprune.engine.batches.regimes import ENOUGH_ROWS
from qprune.engine.batches.rows import check_rows
from qprune.engine.findings import Finding
from qprune.errors import listing

_MODELS_SHOWN = 3


@dataclass(frozen=True)
class Review:
    used: list[bool]
    """For each batch, whether it takes part in selection."""
    distrusted: list[list[str]]
    """For each batch, the models whose values in it must earn them nothing."""
    benched: set[str]
    """The models that are no candidates for now."""
    findings: list[Finding]
    """All of the dataset's findings about its values."""


def review(profiles: Sequence[Profile], backfilled: Mapping[str, int]) -> Review:
    """Judge the batches, which come oldest first.

    `backfilled` has the models that joined a dataset that is fed rows, each with the number of
    these batches that it joined with.
    """
    history = History(profiles)
    used, findings = check_rows(history)
    doubts = list(check_models(history, used, backfilled))
    distrusted = np.zeros((len(profiles), len(history.models)), bool)
    for doubt in doubts:
        distrusted[doubt.batches, doubt.model] = True
    benched = (distrusted | (history.shares == 0))[used].all(0)
    benched[[doubt.model for doubt in doubts if doubt.benches]] = True
    names = np.array(history.models, object)
    stopped = _stopped(history)
    stuck = set(names[~benched & ~stopped]).issubset(profiles[-1].withheld) and bool(doubts)
    if stuck:  # No model is left to move to.
        benched[:] = distrusted[:] = False
    findings += _of_doubts(history, doubts, set(names[benched]), stuck)
    findings += _of_attendance(history, stopped)
    benched |= stopped
    explained = {history.models[doubt.model] for doubt in doubts if doubt.code == "leak"}
    return Review(
        used=[batch in used for batch in range(len(profiles))],
        distrusted=[names[own].tolist() for own in distrusted],
        benched=set(names[benched]),
        findings=[*_standing(history, used, explained, set(names[benched])), *findings],
    )


def _stopped(history: History) -> Bools:
    """The models that have none of the newest rows."""
    sizes = np.cumsum([own.rows for own in history.profiles[::-1]])
    return np.asarray(~history.shares[::-1][: 1 + sizes.searchsorted(ENOUGH_ROWS)].any(0))


def _of_attendance(history: History, stopped: Bools) -> Iterator[Finding]:
    """Who came and who went with the newest batch."""
    *earlier, shares = history.shares
    if not earlier:
        return
    is_new = ~np.any(earlier, 0) & (shares > 0)
    for code, some, sentence in (
        ("model_absent", stopped, "has nothing from {}: left out of selection until that changes."),
        ("model_absent", (shares < 1 - 1e-9) & ~stopped & ~is_new, "lacks predictions from {}."),
        ("new_model", is_new, "is the first with {}. If that is no model, retire it."),
    ):
        if models := list(compress(history.models, some)):
            message = f"The newest batch {sentence.format(listing(models))}"
            yield Finding(code=code, models=models, message=message)


def _of_doubts(
    history: History, doubts: list[Doubt], benched: set[str], stuck: bool
) -> Iterator[Finding]:
    """One finding for all the models that are doubted alike."""
    alike = defaultdict(list)
    for doubt in doubts:
        is_benched = history.models[doubt.model] in benched
        alike[doubt.code, tuple(doubt.batches), is_benched].append(doubt)
    for (code, batches, is_benched), group in alike.items():
        models = [history.models[doubt.model] for doubt in group]
        said = [f"{history.models[d.model]!r} {d.reason}." for d in group[:_MODELS_SHOWN]]
        if len(group) > _MODELS_SHOWN:
            said.append(f"The same goes for {len(group) - _MODELS_SHOWN} more.")
        its, it_is = ("Its", "it is") if len(group) == 1 else ("Their", "they are")
        action = f"{its} values in {history.name(list(batches))} count for nothing"
        action += f", and {it_is} left out of selection for now." if is_benched else "."
        said.append("No model is left that can be trusted." if stuck else action)
        yield Finding(code=code, models=models, message=" ".join(said), blocking=stuck)


def _standing(
    history: History, used: list[int], explained: set[str], benched: set[str]
) -> Iterator[Finding]:
    """What was found in the first batch alone. Later batches are judged against it instead."""
    first = opening(history, used)[-1]
    later_rows = history.rows[used[used.index(first) + 1 :]].sum()
    has_rows = history.rows[used].sum() >= max(ENOUGH_ROWS, len(history.models))
    for found in history.profiles[first].alone:
        if found.code == "few_rows" and has_rows and len(used) > 1:
            continue
        if found.code == "leak" and found.models and explained.issuperset(found.models):
            continue
        is_tested = found.code == "leak" and found.blocking and later_rows >= ENOUGH_ROWS
        is_harmless = is_tested or (found.models and benched.issuperset(found.models))
        where = f"In {history.name([first])}: " if len(history.profiles) > 1 else ""
        outcome = " Later batches bear the lead out." if is_tested else ""
        update = {"message": where + found.message + outcome}
        yield found.model_copy(update=update | {"blocking": found.blocking and not is_harmless})
