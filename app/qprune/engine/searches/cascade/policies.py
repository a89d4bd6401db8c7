"""A policy over the pool: how it fares, and its forms as a recipe and as a `QTable`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import Rule, Stage
from qprune.engine.searches.cascade import learning
from qprune.engine.searches.cascade.learning import STOP, Table, learn, mask_of, with_threshold
from qprune.engine.searches.cascade.pool import Pool


class Candidate(NamedTuple):
    """A policy or a fixed subset, and how it fares on the sample."""

    members: Members
    regret: float
    cost: float
    cost_bound: float
    cost_price: float = 0.0
    """At which the policy was learned, or 0 for a fixed subset."""
    rarest_first: Sequence[int] = ()
    """The policy's positions in the pool, by how many rows run them."""
    threshold: float | None = None
    """If set, this doubt and not the Q-values says which rows stop after the first stage."""

    def table(self, pool: Pool) -> Table:
        return learn(pool.subsets, mask_of(self.rarest_first), self.cost_price)


def greedy_policy(pool: Pool, mask: int, cost_price: float) -> Candidate:
    """Over some of the pool, less the models that no row reaches."""
    policy = _played(pool, learn(pool.subsets, mask, cost_price), cost_price)
    used = mask_of(policy.rarest_first)
    return policy if used == mask else greedy_policy(pool, used, cost_price)


def spending(pool: Pool, policy: Candidate, budget: float) -> Candidate | None:
    """The policy with as many rows going on from its first stage as fit, if all its models run."""
    table = policy.table(pool)
    threshold = learning.lowest_threshold(table, lambda own: pool.sample.cost_bound(own) <= budget)
    if threshold is None:
        return None
    moved = _played(pool, with_threshold(table, threshold), policy.cost_price)
    return moved._replace(threshold=threshold) if moved.members == policy.members else None


def _played(pool: Pool, table: Table, cost_price: float) -> Candidate:
    regret, costs, used = learning.play(table)
    members, bound = pool.members(mask_of(used)), pool.sample.cost_bound(costs)
    return Candidate(members, regret, float(costs.mean()), bound, cost_price, used)


def stages(pool: Pool, candidate: Candidate) -> list[Stage]:
    """One for each subset that it can reach, with like neighbouring bins as one rule."""
    if not candidate.cost_price:
        return [stage_of(pool.answers[candidate.members])]
    table, names = candidate.table(pool), pool.problem.library.models
    if candidate.threshold is not None:
        table = with_threshold(table, candidate.threshold)
    found, reached = [], {0}
    for mask in sorted(table, key=lambda mask: (mask.bit_count(), mask)):
        if mask not in reached:
            continue
        actions = table[mask].greedy.tolist()
        reached |= {mask | 1 << action for action in actions if action != STOP}
        bins = zip(table[mask].state.bounds, actions, [*actions[1:], None], strict=True)
        rules = [
            Rule(doubt=bound, run=None if action == STOP else names[pool.models[action]])
            for bound, action, following in bins
            if action != following
        ]
        if members := pool.members(mask):
            found.append(stage_of(pool.answers[members], rules))
    return found


def stage_of(fixed: Recipe, rules: Sequence[Rule] = (Rule(doubt=1.0, run=None),)) -> Stage:
    """The stage whose answer is a `log_linear` recipe's."""
    assert fixed.intercepts is not None
    return Stage(
        after=tuple(member.model for member in fixed.members),
        weights=tuple(member.weight for member in fixed.members),
        intercepts=fixed.intercepts,
        rules=tuple(rules),
        correction=fixed.correction,
    )


def led_up_to(stages: list[Stage]) -> list[Stage]:
    """After stages that run the first one's models on every row. No row stops with those."""
    models, zeros = stages[0].after, (0.0,) * len(stages[0].intercepts)
    leading = []
    for n in range(1, len(models)):
        rules = (Rule(doubt=1.0, run=models[n]),)
        leading.append(Stage(after=models[:n], weights=(1 / n,) * n, intercepts=zeros, rules=rules))
    return leading + stages


def q_table(pool: Pool, table: Table) -> QTable:
    """A subset's parent is the subset without the last of its models in the pool."""
    masks = sorted(table)
    states, actions, values, doubts = [], [], [], []
    for number, mask in enumerate(masks):
        own = table[mask]
        for span, q in zip(pairwise([0.0, *own.state.bounds]), own.q.T.tolist(), strict=True):
            states += [number] * len(q)
            actions += [NO_MODEL if a == STOP else pool.models[a] for a in own.actions]
            values += q
            doubts += [span] * len(q)
    lasts = [(mask, mask.bit_length() - 1) for mask in masks[1:]]
    return QTable(
        root=list(pool.problem.limits.include),
        parents=np.array([0, *(masks.index(mask ^ 1 << last) for mask, last in lasts)], np.int32),
        added=np.array([NO_MODEL, *(pool.models[last] for _, last in lasts)], np.int32),
        states=np.array(states, np.int32),
        actions=np.array(actions, np.int32),
        values=np.array(values),
        doubts=np.array(doubts),
    )
