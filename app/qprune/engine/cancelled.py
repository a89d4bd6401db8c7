"""The result of a cancelled job that no worker came to end, made from what the job had stored."""

import math
from collections.abc import Sequence

from qprune.engine import deployability
from qprune.engine.findings import Finding
from qprune.engine.numerals import number
from qprune.engine.reasons import STOPPED_EARLY, model_reasons
from qprune.engine.results import Baselines, FrontPoint, Result, Snapshot, change_of
from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.metrics import METRICS
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS


def result_without_worker(
    spec: Spec,
    summary: Summary,
    snapshots: Sequence[Snapshot],
    baselines: Baselines,
    findings: Sequence[Finding],
) -> Result:
    """`snapshots` are oldest first. Nothing is fitted or scored, so this needs no predictions."""
    assert spec.metric is not None
    best, single, metric = snapshots[-1], baselines.best_single, METRICS[spec.metric]
    reason = "This was the best so far when the job was cancelled."
    decision = change_of(spec.incumbent, best.ensemble, reason) if spec.incumbent else None

    def is_beaten(snapshot: Snapshot) -> bool:
        return any(
            baseline.size == snapshot.ensemble.size
            and baseline.cost <= snapshot.ensemble.cost
            and metric.gain(baseline.score, snapshot.score) > 0
            for baseline in (single, baselines.all_models)
        )

    latest = {s.ensemble.size: s for s in snapshots if s is best or not is_beaten(s)}
    front = [FrontPoint.of(f"size-{n}", s.ensemble, s.score) for n, s in sorted(latest.items())]
    limits, scores = Limits(summary, spec), [math.nan] * len(summary.models)
    scores[limits.positions[single.model]] = single.score
    if spec.metric == TASKS[summary.task].loss and not spec.scale_series:  # as at upload
        scores = list(summary.scores_by_metric().get(spec.metric, scores))
    return Result(
        best=best,
        policy=None,
        baselines=baselines,
        front=front,
        models=model_reasons(spec, limits, best.ensemble, scores, single.score, {}, STOPPED_EARLY),
        decision=decision,
        conclusion=(
            "The job was cancelled while no worker was running it, so this is its best so far. The "
            f"ensemble runs {best.ensemble.size} of the {len(summary.models):,} models. Its "
            f"{metric.name} of {number(best.score)} is on the rows that chose it, so expect a "
            "somewhat worse score on new rows."
        ),
        findings=[
            *deployability.of_dataset(findings, limits),
            *deployability.of_own_score(spec, summary.rows, best.score, single.score, single.model),
            *deployability.of_early_stop(decision),
        ],
    )
