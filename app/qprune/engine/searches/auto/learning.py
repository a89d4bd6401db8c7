"""The Q-learning of `auto`.

A state is a subset of the shortlist. An action adds a model, and earns its gain less its price.
Stopping is worth 0. Episodes run side by side in waves, so that one array operation serves many.
"""

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints
from qprune.engine.checkpoint import State
from qprune.engine.journal import Work
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.gains import Gains
from qprune.engine.searches.search import grown
from qprune.engine.spec.memory import most_auto_states

_LEAST_GAIN = 1e-9
_COST_SHARE = 0.1
"""With costs and no limit, a model of average cost pays this share of the price in addition."""
WAVE = 150
_RANK_CDF = 1 - np.mean([(1 - greed) ** np.arange(1, 100) for greed in (0.8, 0.3, 0.08)], 0)
"""A step draws its action's rank from this mixture of geometric distributions."""
_FACTS = np.dtype(
    [(name, np.float64) for name in ("objective", "gain", "size", "cost")]
    + [(name, np.int64) for name in ("parent", "added", "episode")]
)
"""Of a state. Its objective is its gain, less the price of every model that must run."""


class Environment:
    """The shortlisted `models` start with the `include` set, from which every episode starts."""

    def __init__(self, problem: Problem, gains: Gains, models: Ints, price: float) -> None:
        self._gains, self._price, self._limits = gains, price, problem.limits
        limits, spec = problem.limits, problem.spec
        self.start = np.arange(len(limits.include))
        costs = limits.costs
        self.own_costs = costs[models] if spec.max_cost is not None else None
        """If they are limited."""
        mean_cost = costs[list(limits.candidates)].mean() if problem.library.costs else 0
        unlimited = spec.max_cost is None and spec.max_members is None
        self._cost_price = _COST_SHARE * price / mean_cost if mean_cost > 0 and unlimited else 0.0

        needs = models[:, None] == np.arange(len(costs))
        for position, model in enumerate(models.tolist()):
            if problem.summary.models[model].requires:
                needs[position, list(limits.running([model]))] = True
        is_shared, loads = needs.sum(0) > 1, np.array([np.ones(len(costs)), costs])
        self._own_loads = (loads * ~is_shared) @ needs.T
        """[size or cost, shortlist]: what runs for one model alone. Stacked ones share the rest."""
        self._needs, self._shared_loads = needs[:, is_shared], loads[:, None, is_shared]

    def outcomes(self, subsets: Ints) -> tuple[Array, Floats]:
        """The facts of subsets [count, size], and the rewards [count, models] of their actions.

        A reward is −∞ if adding the model breaks a limit or does not pay.
        """
        gains, added_gains = self._gains.of(subsets)
        loads, added_loads = self._own_loads[:, subsets].sum(2), self._own_loads[:, None]
        if self._needs.size:
            running = self._needs[subsets].any(1)
            loads = loads + (self._shared_loads * running).sum(2)
            added_loads = added_loads + (self._shared_loads * ~running) @ self._needs.T
        (sizes, costs), (added_sizes, added_costs) = loads, added_loads
        rewards = added_gains - (self._price * added_sizes + self._cost_price * added_costs)
        # Even a model that runs already must gain a part of its price.
        is_open = (rewards > 0) & (added_gains > max(_LEAST_GAIN, self._price / 4))
        is_open &= added_sizes <= self._limits.max_members - sizes[:, None]
        if self.own_costs is not None:
            is_open &= costs[:, None] + added_costs <= self._limits.max_cost
        facts = np.zeros(len(subsets), _FACTS)
        facts["gain"], facts["size"], facts["cost"] = gains, sizes, costs
        facts["objective"] = gains - self._price * sizes - self._cost_price * costs
        return facts, np.where(is_open, rewards, -np.inf)


class Learner:
    """States are numbered as they are first met, from the root. `q` is [states, actions]."""

    def __init__(self, env: Environment, problem: Problem, last: int, state: State | None) -> None:
        self._env, self._seed, self._last_episode = env, problem.spec.seed, last
        self._numbers: dict[int, int] = {0: 0}
        """Each state's number, by the models that it adds to the root, as an integer's bits."""
        self._facts, self.q = env.outcomes(env.start[None])
        self._max_states = most_auto_states(self.q.shape[1], problem.max_states)
        self.episodes = self.steps = 0
        if state:
            self._restore(state)
        self._settle()
        self.work = self._learn()
        """A move of it takes one step of each episode in the present wave."""
        for _ in range(state["moves"] if state else 0):
            next(self.work, None)

    def _wave(self, episodes: Ints) -> Work[None]:
        random = np.random.default_rng([self._seed, episodes[0]])
        states, keys = np.zeros(len(episodes), np.int64), np.zeros(len(episodes), object)
        subsets, steps = np.tile(self._env.start, (len(episodes), 1)), []
        while len(states):
            ranks = _RANK_CDF.searchsorted(random.random(WAVE))
            actions, going = self._choose(states, episodes, ranks[episodes % WAVE] * (episodes > 0))
            self.steps += len(states)
            states, actions, episodes = states[going], actions[going], episodes[going]
            subsets = np.column_stack([subsets[going], actions])
            keys = keys[going] | 1 << actions.astype(object)
            next_states = self._visit(keys.tolist(), subsets, states, episodes)
            going = next_states > 0
            steps.append((states[going], actions[going], next_states[going]))
            states, keys = next_states[going], keys[going]
            subsets, episodes = subsets[going], episodes[going]
            self._moves += 1
            if len(states):
                yield
        objectives = self._facts["objective"]
        for states, actions, next_states in reversed(steps):  # so rewards reach the root at once
            rewards = objectives[next_states] - objectives[states]
            self.q[states, actions] = rewards + self.q[next_states].max(1, initial=0)  # α = γ = 1

    def _choose(self, states: Ints, episodes: Ints, ranks: Ints) -> tuple[Ints, Bools]:
        """The action whose positive Q has the rank that was drawn, and whether there is one."""
        scores = self.q[states]
        if self._env.own_costs is not None:  # every other episode looks for value for money
            scores[episodes % 2 == 1] /= np.maximum(self._env.own_costs, 1e-200)
        positive = np.count_nonzero(scores > 0, axis=1)
        chosen = np.sort(scores)[np.arange(len(states)), -1 - ranks % np.maximum(positive, 1)]
        return (scores == chosen[:, None]).argmax(1), positive > 0

    def _visit(self, keys: list[int], subsets: Ints, parents: Ints, episodes: Ints) -> Ints:
        """The subsets' states, or 0 without room. A new one's Q starts at its one-step rewards."""
        numbers, first, new = self._numbers, len(self._numbers), []
        for position, key in enumerate(keys):
            if key not in numbers and len(numbers) < self._max_states:
                numbers[key] = len(numbers)
                new.append(position)
        if len(numbers) > len(self.q):
            room = min(max(2 * len(numbers), 10 * WAVE), self._max_states)
            self.q, self._facts = (grown(array, room) for array in (self.q, self._facts))
        if new:
            facts, self.q[first : len(numbers)] = self._env.outcomes(subsets[new])
            facts["parent"], facts["added"] = parents[new], subsets[new, -1]
            facts["episode"] = episodes[new] + 1
            self._facts[first : len(numbers)] = facts
        return np.array([numbers.get(key, 0) for key in keys], np.int64)

    def _learn(self) -> Work[None]:
        while not self.is_done:
            episodes = np.arange(self.episodes, min(self.episodes + WAVE, self._last_episode))
            if len(episodes) < WAVE:  # a job that continues this one makes the whole wave anew
                self.q = self.q.copy()
            yield from self._wave(episodes)
            self.episodes += len(episodes)
            if len(episodes) == WAVE:
                self._settle()
            self._is_full = len(self._numbers) >= self._max_states
            yield

    def _settle(self) -> None:
        """A checkpoint holds the table as it is now, and how many moves to make again from it."""
        self._settled = self.q, len(self._numbers), self.episodes, self.steps
        self._moves, self._is_full = 0, len(self._numbers) >= self._max_states

    @property
    def has_choices(self) -> bool:
        return bool(np.isfinite(self.q[0]).any())

    @property
    def is_done(self) -> bool:
        return self.episodes >= self._last_episode or self._is_full or not self.has_choices

    @property
    def facts(self) -> Array:
        """A record for each state."""
        return self._facts[: len(self._numbers)]

    def subset(self, state: int) -> Ints:
        added = []
        while state:
            added.append(self._facts["added"][state])
            state = self._facts["parent"][state]
        return np.array([*self._env.start, *reversed(added)], np.int64)

    def greedy_state(self) -> int:
        """Follow the largest Q, until stopping is best or the next state has not been visited."""
        key = 0
        while (q := self.q[self._numbers[key]]).max() > 0:
            if (following := key | 1 << int(q.argmax())) not in self._numbers:
                break
            key = following
        return self._numbers[key]

    def q_table(self, models: Ints) -> QTable:
        """With `stop` as the last action of each state."""
        q = np.column_stack([self.q[: len(self.facts)], np.zeros(len(self.facts))])
        states, actions = np.nonzero(np.isfinite(q))
        names = np.append(models, NO_MODEL).astype(np.int32)
        return QTable(
            root=models[self._env.start].tolist(),
            parents=self.facts["parent"].astype(np.int32),
            added=names[self.facts["added"]],
            states=states.astype(np.int32),
            actions=names[actions],
            values=q[states, actions],
        )

    def state(self) -> State:
        q, states, episodes, steps = self._settled
        is_open = np.isfinite(q[:states])
        table = {"facts": self._facts[:states], "is_open": is_open, "values": q[:states][is_open]}
        return {**table, "episodes": episodes, "steps": steps, "moves": self._moves}

    def _restore(self, state: State) -> None:
        self._facts, self.episodes, self.steps = state["facts"], state["episodes"], state["steps"]
        self.q = np.full(state["is_open"].shape, -np.inf)
        self.q[state["is_open"]] = state["values"]
        keys = [0]
        for parent, added in self._facts[["parent", "added"]][1:].tolist():
            keys.append(keys[parent] | 1 << added)
        self._numbers = {key: number for number, key in enumerate(keys)}
