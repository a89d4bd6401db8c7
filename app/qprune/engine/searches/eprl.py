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

from qprune.engine.arrays import Bools, Floats, Ints, Members
from qprune.engine.checkpoint import State
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.jit import kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.scored import ScoredSearch
from qprune.engine.searches.search import grown
from qprune.engine.spec.limits import Limits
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


class _Budget(NamedTuple):
    """The limits as arrays. Model m reads `inputs[starts[m]:starts[m + 1]]`."""

    starts: Ints
    inputs: Ints
    costs: Floats
    included: Bools
    """The models that run in every ensemble. The size and the cost are what they leave."""
    size: int
    cost: float


def _budget(limits: Limits) -> _Budget:
    inputs = [limits.inputs.get(model, ()) for model in range(len(limits.names))]
    return _Budget(
        starts=np.cumsum([0, *map(len, inputs)]),
        inputs=np.array([m for of_model in inputs for m in of_model], np.int64),
        costs=limits.costs,
        included=np.isin(np.arange(len(inputs)), list(limits.running(limits.include))),
        size=limits.max_members - limits.size(limits.include),
        cost=limits.max_cost - limits.cost(limits.include),
    )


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
def _walk(
    tree: Tree, states: int, budget: _Budget, order: Ints, draws: Floats, temperature: float
) -> tuple[Ints, int]:
    """An episode's states, and how many states there are now."""
    starts, inputs, costs, included, size_left, cost_left = budget
    running, started = included.copy(), np.empty(len(costs), np.int64)
    state, path = 0, np.empty(len(order), np.int64)
    for step, model in enumerate(order):
        # Start the model and all that it needs, to see what including it would add.
        size, done, cost = 0 if running[model] else 1, 0, 0.0
        running[model], started[0] = True, model
        while done < size:
            reader = started[done]
            done, cost = done + 1, cost + costs[reader]
            for i in range(starts[reader], starts[reader + 1]):
                if not running[inputs[i]]:
                    running[inputs[i]], started[size] = True, inputs[i]
                    size += 1
        if size > size_left or cost > cost_left:
            tree.children[state, INCLUDE] = CLOSED

        action = INCLUDE if draws[step] < _softmax(tree, state, temperature) else EXCLUDE

        if action == INCLUDE:
            size_left, cost_left = size_left - size, cost_left - cost
        else:
            for i in range(size):
                running[started[i]] = False
        if tree.children[state, action] == UNTRIED:
            tree.children[state, action], tree.parents[states] = states, state
            tree.added[states] = model if action == INCLUDE else NO_MODEL
            tree.merits[states] = np.nan
            states += 1
        state = path[step] = tree.children[state, action]
    return path, states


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
        self._params, self._budget = params, _budget(problem.limits)
        self._least_reward = -math.inf if problem.metric.higher_is_better else 0.0
        self._order = np.array(problem.limits.pool, np.int64)
        self._walked: Members = ()
        """The last walk's models, which the record holds once however many chunks it takes."""
        self._random = np.random.default_rng(problem.spec.seed)
        self._draws = self._random.random(len(self._order))
        self._episodes, self._states, self._full = 0, 0, False
        super().__init__(problem, params.combiner, state)

    def _begin(self, merit: float) -> None:
        children, (parents, added) = np.zeros((1, 2), np.int32), np.zeros((2, 1), np.int32)
        self._tree, self._states = Tree(children, parents, added, np.zeros(1), np.full(1, merit)), 1

    def _learn(self, deadline: float) -> None:
        """One episode."""
        params, order = self._params, self._order
        if (needed := self._states + len(order)) > len(self._tree.q):
            self._tree = Tree(*(grown(column, 2 * needed) for column in self._tree))
        temperature = max(params.temperature * (1 - params.cooling) ** self._episodes, 1e-300)
        tree, draws = self._tree, self._draws
        path, self._states = _walk(tree, self._states, self._budget, order, draws, temperature)
        if not self._score_path(path, deadline):
            return  # the same draws will lead along the same path again
        _update(tree, path, self._least_reward, params.gamma)
        self._episodes += 1
        self._random.random(out=draws)
        self._full = self._states >= self._problem.max_states

    def _score_path(self, path: Ints, deadline: float) -> bool:
        """Score the subsets that this episode is the first to reach. False if time runs out."""
        merits = self._tree.merits
        if not math.isnan(merits[path[-1]]):
            return True  # a path's states are scored in order
        adding = path[self._tree.added[path] != NO_MODEL]
        members = (*self._limits.include, *self._tree.added[adding].tolist())
        members = self._walked = self._walked if members == self._walked else members
        waiting = adding[np.isnan(merits[adding])]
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

    @property
    def stop_reason(self) -> StopReason | None:
        if self._has_begun and not len(self._order):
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
