"""`auto`: fit one stable blend of all the models, then learn which few reproduce it.

This is projection-predictive selection (Piironen, Paasiniemi and Vehtari 2020). A search on the
rows' own score would pick up their noise; the reference has far less of it.
"""

import time
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.checkpoint import State
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.guide import make_guide
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.learning import (
    Environment,
    add_root,
    greedy_state,
    learn,
    one_step_gains,
)
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.searches.auto.reference import shortlist
from qprune.engine.searches.auto.states import STATES, load_table, save_table
from qprune.engine.searches.search import Found
from qprune.engine.spec.params import AutoParams
from qprune.engine.summary import PROBABILITY_FLOOR

_ENTRIES_PER_STATE = 4
"""The search also stops when the table holds this many times `max_states` Q-values."""
_SIZES_PAST_BEST = 2
_COST_SHARE = 0.1
"""With costs and no limit, a model of average cost pays this share of the price in addition."""


class Auto:
    """See `Search`."""

    def __init__(self, problem: Problem, params: AutoParams, state: State | None) -> None:
        self._problem, self._params = problem, params
        self._guide = make_guide(problem, params.combiner)
        self._journal = Journal(
            len(self._guide.blocks), state and state["journal"], problem.threads
        )
        self._env: Environment | None = None
        self._setting_up = self._set_up(state if state and "table" in state else None)
        self._max_states = problem.max_states
        self._max_entries = _ENTRIES_PER_STATE * problem.max_states
        self._episodes = 0
        self._refitted: dict[Members, Recipe] = {}
        self._incumbent = incumbent = find_incumbent(problem)
        self._kept: Recipe | None = None
        """The incumbent, if it may stay as it is. It is then the first answer."""
        if incumbent and not incumbent.obstacle and incumbent.suits(params.combiner):
            self._kept = incumbent.recipe
        first = incumbent.survivors if incumbent and self._kept else problem.start
        self._best, self._states_seen = Found(first, 0.0, 0), 0
        self._to_beat: tuple[float, float] | None = None
        """With an incumbent: the value that a subset must exceed, and the objective until then."""
        if state and "table" in state:
            for _ in self._setting_up:
                pass

    def _set_up(self, state: State | None) -> Work[None]:
        problem = self._problem
        reference = yield from self._guide.fit(self._journal)
        models = shortlist(problem, reference, self._incumbent.survivors if self._incumbent else ())
        gains = yield from self._guide.gains(models, self._journal)
        included = len(problem.limits.include)
        budget, price = problem.limits.budget, self._params.price
        mean_cost = budget.costs[reference.models].mean() if problem.library.costs else 0
        unlimited = problem.spec.max_cost is None and problem.spec.max_members is None
        cost_price = float(_COST_SHARE * price / mean_cost) if mean_cost > 0 and unlimited else 0.0
        env = Environment(gains, budget, models, included, price, cost_price, problem.spec.seed)
        self._positions = {model: position for position, model in enumerate(models.tolist())}
        self._table = load_table(state and state["table"], len(models))
        if state is None:
            add_root(env, self._table)
        else:
            self._episodes = state["episodes"]
        self._env = env
        if self._incumbent:
            self._weigh_incumbent(self._incumbent.survivors)

    def _weigh_incumbent(self, survivors: Members) -> None:
        """Make the best of keeping, reweighting and extending it the answer to beat."""
        limits, price = self._problem.limits, self._params.switch_price
        members = tuple(dict.fromkeys((*limits.include, *survivors)))
        if not survivors or not limits.allow(members):
            return
        own = self._value(members)
        if not self._kept and own <= float(self._objective(0)):
            return  # what is left of it is worth nothing
        if self._kept:
            refitted = self._refit(members)
            distances = [self._guide.distance(r) for r in (self._kept, refitted)]
            gain = max(0.0, distances[0] - distances[1] - price)
        else:
            gain = own - float(self._objective(0))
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
        env, limits = self._env, self._problem.limits
        assert env is not None
        positions = np.array([self._positions[model] for model in members], np.int64)
        gain = env.gains.c[positions] @ self._weights(positions) / 2 - env.gains.offset
        return float(
            gain - env.price * limits.size(members) - env.cost_price * limits.cost(members)
        )

    def advance(self, deadline: float) -> None:
        for _ in self._setting_up:
            if time.perf_counter() >= deadline:
                return
        assert self._env is not None
        batch = 10
        while self.stop_reason is None:
            table, before, began = self._table, self._episodes, time.perf_counter()
            last = min(self._params.episodes, before + batch)
            self._episodes = learn(
                self._env, table, before, last, self._max_states, self._max_entries
            )
            if self._episodes < last and self.stop_reason is None:
                self._table = load_table(save_table(table), len(self._env.models))
            if (now := time.perf_counter()) >= deadline:
                return
            # Aim at 20 ms a batch, since a kernel cannot watch the deadline.
            batch = max(1, min(30 * batch, int(batch * 0.02 / (now - began + 1e-9))))

    @property
    def stop_reason(self) -> StopReason | None:
        if self._env is None:
            return None
        states, entries, _ = self._table.counts
        if entries == 0:
            return "converged"
        full = states >= self._max_states or entries >= self._max_entries
        return "budget" if full or self._episodes >= self._params.episodes else None

    @property
    def progress(self) -> Progress:
        states, _, steps = (0, 0, 0) if self._env is None else self._table.counts.tolist()
        fraction = min(1.0, self._episodes / self._params.episodes)
        return Progress(episodes=self._episodes, steps=steps, states=states, fraction=fraction)

    @property
    def best(self) -> Found:
        if (
            self._env is not None
            and (states := int(self._table.counts[STATES])) > self._states_seen
        ):
            self._states_seen = states
            if (state := int(self._objective(slice(states)).argmax())) or self._env.included:
                self._offer(state)
        return self._best

    def _offer(self, state: int) -> None:
        found = self._found(state)
        if self._to_beat is None:
            self._best = found
        elif (more := float(self._objective(state)) - self._to_beat[0]) > 0:
            self._best = found._replace(objective=self._to_beat[1] + more)

    def policy(self) -> Found:
        if self._env is None:
            return self.best
        state = greedy_state(self._table)
        return self._found(state) if state or self._env.included else self.best

    def alternatives(self) -> list[Members]:
        """Episodes stop short of the sizes above `best`, so those are reached greedily."""
        if self._env is None:
            return []
        table, states = self._table, int(self._table.counts[STATES])
        gains, sizes = table.gains[:states], table.sizes[:states]
        best = self.best.members
        largest = self._problem.limits.size(best)
        chosen = {int(np.where(sizes == k, gains, -np.inf).argmax()) for k in range(1, largest)}
        if self._problem.library.costs:
            by_cost = np.lexsort((-gains, table.costs[:states]))
            best_so_far = np.maximum.accumulate(gains[by_cost])
            chosen.update(by_cost[np.r_[True, best_so_far[1:] > best_so_far[:-1]]].tolist())
        found = [self._found(state).members for state in sorted(chosen)]
        for _ in range(_SIZES_PAST_BEST):
            found.append(best := self._extended(best))
        return [members for members in dict.fromkeys(found) if members]

    def _extended(self, members: Members) -> Members:
        """Add the model that gains most within the limits, whatever its price, if there is one."""
        assert self._env is not None
        positions = np.array(
            [self._positions[m] for m in members if m in self._positions], np.int64
        )
        gains = one_step_gains(self._env.gains, positions, self._weights(positions))
        for position in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)].tolist():
            larger = (*members, int(self._env.models[position]))
            if self._problem.limits.allow(larger):
                return self._members(np.append(positions, position))
        return members

    def _members(self, positions: Ints) -> Members:
        """These shortlisted models, heaviest first. Weight 0 drops one that is not in `include`."""
        assert self._env is not None
        weights = self._weights(positions)
        order = np.argsort(-weights, kind="stable")
        kept = positions[order][(weights[order] > 0) | (positions[order] < self._env.included)]
        return tuple(self._env.models[kept].tolist())

    def recipe(self, members: Members) -> Recipe:
        if self._env is None or (members, 0) == (self.best.members, self.best.episode):
            if self._kept:
                return self._kept
            first = self._guide.recipe(members, np.full(len(members), 1 / len(members)))
            if first.clip and len(members) == 1 and self._problem.library.values != "labels":
                return replace(first, clip=PROBABILITY_FLOOR)  # the model exactly as it is
            return first
        return self._refit(members)

    def _refit(self, members: Members) -> Recipe:
        if members not in self._refitted:
            weights = self._weights(np.array([self._positions[model] for model in members]))
            self._refitted[members] = self._guide.refit(members, weights)
        return self._refitted[members]

    def _weights(self, positions: Ints) -> Floats:
        assert self._env is not None
        a, c, _, _ = self._env.gains
        return nonnegative(a, c, positions, np.ones(len(positions), np.bool_))

    def _objective(self, states: int | slice) -> Floats:
        env, table = self._env, self._table
        assert env is not None
        prices = env.price * table.sizes[states] + env.cost_price * table.costs[states]
        return np.asarray(table.gains[states] - prices)

    def _subset(self, state: int) -> Ints:
        assert self._env is not None
        added = []
        while state:
            added.append(self._table.added[state])
            state = self._table.parents[state]
        return np.array([*range(self._env.included), *reversed(added)], np.int64)

    def _found(self, state: int) -> Found:
        return Found(
            self._members(self._subset(state)),
            float(self._objective(state) - self._objective(0)),
            max(1, int(self._table.first_episodes[state])),
        )

    def state(self) -> State:
        state: State = {"journal": self._journal.state()}
        if self._env is None:
            return state
        table, models = self._table, self._env.models.astype(np.int32)
        states, entries, _ = table.counts.tolist()
        ends = table.entry_ends[:states]  # where each state's `stop` is inserted
        q = QTable(
            root=list(self._problem.limits.include),
            parents=table.parents[:states],
            added=models[table.added[:states]],
            states=np.arange(states, dtype=np.int32).repeat(np.diff(ends, prepend=0) + 1),
            actions=np.insert(models[table.actions[:entries]], ends, NO_MODEL),
            values=np.insert(table.q[:entries], ends, 0.0),
        )
        return {**state, "q": vars(q), "table": save_table(table), "episodes": self._episodes}
