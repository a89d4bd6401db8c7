"""A run: one job's whole computation, as an object that can stop and go on."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress

from qprune.engine import deployability
from qprune.engine.checkpoint import State, is_resumable, pack, unpack
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.results import Baselines, FrontPoint, Progress, Result, Snapshot, StopReason
from qprune.engine.run.cascade_front import HeldOutFront, cascade_front
from qprune.engine.run.cascade_paths import cascade_paths
from qprune.engine.run.conclusion import Outcome
from qprune.engine.run.corrections import class_changes
from qprune.engine.run.decision import decide
from qprune.engine.run.estimate import HeldOutEstimate
from qprune.engine.run.front import front
from qprune.engine.run.reasons import reasons, scores_if_down, without_each
from qprune.engine.run.scaling import for_search, scaled
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.run.verdict import Comparison
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.jit import work_clock
from qprune.engine.scoring.problem import MAX_STATES, Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.searches.search import Found, PerRowSearch, start_search
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import Summary, summarise

_HURRIED_SECONDS = 0.15
"""For each of the single models' scores and the front, when a cancel cannot wait for them."""
_LATE_SECONDS = 1.0
"""For the front, which may have to refit its ensembles, when the search ran out of time."""


class Run:
    """Call `advance` until `done`, with `snapshot` and `checkpoint` in between as needed.

    A run searches, then scores each model on its own, then makes the estimate. `spec` is resolved.
    `checkpoint` is the job's own, unless it `continues` another's search. `last` is the job's
    newest published snapshot, which may be newer than the checkpoint. `findings` are the dataset's.
    """

    def __init__(
        self,
        library: Library,
        spec: Spec,
        *,
        summary: Summary | None = None,
        checkpoint: bytes | None = None,
        continues: bool = False,
        last: Snapshot | None = None,
        max_states: int = MAX_STATES,
        threads: int = 1,
        findings: Sequence[Finding] = (),
    ) -> None:
        self._spec, self._last, self._findings = spec, last, findings
        self._inherited = last
        self._seen: Found | None = None
        self._interrupted: StopReason | None = None
        saved: State = unpack(checkpoint) if checkpoint and is_resumable(checkpoint) else {}
        if continues:
            saved = {"search": saved["search"]} if saved else {}
        self._estimate_seconds: float = saved.get("estimate_seconds", 0.0)
        self.search_seconds: float = max(
            saved.get("search_seconds", 0), last.elapsed if last else 0
        )
        discarded = saved.get("discarded_seconds")
        self._discarded_seconds: float = self.search_seconds if discarded is None else discarded
        """Of a search that had to start again. They do not count towards the time limit."""
        summary = summary or summarise(library, threads)
        with self._clock():
            self._problem = scaled(Problem(library, summary, spec, max_states, threads))
            self._search = start_search(for_search(self._problem), saved.get("search"))
        self._incumbent = find_incumbent(self._problem)
        self._singles = SingleModelScores(self._problem, saved.get("scores"))
        self._estimate: HeldOutEstimate | None = None
        if "estimate" in saved:
            self._estimate = self._start_estimate(saved["estimate"])
        if saved.get("out_of_time"):
            self._interrupt("time_limit")

    def _start_estimate(self, state: State | None) -> HeldOutEstimate:
        assert self._search.best is not None
        found = self._assess(self._search.best)[0]
        if isinstance(self._search, PerRowSearch):
            fixed = [recipe for recipe, _ in self._fixed_subsets(self._search)]
            return HeldOutFront(
                self._problem, self._search, found, self._singles.leader, state, fixed
            )
        return HeldOutEstimate(self._problem, self._search, found, self._singles.leader, state)

    def _fixed_subsets(self, search: PerRowSearch) -> list[tuple[Recipe, float]]:
        """With the best single model if it may be an answer, as the search's pool can lack it."""
        problem, leader = self._problem, self._singles.leader
        single = [problem.single(leader)] if problem.limits.allow_alone(leader) else []
        return [*map(problem.assess, search.trade_offs()[1]), *single]

    @property
    def _comparison(self) -> Comparison | None:
        return self._estimate.comparison if self._estimate and self._estimate.done else None

    @contextmanager
    def _clock(self) -> Iterator[None]:
        began = work_clock()
        yield
        self.search_seconds += max(0.0, work_clock() - began)

    @property
    def _seconds_left(self) -> float:
        spent = self.search_seconds - self._discarded_seconds + self._estimate_seconds
        return (self._spec.time_limit or math.inf) - spent

    @property
    def searching(self) -> bool:
        """False once the search's ensemble is final."""
        return self._interrupted is None and self._search.stop_reason is None

    @property
    def _estimating(self) -> bool:
        wanted = bool(self._spec.estimate) and self._interrupted is None
        return wanted and (self._estimate is None or not self._estimate.done)

    def advance(self, seconds: float = 0.1) -> None:
        """Do one chunk of work."""
        began, worked = time.perf_counter(), work_clock()
        deadline = began + min(seconds, self._seconds_left)
        if self.searching:
            with self._clock():
                self._search.advance(deadline)
        elif not self._singles.done:
            self._singles.advance(began + seconds)
        elif self._estimating:
            if self._estimate is None:
                self._estimate = self._start_estimate(None)
            self._estimate.advance(deadline)
            self._estimate_seconds += max(0.0, work_clock() - worked)
        if self._seconds_left <= 0 and (self.searching or self._estimating):
            self._interrupt("time_limit")

    def cancel(self) -> None:
        self._interrupt("cancelled")

    def _interrupt(self, reason: StopReason) -> None:
        self._interrupted = reason
        if isinstance(self._search, BaselineMethod):
            self._search.cut_short()

    @property
    def stop_reason(self) -> StopReason | None:
        if self._interrupted == "cancelled" or (self._singles.done and not self._estimating):
            return self._interrupted or self._search.stop_reason
        return None

    @property
    def done(self) -> bool:
        return self.stop_reason is not None

    @property
    def progress(self) -> Progress:
        progress = self._search.progress
        if self._spec.estimate:  # the search is one of six alike
            folds = 0 if self._estimate is None else self._estimate.folds_done
            progress.fraction = min(0.99, (progress.fraction + folds) / 6)
        if self.stop_reason not in (None, "cancelled"):
            progress.fraction = 1.0
        elif self._spec.time_limit:
            spent = min(1.0, 1 - self._seconds_left / self._spec.time_limit)
            progress.fraction = max(progress.fraction, spent)
        return progress

    def snapshot(self) -> Snapshot | None:
        """The best so far, if there is one and it is not the last snapshot."""
        if self._comparison and self._comparison.falls_back:
            return self._fall_back()
        with self._clock():
            best, last = self._search.best, self._last
        if best is None:
            return None
        is_new, self._seen = best != self._seen, best
        is_better = is_new and (last is None or self._improves_on(last, best))
        # A search that started again may never reach the objective of its earlier snapshots, yet
        # the estimate and the front describe its own answer.
        if not (is_better or (last is self._inherited and self._has_final_answer)):
            return None
        with self._clock():
            snapshot = self._describe(best, seq=1 if last is None else last.seq + 1)
        if last is not None and not is_better:
            self._inherited = None
            if snapshot.ensemble == last.ensemble:
                return None
            snapshot.objective = last.objective
        self._last = snapshot
        return snapshot

    @property
    def _has_final_answer(self) -> bool:
        return self.done and self._search.stop_reason is not None

    def _improves_on(self, last: Snapshot, found: Found) -> bool:
        """A later episode settles a tie, which `auto` makes when it fits an `include` set."""
        own = found.objective, -self._problem.limits.size(found.members), found.episode
        return own > (last.objective, -last.ensemble.size, last.episode)

    def _fall_back(self) -> Snapshot | None:
        """The best single model, in place of an ensemble that did worse on held-out rows."""
        (single, score), last, found = (
            self._problem.single(self._singles.leader),
            self._last,
            self._search.best,
        )
        assert found is not None
        if last is not None and last.ensemble == single:
            return None
        self._last = Snapshot(
            seq=1 if last is None else last.seq + 1,
            episode=found.episode,
            elapsed=self.search_seconds,
            objective=found.objective,
            score=score,
            ensemble=single,
        )
        return self._last

    def _assess(self, found: Found) -> tuple[Recipe, float]:
        assessed = self._problem.assess(self._search.recipe(found.members))
        return self._incumbent.unless_retuned(*assessed) if self._incumbent else assessed

    def _describe(self, found: Found, seq: int) -> Snapshot:
        ensemble, score = self._assess(found)
        return Snapshot(
            seq=seq,
            episode=found.episode,
            elapsed=self.search_seconds,
            objective=found.objective,
            score=score,
            ensemble=ensemble,
        )

    def checkpoint(self) -> bytes:
        state = {
            "search_seconds": self.search_seconds,
            "estimate_seconds": self._estimate_seconds,
            "discarded_seconds": self._discarded_seconds,
            "out_of_time": self._interrupted == "time_limit",
            "search": self._search.state(),
            "scores": self._singles.scores,
        }
        if self._estimate is not None:
            state["estimate"] = self._estimate.state()
        return pack(state)

    def baselines(self) -> Baselines:
        """The result's baselines. In a hurry, `best_single` is the best of the likeliest models."""
        self._singles.advance(time.perf_counter() + _HURRIED_SECONDS)
        return self._singles.baselines()

    def _why_no_estimate(self) -> str:
        """What to say if an estimate was wanted and there is none."""
        if self._estimate is not None and self._estimate.done:
            return self._estimate.obstacle
        return "the job was cancelled" if self._interrupted == "cancelled" else "time ran out"

    def result(self) -> Result:
        """What the run has to say once it is done."""
        self.snapshot()
        best, problem, search = self._last, self._problem, self._search
        assert best is not None
        found, baselines = search.policy(), self.baselines()
        policy = None if found is None else self._describe(found, best.seq)
        estimate = None if self._estimate is None else self._estimate.estimate()
        cancelled = self._interrupted == "cancelled"
        method = METHODS[self._spec.method]
        can_refit = method.learns and not (method.is_per_row or cancelled)
        cut_short = search.stop_reason is None
        seconds = _HURRIED_SECONDS if cancelled else _LATE_SECONDS if cut_short else math.inf
        without = without_each(problem, best.ensemble, search.recipe) if can_refit else {}
        fell_back = bool(estimate and estimate.fell_back)
        points = self._front(best, policy, without, fell_back, seconds)
        coverage = self._estimate.coverage if self._estimate and estimate else None
        outcome = Outcome(
            problem,
            best,
            baselines,
            estimate,
            self._comparison,
            coverage,
            cut_short,
            self._why_no_estimate(),
            points,
            self._estimate.without_gaps() if self._estimate and estimate else None,
            corrections=class_changes(problem, best.ensemble),
        )
        decision = None
        if self._incumbent:
            decision = decide(
                self._incumbent, best.ensemble, self._spec, fell_back=fell_back, cut_short=cut_short
            )
        has_paths = best.ensemble.stages and not cancelled  # a cancel cannot wait for the pass
        models = reasons(problem, best, self._singles, without, decision, cut_short, fell_back)
        if_down = {} if cancelled else scores_if_down(problem, best.ensemble)
        for own in models:
            own.score_if_down = if_down.get(own.model)
        return Result(
            best=best,
            policy=policy,
            baselines=baselines,
            front=points,
            estimate=estimate,
            models=models,
            decision=decision,
            conclusion=outcome.conclusion(),
            findings=[
                *deployability.of_dataset(self._findings, problem.limits),
                *outcome.findings(),
                *deployability.of_early_stop(decision if cut_short else None),
            ],
            corrections=outcome.corrections,
            paths=cascade_paths(problem, best.ensemble) if has_paths else None,
        )

    def _front(
        self,
        best: Snapshot,
        policy: Snapshot | None,
        without: Mapping[int, tuple[Recipe, float]],
        fell_back: bool,
        seconds: float,
    ) -> list[FrontPoint]:
        problem, search, found = self._problem, self._search, self._search.best
        scored = [(policy.ensemble, policy.score)] if policy else []
        if isinstance(search, PerRowSearch):
            if self._interrupted == "cancelled":  # it cannot wait for a pass for each point
                return cascade_front([(best.ensemble, best.score)], None)
            others = [*map(problem.assess, search.trade_offs()[0]), *self._fixed_subsets(search)]
            return cascade_front([*others, *scored, (best.ensemble, best.score)], self._estimate)
        scored += [point for model, point in without.items() if model not in problem.limits.include]
        subsets = search.alternatives()
        if fell_back and found is not None:
            subsets.append(found.members)
        baselines = self._front_baselines()
        return front(problem, best, subsets, search.recipe, scored, baselines, seconds)

    def _front_baselines(self) -> list[tuple[Recipe, float]]:
        """The baselines that keep the limits."""
        limits = self._problem.limits
        allowed = limits.allow_alone(self._singles.leader), limits.allow(limits.candidates)
        return list(compress(self._singles.baseline_recipes(), allowed))
