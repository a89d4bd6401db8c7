"""`eprl`: ensemble pruning by Q-learning (Partalas, Tsoumakas, Katakis and Vlahavas 2006).

An episode walks the models in order and includes or excludes each, so the states (step, subset)
form a binary tree. No state recurs within an episode, and so no update can change a later choice
of the same episode. Walking, then scoring the new subsets, then updating in the order of the walk
therefore gives exactly the values of the paper's step-by-step loop.
"""

import math
import time
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.checkpoint import State
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.jit import kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.running import Budget, budget_of, start_running, would_add
from qprune.engine.searches.scored import ScoredSearch
from qprune.engine.spec.params import EprlParams

EXCLUDE, INCLUDE = 0, 1
UNTRIED = 0
"""No action leads to the root, and its `q` stays 0: the value of an action not yet taken."""
CLOSED = -1
"""The limits forbid the action."""


class Tree(NamedTuple):
    """The states met so far. Q(s, a) is `q[children[s, a]]`."""

    children: Ints
    parents: Ints
    added: Ints
    q: Floats
    merits: Floats
    """The score of a state's subset, or NaN until it is scored."""


class _Episode(NamedTuple):
    order: Ints
    temperature: float
    draws: Floats
    path: Ints


@kernel
def _q(tree: Tree, state: int, action: int) -> float:
    child = tree.children[state, action]
    return -np.inf if child == CLOSED else float(tree.q[child])


@kernel
def _softmax(tree: Tree, state: int, temperature: float) -> float:
    """P(include), by equation 8, with the larger Q subtracted so that nothing overflows."""
    include, exclude = _q(tree, state, INCLUDE), _q(tree, state, EXCLUDE)
    larger = max(include, exclude)
    odds = math.exp((include - larger) / temperature)
    return odds / (odds + math.exp((exclude - larger) / temperature))


@kernel
def _walk(tree: Tree, states: int, budget: Budget, episode: _Episode) -> int:
    """Fill the episode's path with its states, and return how many states there are now."""
    order, temperature, draws, path = episode
    running, size, cost = budget.included.copy(), 0, 0.0
    for model in range(len(running)):
        size += running[model]
        cost += running[model] * budget.costs[model]
    state, is_limited = 0, budget.max_members < len(running) or budget.max_cost < np.inf
    for step, model in enumerate(order):
        if is_limited:
            added_size, added_cost = would_add(budget, model, running)
            if size + added_size > budget.max_members or cost + added_cost > budget.max_cost:
                tree.children[state, INCLUDE] = CLOSED

        action = INCLUDE if draws[step] < _softmax(tree, state, temperature) else EXCLUDE

        if is_limited and action == INCLUDE:
            added_size, added_cost = start_running(budget, model, running)
            size, cost = size + added_size, cost + added_cost
        if tree.children[state, action] == UNTRIED:
            tree.children[state, action], tree.parents[states] = states, state
            tree.added[states] = model if action == INCLUDE else NO_MODEL
            tree.merits[states] = np.nan
            states += 1
        state = path[step] = tree.children[state, action]
    return states


@kernel
def _update(tree: Tree, path: Ints, least_reward: float, gamma: float) -> None:
    """Equation 7: Q(s, a) ← reward + γ max Q(s′, ·), where `after` is s′."""
    for after in path:
        if tree.added[after] == NO_MODEL:
            tree.merits[after] = tree.merits[tree.parents[after]]
        reward = max(tree.merits[after], least_reward)
        tree.q[after] = reward + gamma * max(_q(tree, after, EXCLUDE), _q(tree, after, INCLUDE))


class Eprl(ScoredSearch):
    def __init__(self, problem: Problem, params: EprlParams, state: State | None) -> None:
        assert params.combiner is not None, "the parameters must be resolved"
        self._params, self._budget = params, budget_of(problem.limits)
        self._least_reward = -math.inf if problem.metric.higher_is_better else 0.0
        self._order = np.array(problem.limits.pool, np.int64)
        self._path = np.empty(len(self._order), np.int64)
        self._walked: Members = ()
        """The last walk's models, which the record holds once however many chunks it takes."""
        self._random = np.random.default_rng(problem.spec.seed)
        self._draws = self._random.random(len(self._order))
        self._episodes, self._states, self._full = 0, 0, False
        super().__init__(problem, params.combiner, state)

    def _begin(self, merit: float) -> None:
        self._tree, self._states = _empty_tree(1), 1
        self._tree.merits[0] = merit

    def _learn(self, deadline: float) -> None:
        params = self._params
        while self.stop_reason is None:
            temperature = params.temperature * (1 - params.cooling) ** self._episodes
            self._make_room()
            episode = _Episode(self._order, max(temperature, 1e-300), self._draws, self._path)
            self._states = _walk(self._tree, self._states, self._budget, episode)
            if not self._score_path(deadline):
                return  # the same draws will lead along the same path again
            _update(self._tree, self._path, self._least_reward, params.gamma)
            self._episodes += 1
            self._random.random(out=self._draws)
            self._full = self._states >= self._problem.max_states
            if time.perf_counter() >= deadline:
                return

    def _score_path(self, deadline: float) -> bool:
        """Score the subsets that this episode is the first to reach. False if time runs out."""
        merits = self._tree.merits
        if not math.isnan(merits[self._path[-1]]):
            return True  # a path's states are scored in order
        grown = self._path[self._tree.added[self._path] != NO_MODEL]
        members = (*self._limits.include, *self._tree.added[grown].tolist())
        members = self._walked = self._walked if members == self._walked else members
        waiting = grown[np.isnan(merits[grown])]
        while len(waiting):
            known = len(members) - len(waiting)
            if not self._scorer.prepare(members[: known + 1], deadline):
                return False
            found = self._scorer.merits_along(members, known)
            merits[waiting[: len(found)]], waiting = found, waiting[len(found) :]
            for size, merit in enumerate(found, known + 1):
                self._record.offer(members, merit, self._episodes + 1, size)
            if time.perf_counter() >= deadline:
                return False
        return True

    def _why_it_stops(self) -> StopReason | None:
        if not len(self._order):
            return "converged"
        return "budget" if self._full or self._episodes >= self._params.episodes else None

    @property
    def progress(self) -> Progress:
        return Progress(
            episodes=self._episodes,
            steps=self._episodes * len(self._order),
            states=self._states,
            fraction=min(1.0, self._episodes / self._params.episodes),
        )

    def _greedy_policy(self) -> Members:
        """A tie excludes."""
        members, state = self._limits.include, 0
        for model in self._order.tolist():
            better = _q(self._tree, state, INCLUDE) > _q(self._tree, state, EXCLUDE)
            action = INCLUDE if better and self._limits.allow((*members, model)) else EXCLUDE
            if action == INCLUDE:
                members += (model,)
            state = int(self._tree.children[state, action])
            if state == UNTRIED:
                break
        return members

    def _state(self) -> State:
        tree, n = self._tree, self._states
        parents, added = tree.parents[:n], tree.added[:n]
        table = QTable(
            root=list(self._limits.include),
            parents=parents,
            added=added,
            order=self._order.tolist(),
            states=parents[1:],
            actions=added[1:],
            values=tree.q[1:n],
        )
        return {
            "q": vars(table),
            "merits": tree.merits[:n],
            "episodes": self._episodes,
            "full": self._full,
            "draws": self._draws,
            "random": self._random.bit_generator.state,
        }

    def _restore(self, state: State) -> None:
        table = QTable(**state["q"])
        self._episodes, self._draws = state["episodes"], state["draws"]
        self._states = len(table.parents)
        self._full = state["full"] and self._states >= self._problem.max_states
        self._random.bit_generator.state = state["random"]
        children = np.zeros((self._states, 2), np.int32)
        actions = np.where(table.actions == NO_MODEL, EXCLUDE, INCLUDE)
        children[table.states, actions] = np.arange(1, self._states)
        q = np.concatenate([[0.0], table.values])
        self._tree = Tree(children, table.parents, table.added, q, state["merits"])

    def _make_room(self) -> None:
        needed = self._states + len(self._order)
        if needed > len(self._tree.q):
            larger = _empty_tree(2 * needed)
            for new, old in zip(larger, self._tree, strict=True):
                new[: self._states] = old[: self._states]
            self._tree = larger


def _empty_tree(room: int) -> Tree:
    return Tree(
        children=np.zeros((room, 2), np.int32),
        parents=np.zeros(room, np.int32),
        added=np.zeros(room, np.int32),
        q=np.zeros(room),
        merits=np.zeros(room),
    )
