"""The findings that any result can have, whether or not a worker ended its job."""

import math
from collections.abc import Iterable, Iterator

from qprune.engine.findings import Finding
from qprune.engine.numerals import number_pair
from qprune.engine.results import Decision
from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.metrics import METRICS

NOTABLE_LOSS = 1.1
"""An answer that has this many times its rival's loss gives up more than pruning should."""


def of_dataset(findings: Iterable[Finding], limits: Limits) -> Iterator[Finding]:
    """A finding that names models blocks only a job in which one of them may run."""
    running = {limits.names[model] for model in limits.running(limits.candidates)}
    for finding in findings:
        is_harmless = finding.models and running.isdisjoint(finding.models)
        yield finding.model_copy(update={"blocking": False}) if is_harmless else finding


def of_early_stop(decision: Decision | None) -> Iterator[Finding]:
    if decision and decision.action == "switch":
        yield Finding(
            code="early_switch",
            message="The search was stopped early, so the ensemble that replaces the incumbent may "
            "be a poor one. Let the job run to its end before you deploy it.",
            blocking=True,
        )


def of_own_score(
    spec: Spec, rows: int, score: float, rival_score: float, single: str | None
) -> Iterator[Finding]:
    """For want of an estimate. The rival is the best `single` model, or else the `baseline`."""
    assert spec.metric is not None
    metric = METRICS[spec.metric]
    if metric.gain(score, rival_score) >= -1e-9 * abs(score):
        return
    ours, theirs = metric.loss(score), metric.loss(rival_score)
    # A rough standard error. What a score lacks of 1 varies as a rate of errors does.
    noise = (math.sqrt(max(0, ours)) if metric.higher_is_better else ours) / math.sqrt(rows)
    on_purpose = spec.operating_point and not metric.needs_probabilities
    rival = "the best single model" if single else "the `baseline`"
    advice = f"`pick=best_single` gives that model, {single}." if single else "Keep the baseline."
    yield Finding(
        code="worse_than_baseline",
        models=[single] if single else [],
        message=f"The answer scores worse than {rival}, and there is no estimate for new rows. On "
        f"the uploaded rows it has {metric.name} {number_pair(score, rival_score, 'against')}. "
        f"{advice}",
        blocking=not on_purpose and ours > NOTABLE_LOSS * theirs + 2 * noise,
    )
