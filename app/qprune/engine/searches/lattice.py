"""`lattice`: ε-greedy Q-learning on the lattice of subsets (Stanescu and Pandey).

A state is a subset, an action adds a model, and f is a subset's merit.
"""

import time
from dataclasses import dataclass, field
from itertools import chain, compress, filterfalse, islice
from random import Random

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.library import Library
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.scored import ScoredSearch
from qprune.engine.spec.params import LatticeParams
from qprune.engine.tasks import TASKS


@dataclass(slots=True, eq=False)
class Subset:
    """A state. Its members are in the order of the first path that reached it."""

    index: int
    parent: int
    added: int
    bits: int
    merit: float
    actions: int
    """How many models the limits let it add."""
    q: dict[int, float] = field(default_factory=dict)
    """The values of the actions that have been tried. Change them with `set_q`."""
    best: float = -np.inf
    leaders: tuple[int, ...] = ()
    """The tried actions whose value is `best`, so that most steps need not search for them."""

    def set_q(self, action: int, value: float) -> None:
        was_best, self.q[action] = self.q.get(action) == self.best, value
        if value > self.best:
            self.best, self.leaders = value, (action,)
        elif was_best != (value == self.best):
            self.best, self.leaders = _largest(self.q)

    def max_q(self) -> float:
        """An untried action is worth 0, and so is a state with no action."""
        return self.best if self.best > 0 or 0 < len(self.q) == self.actions else 0.0


def _largest(q: dict[int, float]) -> tuple[float, tuple[int, ...]]:
    """The largest value, and the actions that have it in rising order."""
    best = max(q.values(), default=-np.inf)
    return best, tuple(sorted(compress(q, map(best.__eq__, q.values()))))


class Lattice(ScoredSearch):
    def __init__(self, problem: Problem, params: LatticeParams, state: State | None) -> None:
        self._params, self._random = params, Random(problem.spec.seed)
        self._subsets: list[Subset] = []
        self._by_bits: dict[int, Subset] = {}
        """Finds a state by its members, whatever their order."""
        self._dropped: set[int] = set()
        """The actions that `backtrack` has stepped back from since it came to this state."""
        self._diversities: dict[int, list[float]] = {}
        """By state: how much each child differs from it, as far as that has been measured."""
        self._chosen: int | None = None
        """The action of a step that waits for its subset to be fitted."""
        self._exploring = self._random.random() < params.epsilon
        self._episodes = self._steps = self._last_pick = self._same_picks = 0
        super().__init__(problem, params.combiner, state)

    def _begin(self, merit: float) -> None:
        actions = len(self._limits.open(self._limits.include))
        self._at = self._add(0, NO_MODEL, merit, actions)

    def _add(self, parent: int, model: int, merit: float, actions: int) -> Subset:
        bits = self._subsets[parent].bits | 1 << model if self._subsets else 0
        self._by_bits[bits] = Subset(len(self._subsets), parent, model, bits, merit, actions)
        self._subsets.append(self._by_bits[bits])
        return self._by_bits[bits]

    def _members(self, state: Subset) -> Members:
        added = []
        while state.index:
            added.append(state.added)
            state = self._subsets[state.parent]
        return (*self._limits.include, *reversed(added))

    def _learn(self, deadline: float) -> None:
        """One action, and the update of its Q."""
        params, state = self._params, self._at
        if (action := self._chosen) is None:
            action = self._explore(state, deadline) if self._exploring else self._exploit(state)
        if action is None:
            return
        after = self._by_bits.get(state.bits | 1 << action) or self._visit(state, action, deadline)
        self._chosen = action if after is None else None
        if after is None:
            return

        is_greedy, q = params.strategy == "greedy", state.q.get(action, 0.0)
        reward = after.merit if is_greedy else after.merit - state.merit
        state.set_q(action, q + params.alpha * (reward + params.gamma * after.max_q() - q))

        if is_greedy or reward >= 0:
            self._at = after
            self._dropped.clear()
            ended = after.actions == 0
        else:
            self._dropped.add(action)
            ended = params.strategy == "pessimistic" or len(self._dropped) == state.actions
        if ended:
            self._end_episode()
        self._steps += 1
        self._exploring = self._random.random() < params.epsilon

    def _exploit(self, state: Subset) -> int:
        """The action of the largest Q, with ties broken at random."""
        best, tied = state.best, state.leaders
        if self._dropped and not self._dropped.isdisjoint(tied):
            best, tied = _largest({a: q for a, q in state.q.items() if a not in self._dropped})
        if best <= 0 and len(state.q) < state.actions:
            tied = tuple(filterfalse(state.q.get, self._actions(state)))  # those worth 0
        return tied[0] if len(tied) == 1 else self._random.choice(tied)

    def _explore(self, state: Subset, deadline: float) -> int | None:
        """A random action, or the one to the most different child. None if time runs out."""
        measure, members = self._params.exploration, self._members(state)
        if measure == "random" or not members:
            return self._random.choice(self._actions(state))
        children, known = self._limits.open(members), self._diversities.setdefault(state.index, [])
        if len(known) < len(children):
            combine, current = self._scorer.combine, None
            for model in children[len(known) :]:
                # Preparing a child prepares its parent too.
                if not self._scorer.prepare((*members, model), deadline):
                    return None
                current = combine(members).copy() if current is None else current
                child = combine((*members, model))
                known.append(diversity(measure, self._problem.library, current, child))
                if time.perf_counter() >= deadline:
                    return None
        return max(self._actions(state), key=dict(zip(children, known, strict=True)).__getitem__)

    def _actions(self, state: Subset) -> list[int]:
        return [m for m in self._limits.open(self._members(state)) if m not in self._dropped]

    def _visit(self, parent: Subset, model: int, deadline: float) -> Subset | None:
        """A new state, or None if time runs out."""
        members = (*self._members(parent), model)
        if not self._scorer.prepare(members, deadline):
            return None
        merit = self._scorer.merit(members)
        self._record.offer(members, merit, self._episodes + 1)
        return self._add(parent.index, model, merit, len(self._limits.open(members)))

    def _end_episode(self) -> None:
        self._episodes += 1
        self._at = root = self._subsets[0]
        self._dropped.clear()
        if self._params.patience is None:
            self._same_picks = 0
            return
        pick = self._pick()
        self._same_picks = self._same_picks + 1 if pick.index == self._last_pick else 1
        self._last_pick = pick.index
        if not self._members(pick) and len(root.q) < root.actions:
            self._same_picks = 0  # no ensemble has been picked, and there are models left to try

    def _pick(self) -> Subset:
        """The best subset on the greedy path, which ends where no Q is positive."""
        pick = state = self._subsets[0]
        while state.best > 0:
            state = self._by_bits[state.bits | 1 << state.leaders[0]]
            if state.merit > pick.merit or not (pick.index or self._limits.include):
                pick = state
        return pick

    @property
    def stop_reason(self) -> StopReason | None:
        if not self._has_begun:
            return None
        patience = self._params.patience
        if not self._limits.pool or (patience is not None and self._same_picks >= patience):
            return "converged"
        full = len(self._subsets) >= self._problem.max_states
        return "budget" if full or self._steps >= self._params.steps else None

    @property
    def progress(self) -> Progress:
        return Progress(
            episodes=self._episodes,
            steps=self._steps,
            states=len(self._subsets),
            fraction=min(1.0, self._steps / self._params.steps),
        )

    def _greedy_policy(self) -> Members:
        return self._members(self._pick())

    def _state(self) -> State:
        subsets, tables = self._subsets, [subset.q for subset in self._subsets]
        table = QTable(
            root=list(self._limits.include),
            parents=np.array([subset.parent for subset in subsets], np.int32),
            added=np.array([subset.added for subset in subsets], np.int32),
            states=np.arange(len(tables), dtype=np.int32).repeat(list(map(len, tables))),
            actions=np.fromiter(chain.from_iterable(tables), np.int32),
            values=np.fromiter(chain.from_iterable(map(dict.values, tables)), np.float64),
        )
        return {
            "q": vars(table),
            "merits": np.array([subset.merit for subset in subsets]),
            "actions": np.array([subset.actions for subset in subsets], np.int32),
            "counters": [self._episodes, self._steps, self._last_pick, self._same_picks],
            "at": self._at.index,
            "dropped": sorted(self._dropped),
            "exploring": self._exploring,
            "chosen": self._chosen,
            "measured": [[index, len(known)] for index, known in self._diversities.items()],
            "diversities": np.concatenate([[], *self._diversities.values()]),
            "random": self._random.getstate(),
        }

    def _restore(self, state: State) -> None:
        table = QTable(**state["q"])
        columns = table.parents, table.added, state["merits"], state["actions"]
        for row in zip(*(column.tolist() for column in columns), strict=True):
            self._add(*row)
        entries = table.states.tolist(), table.actions.tolist(), table.values.tolist()
        for index, action, value in zip(*entries, strict=True):
            self._subsets[index].q[action] = value
        for subset in self._subsets:
            subset.best, subset.leaders = _largest(subset.q)
        self._episodes, self._steps, self._last_pick, self._same_picks = state["counters"]
        self._at = self._subsets[state["at"]]
        self._dropped.update(state["dropped"])
        self._exploring, self._chosen = state["exploring"], state["chosen"]
        values = iter(state["diversities"].tolist())
        self._diversities = {index: list(islice(values, n)) for index, n in state["measured"]}
        version, words, gauss = state["random"]
        self._random.setstate((version, tuple(words), gauss))


def diversity(measure: str, library: Library, one: Floats, other: Floats) -> float:
    """By the paper's Table I: 1 − the similarity, or the distance. Where it is undefined, 0."""
    weights = library.row_weights / library.row_weights.mean()
    if measure in ("yule", "kappa"):
        wrong = [TASKS[library.task].decide(p) != library.labels for p in (one, other)]
        a, b, c, d = np.bincount(2 * wrong[0] + wrong[1], weights, 4)  # N¹¹, N¹⁰, N⁰¹, N⁰⁰
        if measure == "yule":
            return _complement(a * d - b * c, a * d + b * c)
        # Table I has lost the plus sign of this denominator.
        return _complement(2 * (a * d - b * c), (a + b) * (c + d) + (a + c) * (b + d))

    weights = weights.repeat(one.size // library.rows)
    one, other = one.ravel(), other.ravel()
    if measure == "euclidean":
        return float(np.sqrt(weights @ (one - other) ** 2))
    if measure == "correlation":
        if np.ptp(one) == 0 or np.ptp(other) == 0:
            return 0.0
        one, other = (p - weights @ p / weights.sum() for p in (one, other))
    lengths = np.sqrt(weights @ one**2) * np.sqrt(weights @ other**2)
    return _complement(weights @ (one * other), lengths)


def _complement(above: float, below: float) -> float:
    return float(1 - above / below) if below > 0 else 0.0
