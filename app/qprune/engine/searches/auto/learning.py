"""The Q-learning of `auto`. A state is a subset, an action adds a model, and stopping is worth 0.

Models are numbered by their position on the shortlist, which starts with the `include` set.
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import kernel, summing_kernel
from qprune.engine.searches.auto.distances import Gains
from qprune.engine.searches.auto.nonnegative import cholesky, nonnegative
from qprune.engine.searches.auto.states import (
    ENTRIES,
    STATES,
    STEPS,
    StateTable,
    entries_of,
    find_child,
    has_room,
    link_child,
    splitmix64,
)
from qprune.engine.searches.running import start_running, would_add
from qprune.engine.spec.limits import Budget

_STOP = -1
_MIN_GAIN = 1e-9
_COPY_THRESHOLD = 2.2
"""A copy of a member has a Schur complement of twice its `floor`. Up to this, a model is one."""


class Environment(NamedTuple):
    gains: Gains
    budget: Budget
    models: Ints
    """The library's position of each model on the shortlist."""
    included: int
    price: float
    cost_price: float
    """Paid for each unit of cost, on top of the `price` of each model."""
    seed: int


@kernel
def learn(
    env: Environment, table: StateTable, episode: int, last: int, max_states: int, max_entries: int
) -> int:
    """Run episodes up to `last`, or until the table is full. Returns the next episode."""
    n, counts, costs = len(env.models), table.counts, env.budget.costs[env.models]
    max_steps = min(n, env.budget.max_members)
    members, states, taken = np.arange(n), np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    while episode < last and counts[STATES] < max_states and counts[ENTRIES] < max_entries:
        if not has_room(table, max_steps, max_steps * n):
            break
        per_cost = env.budget.max_cost < np.inf and episode % 2 == 1
        state = steps = 0
        while True:
            first, end = entries_of(table, state)
            q = table.q[first:end]
            scores = _per_cost(q, table.actions[first:end], costs) if per_cost else q
            choice = _policy(scores, env.seed, episode, steps)
            if choice == _STOP:
                break
            action = members[env.included + steps] = table.actions[first + choice]
            next_state = find_child(table, state, action)
            if not next_state:
                next_state = add_state(env, table, members[: env.included + steps + 1])
                link_child(table, state, action, next_state, episode + 1)
            taken[steps], states[steps + 1] = first + choice, next_state
            state, steps = next_state, steps + 1

        for step in range(steps - 1, -1, -1):  # backwards, so one pass carries rewards to the root
            state, next_state = states[step], states[step + 1]
            reward = table.objectives[next_state] - table.objectives[state]
            first, end = entries_of(table, next_state)
            table.q[taken[step]] = reward + _max_q(table.q, first, end)  # α = γ = 1
        counts[STEPS] += steps + 1
        episode += 1
    return episode


@kernel
def _policy(scores: Floats, seed: int, episode: int, step: int) -> int:
    """The position of a positive score, drawn by its rank; `_STOP` if there is none."""
    positive = 0
    for score in scores:
        positive += score > 0
    return _index_of_rank(scores, _draw_rank(seed, episode, step) % positive) if positive else _STOP


@kernel
def _per_cost(q: Floats, actions: Ints, costs: Floats) -> Floats:
    scores = np.empty(len(q))
    for i, action in enumerate(actions):
        scores[i] = q[i] / max(costs[action], 1e-300)
    return scores


@kernel
def _max_q(q: Floats, first: int, end: int) -> float:
    best = 0.0  # the value of stopping
    for entry in range(first, end):
        best = max(best, q[entry])
    return best


@kernel
def _draw_rank(seed: int, episode: int, step: int) -> int:
    """From one of three geometric distributions, greedier or less so. Episode 0 is greedy."""
    bits = splitmix64(splitmix64(seed ^ splitmix64(episode)) ^ step)  # no random state to store
    uniform = ((bits >> 10) + 0.5) / 2.0**53
    return int(np.log(uniform) / np.log(1 - (0.8, 0.3, 0.08)[bits % 3])) if episode else 0


@kernel
def _index_of_rank(scores: Floats, rank: int) -> int:
    """The position of the score with this rank, largest first. Ties go to the earlier."""
    if rank == 0:
        return int(scores.argmax())
    top, found = np.empty(rank + 1, np.int64), 0
    for i, score in enumerate(scores):
        if found <= rank or score > scores[top[rank]]:
            at = min(found, rank)
            while at and scores[top[at - 1]] < score:
                top[at] = top[at - 1]
                at -= 1
            top[at] = i
            found += 1
    return int(top[rank])


@kernel
def greedy_state(table: StateTable) -> int:
    """Follow the largest Q, until stopping is best or the next state has not been visited."""
    state = 0
    while True:
        first, end = entries_of(table, state)
        best = _policy(table.q[first:end], 0, 0, 0)
        next_state = 0 if best == _STOP else find_child(table, state, table.actions[first + best])
        if not next_state:
            return state
        state = next_state


@kernel
def add_state(env: Environment, table: StateTable, members: Ints) -> int:
    """Store a subset's objective, and start each allowed action's Q at its one-step reward."""
    budget, state, entry = env.budget, table.counts[STATES], table.counts[ENTRIES]
    weights = nonnegative(env.gains.a, env.gains.c, members, np.ones(len(members), np.bool_))
    running = np.zeros(len(budget.costs), np.bool_)
    gain, size, cost = -env.gains.offset if len(members) else 0.0, 0, 0.0
    for unused in (False, True):  # members of weight 0 pay the price, but will not be deployed
        for j, member in enumerate(members):
            if unused == (weights[j] == 0 and member >= env.included):
                added_size, added_cost = start_running(budget, env.models[member], running)
                gain += env.gains.c[member] * weights[j] / 2
                size, cost = size + added_size, cost + added_cost
        if not unused:
            table.sizes[state], table.costs[state] = size, cost
    table.gains[state] = gain
    table.objectives[state] = gain - env.price * size - env.cost_price * cost

    for action, added_gain in enumerate(one_step_gains(env.gains, members, weights)):
        if added_gain <= max(_MIN_GAIN, env.price / 4):  # too little even if it runs already
            continue
        added_size, added_cost = would_add(budget, env.models[action], running)
        reward = added_gain - env.price * added_size - env.cost_price * added_cost
        allowed = size + added_size <= budget.max_members and cost + added_cost <= budget.max_cost
        if reward > 0 and allowed:
            table.actions[entry], table.q[entry] = action, reward
            entry += 1
    table.counts[STATES], table.counts[ENTRIES], table.entry_ends[state] = state + 1, entry, entry
    return int(state)


@summing_kernel
def one_step_gains(gains: Gains, members: Ints, weights: Floats) -> Floats:
    """What each model would add to the members: gradient² / (2 · Schur complement), or 0."""
    a, c, floor, offset = gains
    factor, n = cholesky(a, members), len(c)
    solved, gradient, schur = np.empty((len(members), n)), c.copy(), np.empty(n)
    for m in range(n):
        schur[m] = a[m, m]
    for j, member in enumerate(members):  # forward substitution, for all the models at once
        weight, scale = weights[j], 1 / factor[j, j]
        for m in range(n):
            solved[j, m] = a[member, m] * scale
            gradient[m] -= a[member, m] * weight
        for k in range(j):
            multiplier = factor[j, k] * scale
            for m in range(n):
                solved[j, m] -= multiplier * solved[k, m]
        for m in range(n):
            schur[m] -= solved[j, m] ** 2
    added, unpaid_offset = gradient, 0.0 if len(members) else offset  # overwritten in place
    for m in range(n):
        useful = (gradient[m] > 0) & (schur[m] > _COPY_THRESHOLD * floor[m])
        added[m] = gradient[m] ** 2 / (2 * schur[m]) - unpaid_offset if useful else 0.0
    for member in members:
        added[member] = 0.0
    return added
