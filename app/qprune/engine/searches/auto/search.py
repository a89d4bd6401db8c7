"""`auto`: fit one stable blend of all the models, then learn which few reproduce it.

This is projection-predictive selection (Piironen, Paasiniemi and Vehtari 2020). A search on the
rows' own score would pick up their noise; the reference has far less of it.
"""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.checkpoint import State
from qprune.engine.journal import Journal, Work, complete
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.correction import RIDGE, corrected, with_correction
from qprune.engine.searches.auto.guide import Guide, guide_type
from qprune.engine.searches.auto.learning import Environment, Learner
from qprune.engine.searches.auto.reference import fit_references, make_features
from qprune.engine.searches.search import Found, Search
from qprune.engine.spec.params import AutoParams

_SIZES_PAST_BEST = 2


class Auto(Search):
    """A fold is given its `guide`, from `fold_guides` of the search on all rows."""

    guide: Guide

    def __init__(
        self,
        problem: Problem,
        params: AutoParams,
        state: State | None,
        guide: Guide | None = None,
        with_gaps: Problem | None = None,
        *,
        corrects: bool = True,
    ) -> None:
        self._uploaded, self._corrects = with_gaps or problem, corrects
        self._problem, self._params, state = problem, params, state or {}
        self.features = guide.features if guide else make_features(problem)
        self._guide_type = guide_type(problem, params.combiner)
        self._journal = Journal(state.get("journal"), problem.threads)
        self._learner: Learner | None = None
        self._refitted: dict[Members, Recipe] = {}
        self._incumbent = incumbent = find_incumbent(problem)
        self._kept: Recipe | None = None
        """The incumbent, if it may stay as it is. It is then the first answer."""
        if incumbent and incumbent.may_stay(params.combiner):
            self._kept = incumbent.recipe
        first = incumbent.survivors if incumbent and self._kept else problem.start
        self._best, self._states_seen = Found(first, 0.0, 0), 0
        self._to_beat: tuple[float, float] | None = None
        """With an incumbent: the value that a subset must exceed, and the objective until then."""
        self._setting_up = self._set_up(guide, state.get("learner"))
        if guide or "learner" in state:
            complete(self._setting_up)
        self._work, self._is_done = self._search(), False
        self._answer: Recipe | None = None
        """The recipe of `best`, if a correction has settled it."""
        self._ridge = RIDGE
        self._corrected: dict[Members, Recipe] = {}
        # A job that continues the search may end on other members, and tries those afresh.
        has_learnt = self._learner is not None and self._learner.is_done
        self._trial = Journal(state.get("trial") if has_learnt else None)
        if has_learnt and state.get("is_done"):
            complete(self._work)

    def _set_up(self, guide: Guide | None, state: State | None) -> Work[None]:
        problem, params = self._problem, self._params
        survivors = self._incumbent.survivors if self._incumbent else ()
        if guide is None:
            weights, own = problem.fitting_weights.astype(np.float32), problem.upload_losses
            fitting = fit_references(self.features, weights[None], own[None], self._journal)
            (reference,) = yield from fitting
            guide = self._guide_type(reference, problem.limits, (problem.start[0], *survivors))
            yield from guide.prepare([guide], reference, self._journal)
        self.guide, self._env = guide, Environment(problem, guide.gains, guide.models, params.price)
        self._learner = Learner(self._env, problem, params.episodes, state)
        if self._incumbent:
            self._weigh_incumbent(survivors)

    def fold_guides(self, weights: Floats, own: Floats, journal: Journal) -> Work[list[Guide]]:
        """For folds with these row weights, on which the models have these losses of their own."""
        whole = self.guide.reference
        references = yield from fit_references(self.features, weights, own, journal, whole)
        guides = [self._guide_type(fold, self._problem.limits) for fold in references]
        yield from self._guide_type.prepare(guides, whole, journal)
        return guides

    def _weigh_incumbent(self, survivors: Members) -> None:
        """Make the best of keeping, reweighting and extending it the answer to beat."""
        limits, price = self._problem.limits, self._params.switch_price
        members = tuple(dict.fromkeys((*limits.include, *survivors)))
        if not survivors or not limits.allow(members):
            return
        own = self._value(members)
        if not self._kept and own <= self._value(limits.include):
            return  # what is left of it is worth nothing
        if self._kept:
            refitted = self._refit(members)
            blend = replace(self._kept, correction=None)  # the reference has none either
            distances = [self.guide.distance(r) for r in (blend, refitted)]
            gain = max(0.0, distances[0] - distances[1] - price)
        else:
            gain = own - self._value(limits.include)
        if gain > 0:
            members = self._pruned(members)
            gain, own = gain + self._value(members) - own, self._value(members)
            self._best = Found(members, gain, 1)
        # Where a change is forced, a small one is still preferred.
        margin = price if self._incumbent and not self._incumbent.obstacle else 0.0
        extended = members
        while self._value(larger := self._extended(extended)) > self._value(extended):
            extended = larger
        if (more := self._value(extended) - own - margin) > 0:
            self._best = Found(extended, gain + more, 1)
        self._to_beat = max(own + price, self._value(extended) + price / 2), self._best.objective

    def _pruned(self, members: Members) -> Members:
        """Without the members that no longer pay their price. The least useful goes first.

        Half of the price is enough to stay, or noise would drop those that joined narrowly.
        """
        include, margin = self._problem.limits.include, self._params.price / 2
        while len(members) > 1:
            smaller = [tuple(m for m in members if m != x) for x in members if x not in include]
            best = max(smaller, key=self._value, default=members)
            if self._value(best) <= self._value(members) + margin:
                break
            members = best
        return members

    def _value(self, members: Members) -> float:
        """The objective of any shortlisted subset."""
        facts, _ = self._env.outcomes(self.guide.positions(members)[None])
        return float(facts["objective"][0])

    def _step(self, deadline: float) -> None:
        next(self._work, None)

    def _search(self) -> Work[None]:
        yield from self._setting_up
        assert self._learner is not None
        yield from self._learner.work
        yield from self._correct()

    def _correct(self) -> Work[None]:
        """The last step. Where a correction is at stake, the labels judge the incumbent."""
        problem, best, kept = self._uploaded, self.best, self._kept
        if self._corrects and problem.task.sums_to_one and (best.episode or kept):
            blend = self._refit(best.members)
            answer, gain, self._ridge = yield from corrected(problem, blend, self._trial)
            if kept and (kept.correction or (gain and not best.episode)):
                measure = Measure(problem.library, "log_loss")
                old, new = (measure.score(problem.combine(own)) for own in (kept, blend))
                gain = 1 - (1 - gain) * new / (old or 1.0) - self._params.switch_price
                if gain <= 0 and best.episode and self._incumbent:
                    answer, gain = kept, -gain
                    best = best._replace(members=self._incumbent.survivors)
            if gain > 0:
                self._answer = answer
                self._best = Found(best.members, best.objective + gain, max(1, best.episode))
        self._is_done = True

    @property
    def stop_reason(self) -> StopReason | None:
        if self._learner is None or not self._is_done:
            return None
        return "budget" if self._learner.has_choices else "converged"

    @property
    def progress(self) -> Progress:
        if (learner := self._learner) is None:
            return Progress()
        return Progress(
            episodes=learner.episodes,
            steps=learner.steps,
            states=len(learner.facts),
            fraction=min(1.0, learner.episodes / self._params.episodes),
        )

    @property
    def best(self) -> Found:
        if self._learner and len(facts := self._learner.facts) > self._states_seen:
            self._states_seen, state = len(facts), int(facts["objective"].argmax())
            if self._to_beat is None:
                self._best = self._found(state) or self._best
            elif (more := float(facts["objective"][state]) - self._to_beat[0]) > 0 and (
                found := self._found(state)
            ):
                self._best = found._replace(objective=self._to_beat[1] + more)
        return self._best

    def policy(self) -> Found:
        return (self._learner and self._found(self._learner.greedy_state())) or self.best

    def _found(self, state: int) -> Found | None:
        """None for the empty subset."""
        assert self._learner is not None
        facts, members = self._learner.facts, self._members(self._learner.subset(state))
        objective = float(facts["objective"][state] - facts["objective"][0])
        return Found(members, objective, max(1, int(facts["episode"][state]))) if members else None

    def alternatives(self) -> list[Members]:
        """Episodes stop short of the sizes above `best`, so those are reached greedily."""
        if (learner := self._learner) is None:
            return []
        gains, sizes, best = learner.facts["gain"], learner.facts["size"], self.best.members
        largest = self._problem.limits.size(best)
        chosen = {int(np.where(sizes == k, gains, -np.inf).argmax()) for k in range(1, largest)}
        if self._problem.library.costs:
            by_cost = np.lexsort((-gains, learner.facts["cost"]))
            best_so_far = np.maximum.accumulate(gains[by_cost])
            chosen.update(by_cost[np.r_[True, best_so_far[1:] > best_so_far[:-1]]].tolist())
        found = [self._members(learner.subset(state)) for state in sorted(chosen)]
        for _ in range(_SIZES_PAST_BEST):
            found.append(best := self._extended(best))
        return [members for members in dict.fromkeys(found) if members]

    def _extended(self, members: Members) -> Members:
        """Add the model that gains most within the limits, whatever its price, if there is one."""
        positions = self.guide.positions(members)
        gains = self.guide.gains.of(positions[None])[1][0]
        for position in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)].tolist():
            if self._problem.limits.allow((*members, int(self.guide.models[position]))):
                return self._members(np.append(positions, position))
        return members

    def _members(self, positions: Ints) -> Members:
        """These shortlisted models, heaviest first. Weight 0 drops one that is not in `include`."""
        weights = self.guide.gains.weights(positions)
        is_kept = (weights > 0) | (positions < len(self._env.start))
        order = np.argsort(-weights[is_kept], kind="stable")
        return tuple(self.guide.models[positions[is_kept][order]].tolist())

    def recipe(self, members: Members) -> Recipe:
        if self._answer and members == self.best.members:
            return self._answer
        answer = self._answer or (None if self.best.episode else self._kept)
        if answer and answer.correction and members != self.best.members:
            if members not in self._corrected:  # so that the front compares like with like
                blend = self._refit(members)
                self._corrected[members] = with_correction(self._uploaded, blend, self._ridge)
            return self._corrected[members]
        if self._learner and (members, 0) != (self.best.members, self.best.episode):
            return self._refit(members)
        return self._kept or self._guide_type.unfitted(self._problem, self.features, members)

    def _refit(self, members: Members) -> Recipe:
        if members not in self._refitted:
            self._refitted[members] = self.guide.refit(self._problem, members)
        return self._refitted[members]

    def state(self) -> State:
        state: State = {"journal": self._journal.state(), "is_done": self._is_done}
        if self._learner:
            state["trial"] = self._trial.state()
            state["learner"] = self._learner.state()
            state["q"] = vars(self._learner.q_table(self.guide.models))
        return state
