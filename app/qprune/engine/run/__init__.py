"""A run: one job's whole computation, as an object that can stop and go on."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from qprune.engine import deployability
from qprune.engine.checkpoint import State, is_resumable, pack, unpack
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.results import Baselines, CascadePath, Progress, Result, Snapshot, StopReason
from qprune.engine.run.conclusion import conclusion
from qprune.engine.run.decision import decide
from qprune.engine.run.estimate import CrossValidation
from qprune.engine.run.findings import findings_of
from qprune.engine.run.front import HURRIED_SECONDS, front
from qprune.engine.run.outcome import Outcome
from qprune.engine.run.reasons import reasons
from qprune.engine.run.scaling import for_search, scaled
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.jit import work_clock
from qprune.engine.scoring.problem import MAX_STATES, Problem
from qprune.engine.searches.search import Found, start_search
from qprune.engine.spec import Spec
from qprune.engine.summary import Summary, summarise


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
        published = last.elapsed if last else 0.0
        self.search_seconds = max(float(saved.get("search_seconds", 0)), published)
        self._discarded_seconds = float(saved.get("discarded_seconds", self.search_seconds))
        """Of a search that had to start again. They do not count towards the time limit."""
        summary = summary or summarise(library, threads)
        with self._clock():
            self._problem = scaled(Problem(library, summary, spec, max_states, threads))
            self._search = start_search(for_search(self._problem), saved.get("search"))
        self._incumbent = find_incumbent(self._problem)
        self._singles = SingleModelScores(self._problem, saved.get("scores"))
        self._validation = self._cross_validate(saved["estimate"]) if "estimate" in saved else None
        if saved.get("out_of_time"):
            self._interrupt("time_limit")

    def _cross_validate(self, state: State) -> CrossValidation:
        assert self._search.best is not None
        found = self._assess(self._search.best)[0]
        return CrossValidation(self._problem, self._search, found, self._singles.leader, state)

    @property
    def _validated(self) -> CrossValidation | None:
        """The cross-validation, once it is done."""
        return self._validation if self._validation and self._validation.done else None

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
        return bool(self._spec.estimate) and not (self._interrupted or self._validated)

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
            self._validation = self._validation or self._cross_validate({})
            self._validation.advance(deadline)
            self._estimate_seconds += max(0.0, work_clock() - worked)
        if self._seconds_left <= 0 and (self.searching or self._estimating):
            self._interrupt("time_limit")

    def cancel(self) -> None:
        self._interrupt("cancelled")

    def _interrupt(self, reason: StopReason) -> None:
        self._interrupted = reason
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
            folds = 0 if self._validation is None else self._validation.folds_done
            progress.fraction = min(0.99, (progress.fraction + folds) / 6)
        if self.stop_reason not in (None, "cancelled"):
            progress.fraction = 1.0
        elif self._spec.time_limit:
            spent = min(1.0, 1 - self._seconds_left / self._spec.time_limit)
            progress.fraction = max(progress.fraction, spent)
        return progress

    def snapshot(self) -> Snapshot | None:
        """The best so far, if there is one and it is not the last snapshot."""
        if self._validated and (held := self._validated.comparison) and held.falls_back:
            return self._fall_back()
        with self._clock():
            best, last = self._search.best, self._last
        if best is None:
            return None
        is_new, self._seen = best != self._seen, best
        is_better = is_new and (last is None or self._improves_on(last, best))
        # A search that started again may never reach the objective of its earlier snapshots, yet
        # the estimate and the front describe its own answer.
        is_final = self.done and self._search.stop_reason is not None
        if not (is_better or (last is self._inherited and is_final)):
            return None
        with self._clock():
            snapshot = self._describe(best, *self._assess(best))
        if last is not None and not is_better:
            self._inherited = None
            if snapshot.ensemble == last.ensemble:
                return None
            snapshot.objective = last.objective
        self._last = snapshot
        return snapshot

    def _improves_on(self, last: Snapshot, found: Found) -> bool:
        """A later episode settles a tie, which `auto` makes when it fits an `include` set."""
        own = found.objective, -self._problem.limits.size(found.members), found.episode
        return own > (last.objective, -last.ensemble.size, last.episode)

    def _fall_back(self) -> Snapshot | None:
        """The best single model, in place of an ensemble that did worse on held-out rows."""
        single, score = self._problem.single(self._singles.leader)
        assert self._search.best is not None
        if self._last is not None and self._last.ensemble == single:
            return None
        self._last = self._describe(self._search.best, single, score)
        return self._last

    def _assess(self, found: Found) -> tuple[Recipe, float]:
        assessed = self._problem.assess(self._search.recipe(found.members))
        return self._incumbent.unless_retuned(*assessed) if self._incumbent else assessed

    def _describe(self, found: Found, ensemble: Recipe, score: float) -> Snapshot:
        return Snapshot(
            seq=1 if self._last is None else self._last.seq + 1,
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
        if self._validation is not None:
            state["estimate"] = self._validation.state()
        return pack(state)

    def baselines(self) -> Baselines:
        """The result's baselines. In a hurry, `best_single` is the best of the likeliest models."""
        self._singles.advance(time.perf_counter() + HURRIED_SECONDS)
        return self._singles.baselines()

    def result(self) -> Result:
        """What the run has to say once it is done."""
        self.snapshot()
        best, problem, search, policy = self._last, self._problem, self._search, None
        assert best is not None
        if found := search.policy():
            policy = self._describe(found, *self._assess(found))
            policy.seq = best.seq
        self._singles.advance(time.perf_counter() + HURRIED_SECONDS)
        cancelled, paths = self._interrupted == "cancelled", None
        outcome = Outcome(problem, search, self._singles, self._validated, best, policy, cancelled)
        outcome.front = front(outcome)
        decision = decide(self._incumbent, outcome) if self._incumbent else None
        if best.ensemble.stages and not cancelled:  # which cannot wait for a pass over the rows
            rows = problem.library.rows
            counts = problem.paths(best.ensemble, np.arange(rows)).most_common()
            paths = [CascadePath(models=list(path), share=n / rows) for path, n in counts]
        return Result(
            best=best,
            policy=policy,
            baselines=outcome.baselines,
            front=outcome.front,
            estimate=outcome.estimate,
            models=reasons(outcome, decision),
            decision=decision,
            conclusion=conclusion(outcome),
            findings=[
                *deployability.of_dataset(self._findings, problem.limits),
                *findings_of(outcome),
                *deployability.of_early_stop(decision if outcome.cut_short else None),
            ],
            corrections=outcome.corrections,
            paths=paths,
        )
