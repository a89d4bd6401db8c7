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
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.distances import Convex, LogLinear
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.learning import (
    Table,
    World,
    add_state,
    greedy_end,
    grown,
    learn,
    one_step_gains,
)
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.searches.auto.reference import fit_reference, shortlist
from qprune.engine.searches.search import Found
from qprune.engine.spec.params import AutoParams
from qprune.engine.summary import PROBABILITY_FLOOR

_ACTIONS_PER_STATE = 4
"""The table is also full once it has this many values for each state that it may hold."""
_SIZES_PAST_BEST = 2
_THRIFT = 0.1
"""With costs and no limit, a model of average cost pays this share of the price on top."""


class Auto:
    """See `Search`."""

    def __init__(self, problem: Problem, params: AutoParams, state: State | None) -> None:
        self._problem, self._params = problem, params
        self._features = Features(problem)
        combiner = Convex if params.combiner == "convex" else LogLinear
        self._combiner = combiner(problem, self._features)
        self._journal = Journal(
            len(self._features.blocks), state and state["journal"], problem.threads
        )
        self._world: World | None = None
        self._setting_up = self._set_up(state if state and "table" in state else None)
        self._most = problem.max_states, _ACTIONS_PER_STATE * problem.max_states
        self._episodes = 0
        self._best, self._seen = Found(problem.start, 0.0, 0), 0
        if state and "table" in state:
            for _ in self._setting_up:
                pass

    def _set_up(self, state: State | None) -> Work[None]:
        problem = self._problem
        reference = yield from fit_reference(problem, self._features, self._journal)
        models = shortlist(problem, reference)
        gains = yield from self._combiner.gains(reference, models, self._journal)
        included = len(problem.limits.include)
        budget, price = problem.limits.budget, self._params.price
        typical = budget.costs[reference.goal.models].mean() if problem.library.costs else 0
        unlimited = problem.spec.max_cost is None and problem.spec.max_members is None
        surcharge = float(_THRIFT * price / typical) if typical > 0 and unlimited else 0.0
        world = World(gains, budget, models, included, price, surcharge, problem.spec.seed)
        self._places = {model: place for place, model in enumerate(models.tolist())}
        if state is None:
            self._table = self._with_room(None)
            add_state(world, self._table, np.arange(included))
        else:
            self._episodes = state["episodes"]
            self._table = self._with_room(Table(slots=np.empty(0, np.int32), **state["table"]))
        self._world = world

    def _with_room(self, table: Table | None) -> Table:
        """Room for twice what is there, and for the longest episode."""
        states, actions, _ = (0, 0, 0) if table is None else table.counts.tolist()
        n = len(self._places)
        return grown(table, 2 * states + 1024 + n, 2 * actions + 2 * n * n)

    def advance(self, deadline: float) -> None:
        for _ in self._setting_up:
            if time.perf_counter() >= deadline:
                return
        assert self._world is not None
        batch = 10
        while self.stop_reason is None:
            table, before, began = self._table, self._episodes, time.perf_counter()
            last = min(self._params.episodes, before + batch)
            self._episodes = learn(self._world, table, before, last, *self._most)
            if self._episodes < last and self.stop_reason is None:
                self._table = self._with_room(table)
            if (now := time.perf_counter()) >= deadline:
                return
            batch = max(1, min(30 * batch, int(batch * 0.02 / (now - began + 1e-9))))

    @property
    def stop_reason(self) -> StopReason | None:
        if self._world is None:
            return None
        states, actions, _ = self._table.counts
        if actions == 0:
            return "converged"
        full = states >= self._most[0] or actions >= self._most[1]
        return "budget" if full or self._episodes >= self._params.episodes else None

    @property
    def progress(self) -> Progress:
        states, _, steps = (0, 0, 0) if self._world is None else self._table.counts.tolist()
        fraction = min(1.0, self._episodes / self._params.episodes)
        return Progress(episodes=self._episodes, steps=steps, states=states, fraction=fraction)

    @property
    def best(self) -> Found:
        if self._world is not None and (states := int(self._table.counts[0])) > self._seen:
            self._seen = states
            if (state := int(self._worth(slice(states)).argmax())) or self._world.included:
                self._best = self._found(state)
        return self._best

    def policy(self) -> Found:
        if self._world is None:
            return self.best
        state = greedy_end(self._table)
        return self._found(state) if state or self._world.included else self.best

    def alternatives(self) -> list[Members]:
        """Sizes past `best` are reached greedily, since the walks stop before them."""
        if self._world is None:
            return []
        table, states = self._table, int(self._table.counts[0])
        gains, sizes = table.gains[:states], table.sizes[:states]
        best = self.best.members
        largest = self._problem.limits.size(best)
        chosen = {int(np.where(sizes == k, gains, -np.inf).argmax()) for k in range(1, largest)}
        if self._problem.library.costs:
            by_cost = np.lexsort((-gains, table.costs[:states]))
            record = np.maximum.accumulate(gains[by_cost])
            chosen.update(by_cost[np.r_[True, record[1:] > record[:-1]]].tolist())
        found = [self._found(state).members for state in sorted(chosen)]
        for _ in range(_SIZES_PAST_BEST):
            found.append(best := self._extended(best))
        return [members for members in dict.fromkeys(found) if members]

    def _extended(self, members: Members) -> Members:
        """With the model that adds most, whatever its price, if any adds and fits."""
        assert self._world is not None
        places = np.array([self._places[m] for m in members if m in self._places], np.int64)
        gains = one_step_gains(self._world.gains, places, self._weights(places))
        for place in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)].tolist():
            larger = (*members, int(self._world.models[place]))
            if self._problem.limits.allow(larger):
                return self._without_idle(np.append(places, place))
        return members

    def _without_idle(self, places: Ints) -> Members:
        """The models at these places, heaviest first. Only `include` keeps one of weight 0."""
        assert self._world is not None
        weights = self._weights(places)
        order = np.argsort(-weights, kind="stable")
        kept = places[order][(weights[order] > 0) | (places[order] < self._world.included)]
        return tuple(self._world.models[kept].tolist())

    def recipe(self, members: Members) -> Recipe:
        if self._world is None or (members, 0) == (self.best.members, self.best.episode):
            first = self._combiner.recipe(members, np.full(len(members), 1 / len(members)))
            if first.clip and len(members) == 1 and self._problem.library.values != "labels":
                return replace(first, clip=PROBABILITY_FLOOR)  # the model exactly as it is
            return first
        weights = self._weights(np.array([self._places[model] for model in members]))
        return self._combiner.refit(members, weights)

    def _weights(self, places: Ints) -> Floats:
        assert self._world is not None
        a, c, _, _ = self._world.gains
        return nonnegative(a, c, places, np.ones(len(places), np.bool_))

    def _worth(self, states: int | slice) -> Floats:
        world, table = self._world, self._table
        assert world is not None
        prices = world.price * table.sizes[states] + world.surcharge * table.costs[states]
        return np.asarray(table.gains[states] - prices)

    def _path(self, state: int) -> Ints:
        assert self._world is not None
        added = []
        while state:
            added.append(self._table.added[state])
            state = self._table.parents[state]
        return np.array([*range(self._world.included), *reversed(added)], np.int64)

    def _found(self, state: int) -> Found:
        return Found(
            self._without_idle(self._path(state)),
            float(self._worth(state) - self._worth(0)),
            max(1, int(self._table.episodes[state])),
        )

    def state(self) -> State:
        state: State = {"journal": self._journal.state()}
        if self._world is None:
            return state
        table, models = self._table, self._world.models.astype(np.int32)
        states, actions, _ = table.counts.tolist()
        used = {"counts": 3, "actions": actions, "q": actions}
        ends = table.ends[:states]
        q = QTable(
            root=list(self._problem.limits.include),
            parents=table.parents[:states],
            added=models[table.added[:states]],
            states=np.arange(states, dtype=np.int32).repeat(np.diff(ends, prepend=0) + 1),
            actions=np.insert(models[table.actions[:actions]], ends, NO_MODEL),
            values=np.insert(table.q[:actions], ends, 0.0),
        )
        arrays = {k: v[: used.get(k, states)] for k, v in table._asdict().items() if k != "slots"}
        return {**state, "q": vars(q), "table": arrays, "episodes": self._episodes}
