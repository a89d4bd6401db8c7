"""`lattice`: ε-greedy Q-learning on the lattice of subsets (Stanescu and Pandey).

A state is a subset, an action adds a model, and f is a subset's merit.
"""

import time
from itertools import compress, filterfalse
from random import Random

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.qtable import NO_MODEL
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.lattice.diversity import diversity
from qprune.engine.searches.lattice.subsets import Subset, Subsets
from qprune.engine.searches.scored import ScoredSearch
from qprune.engine.spec.params import LatticeParams


class Lattice(ScoredSearch):
    def __init__(self, problem: Problem, params: LatticeParams, state: State | None) -> None:
        self._params, self._subsets = params, Subsets(problem.limits.include)
        self._random = Random(problem.spec.seed)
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
        self._at = self._subsets.add(None, NO_MODEL, merit, actions)

    def _learn(self, deadline: float) -> None:
        alpha, gamma, strategy = self._params.alpha, self._params.gamma, self._params.strategy
        steps, subsets, is_over = self._params.steps, self._subsets, self.stop_reason is not None
        while not is_over:
            state = self._at
            if (action := self._chosen) is None:
                action = self._explore(state, deadline) if self._exploring else self._exploit(state)
            if action is None:
                return
            after = subsets.child(state, action) or self._visit(state, action, deadline)
            if after is None:
                self._chosen = action
                return
            self._chosen = None

            reward = after.merit if strategy == "greedy" else after.merit - state.merit
            q = state.q.get(action, 0.0)
            state.set_q(action, q + alpha * (reward + gamma * after.max_q() - q))

            if strategy == "greedy" or reward >= 0:
                self._at = after
                self._dropped.clear()
                ended = after.actions == 0
            else:
                self._dropped.add(action)
                ended = strategy == "pessimistic" or len(self._dropped) == state.actions
            if ended:
                self._end_episode()
            self._steps += 1
            self._exploring = self._random.random() < self._params.epsilon
            if ended or self._steps >= steps or after is subsets.all[-1]:
                is_over = self.stop_reason is not None
            if time.perf_counter() >= deadline:
                return

    def _exploit(self, state: Subset) -> int:
        """The action of the largest Q, with ties broken at random."""
        if (leader := state.leader()) is not None and leader not in self._dropped:
            return leader
        q = state.q
        if self._dropped:
            q = {action: value for action, value in q.items() if action not in self._dropped}
        best = max(q.values(), default=-np.inf)
        if best > 0 or len(state.q) == state.actions:
            tied = sorted(compress(q, map(best.__eq__, q.values())))
        else:
            valued = set(filter(q.get, q))
            tied = list(filterfalse(valued.__contains__, self._actions(state)))
        return tied[0] if len(tied) == 1 else self._random.choice(tied)

    def _explore(self, state: Subset, deadline: float) -> int | None:
        """A random action, or the one to the most different child. None if time runs out."""
        measure, members = self._params.exploration, self._subsets.members(state)
        if measure == "random" or not members:
            return self._random.choice(self._actions(state))
        children, known = self._limits.open(members), self._diversities.setdefault(state.index, [])
        if len(known) < len(children):
            combine, current = self._scorer.fitter.combine, None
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
        return [
            m for m in self._limits.open(self._subsets.members(state)) if m not in self._dropped
        ]

    def _visit(self, parent: Subset, model: int, deadline: float) -> Subset | None:
        """A new state, or None if time runs out."""
        members = (*self._subsets.members(parent), model)
        if not self._scorer.prepare(members, deadline):
            return None
        merit = self._scorer.merit(members)
        self._record.offer(members, merit, self._episodes + 1)
        return self._subsets.add(parent, model, merit, len(self._limits.open(members)))

    def _end_episode(self) -> None:
        self._episodes += 1
        self._at = root = self._subsets.all[0]
        self._dropped.clear()
        if self._params.patience is None:
            self._same_picks = 0
            return
        pick = self._pick()
        self._same_picks = self._same_picks + 1 if pick.index == self._last_pick else 1
        self._last_pick = pick.index
        if not self._subsets.members(pick) and len(root.q) < root.actions:
            self._same_picks = 0  # no ensemble has been picked, and there are models left to try

    def _pick(self) -> Subset:
        """The best subset on the greedy path, which ends where no Q is positive."""
        pick = state = self._subsets.all[0]
        while (best := state.max_q()) > 0:
            action = min(action for action, value in state.q.items() if value == best)
            after = self._subsets.child(state, action)
            assert after is not None
            state = after
            if state.merit > pick.merit or not (pick.index or self._limits.include):
                pick = state
        return pick

    def _why_it_stops(self) -> StopReason | None:
        patience = self._params.patience
        if not self._limits.pool or (patience is not None and self._same_picks >= patience):
            return "converged"
        full = len(self._subsets.all) >= self._problem.max_states
        return "budget" if full or self._steps >= self._params.steps else None

    @property
    def progress(self) -> Progress:
        return Progress(
            episodes=self._episodes,
            steps=self._steps,
            states=len(self._subsets.all),
            fraction=min(1.0, self._steps / self._params.steps),
        )

    def _greedy_policy(self) -> Members:
        return self._subsets.members(self._pick())

    def _state(self) -> State:
        return {
            **self._subsets.state(),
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
        self._subsets = Subsets.restore(state)
        self._episodes, self._steps, self._last_pick, self._same_picks = state["counters"]
        self._at = self._subsets.all[state["at"]]
        self._dropped.update(state["dropped"])
        self._exploring, self._chosen = state["exploring"], state["chosen"]
        first = 0
        for index, count in state["measured"]:
            self._diversities[index] = state["diversities"][first : first + count].tolist()
            first += count
        version, words, gauss = state["random"]
        self._random.setstate((version, tuple(words), gauss))
