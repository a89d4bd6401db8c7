"""Which batches to select on: those that agree on the labels and on most models' losses."""

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.batches import changes
from qprune.engine.batches.history import History
from qprune.engine.batches.regimes import find_regimes
from qprune.engine.findings import Finding

_LEAST_CORRELATION = 0.3
"""Labels that keep less than this share of their correlation with the predictions are broken."""


def check_rows(history: History) -> tuple[list[int], list[Finding]]:
    """The batches to use, and why the others are left out."""
    every, edge = list(range(len(history.profiles))), 2 * len(history.models)
    of_models = np.stack([history.loss, history.standing], axis=2).reshape(len(every), edge, -1)
    end = edge + history.labels.shape[1]
    sums = np.concatenate([of_models, history.labels, history.correlations], axis=1)

    def distance(past: Floats, new: Floats) -> Floats:
        before, now = (changes.pool(own[..., end:, :]).mean for own in (past, new))
        unrelated = now.max(-1) < _LEAST_CORRELATION * np.quantile(before, 0.5, -1, method="lower")
        shares = changes.pool(past[..., edge:end, :]).mean
        losses = changes.all_models(past[..., :edge, :], new[..., :edge, :], shares, unrelated)
        labels = changes.labels(past[..., edge:end, :], new[..., edge:end, :])
        return np.maximum(abs(losses), labels)

    def may_follow(old: list[int], new: list[int]) -> bool:
        return history.correlation(new) > _LEAST_CORRELATION * history.correlation(old)

    found = find_regimes(every, sums, distance, may_follow)
    newest = found.pending
    if newest and history.correlation(found.current) <= 0 < history.correlation(newest):
        found.move_to(newest)  # It is the past whose labels are broken.
    used, pending, findings = found.current, found.pending, []
    former = sorted(batch for regime in found.earlier for batch in regime)
    if former:
        message = (
            f"The data has changed. {_contrast(history, former, used)} Selection uses only "
            f"{history.name(used)}."
        )
        findings.append(Finding(code="drift", message=message))
    for batch in sorted(set(every).difference(used, former, pending)):
        message = f"{_contrast(history, used, [batch])} No later batch agreed, so it is left out."
        findings.append(Finding(code="suspect_batch", message=message))
    if pending:
        past, new = sums[used].sum(0), sums[pending].sum(0)
        only_better = (
            changes.all_models(past[:edge], new[:edge], changes.pool(past[edge:end]).mean) < 0
            and changes.labels(past[edge:end], new[edge:end]) <= 1
            and may_follow(used, pending)
        )
        outlook = (
            "They are left out, unless the next batch agrees with them."
            if may_follow(used, pending)
            else "The labels look flipped, lost or joined to the wrong rows, and are left out."
        )
        message = (
            f"The newest rows are unlike the rest. {_contrast(history, used, pending)} {outlook} "
            "If they are wrong, correct their labels or take them back."
        )
        findings.append(Finding(code="suspect_batch", message=message, blocking=not only_better))
    return used, findings


def _contrast(history: History, old: list[int], new: list[int]) -> str:
    past, now = history.labels[old].sum(0), history.labels[new].sum(0)
    if changes.labels(past, now) > 1:
        shares = changes.pool(np.array([past, now])).mean
        before, after = (f"{share:.1%}" for share in shares[:, np.ptp(shares, axis=0).argmax()])
        what = "The share of one class" if len(past) > 1 else "The share of labels that are 0"
    else:
        before, after = (f"{np.median(history.losses(some)):.3g}" for some in (old, new))
        what = "The median model's loss"
    return f"{what} is {after} in {history.name(new)}, against {before} in {history.name(old)}."
