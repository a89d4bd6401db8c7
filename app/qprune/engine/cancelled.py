"""The result of a cancelled job that no worker came to end, made from what the job had stored."""

from collections.abc import Sequence

from qprune.engine import deployability
from qprune.engine.findings import Finding
from qprune.engine.numerals import number
from qprune.engine.recipe import Recipe
from qprune.engine.results import (
    Baselines,
    FrontPoint,
    ModelReason,
    Result,
    SingleBaseline,
    Snapshot,
    change_of,
    share_reason,
)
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
    front = [
        FrontPoint(
            id=f"size-{size}", size=size, cost=s.ensemble.cost, score=s.score, ensemble=s.ensemble
        )
        for size, s in sorted(latest.items())
    ]
    return Result(
        best=best,
        policy=None,
        baselines=baselines,
        front=front,
        models=_reasons(spec, summary, best.ensemble, single),
        decision=decision,
        conclusion=(
            "The job was cancelled while no worker was running it, so this is its best so far. The "
            f"ensemble runs {best.ensemble.size} of the {len(summary.models):,} models. Its "
            f"{metric.name} of {number(best.score)} is on the rows that chose it, so expect a "
            "somewhat worse score on new rows."
        ),
        findings=[
            *deployability.of_dataset(findings, Limits(summary, spec)),
            *deployability.of_own_score(spec, summary.rows, best.score, single.score, single.model),
            *deployability.of_early_stop(decision),
        ],
    )


def _reasons(
    spec: Spec, summary: Summary, ensemble: Recipe, single: SingleBaseline
) -> list[ModelReason]:
    texts = dict.fromkeys(spec.exclude, "Excluded by `exclude`.")
    members = {m.model: f"A member, with weight {number(m.weight)}." for m in ensemble.members}
    members |= {m.model: share_reason(m.share) for m in ensemble.members if m.share is not None}
    texts |= members
    scores = {single.model: single.score}
    if spec.metric == (loss := TASKS[summary.task].loss) and not spec.scale_series:  # as at upload
        scores |= {m.name: m.scores[loss] for m in summary.models if loss in m.scores}
    return [
        ModelReason(
            model=model.name,
            selected=model.name in members,
            score=scores.get(model.name),
            reason=texts.get(model.name, "Not chosen by the time that the search was stopped."),
        )
        for model in summary.models
    ]
