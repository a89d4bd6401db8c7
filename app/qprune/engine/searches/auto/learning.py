"""The Q-learning of `auto`. A state is a subset, an action adds a model, and stopping is worth 0.

Models are numbered by their position on the shortlist, which starts with the `include` set.
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.scoring.jit import in_place_kernel
from qprune.engine.searches.auto.distances import Gains
from qprune.engine.searches.auto.nonnegative import (
    Scratch,
    cholesky,
    scratch_for,
    solve_nonnegative,
)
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


class _Workspace(NamedTuple):
    """The arrays that the kernels work in. Nothing in them outlasts an episode."""

    members: Ints
    states: Ints
    taken: Ints
    scores: Floats
    ranked: Ints
    weights: Floats
    free: Bools
    running: Bools
    added_gains: Floats
    schur: Floats
    solved: Floats
    solver: Scratch


def _workspace(env: Environment) -> _Workspace:
    n = len(env.models)
    return _Workspace(
        members=np.arange(n),
        states=np.zeros(n + 1, np.int64),
        taken=np.empty(n, np.int64),
        scores=np.empty(n),
        ranked=np.empty(n, np.int64),
        weights=np.empty(n),
        free=np.empty(n, np.bool_),
        running=np.empty(len(env.budget.costs), np.bool_),
        added_gains=np.empty(n),
        schur=np.empty(n),
        solved=np.empty((n, n)),
        solver=scratch_for(n),
    )


def learn(
    env: Environment, table: StateTable, episode: int, last: int, max_states: int, max_entries: int
) -> int:
    """Run episodes up to `last`, or until the table is full. Returns the next episode."""
    return run_episodes(env, table, _workspace(env), episode, last, max_states, max_entries)


@in_place_kernel()
def run_episodes(
    env: Environment,
    table: StateTable,
    work: _Workspace,
    episode: int,
    last: int,
    max_states: int,
    max_entries: int,
) -> int:
    n, counts = len(env.models), table.counts
    max_steps = min(n, env.budget.max_members)
    members, states, taken = work.members, work.states, work.taken
    if not counts[STATES]:
        _add_state(env, table, work, members[: env.included])
    while episode < last and counts[STATES] < max_states and counts[ENTRIES] < max_entries:
        if not has_room(table, max_steps, max_steps * n):
            break
        per_cost = env.budget.max_cost < np.inf and episode % 2 == 1
        state = steps = 0
        while True:
            first, end = entries_of(table, state)
            scores = table.q[first:end]
            if per_cost:
                _per_cost(env, scores, table.actions[first:end], work.scores)
                scores = work.scores[: end - first]
            choice = _policy(scores, _draw_rank(env.seed, episode, steps), work.ranked)
            if choice == _STOP:
                break
            members[env.included + steps] = table.actions[first + choice]
            action = members[env.included + steps]
            next_state = find_child(table, state, action)
            if not next_state:
                next_state = _add_state(env, table, work, members[: env.included + steps + 1])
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


@in_place_kernel(inner=True)
def _policy(scores: Floats, rank: int, ranked: Ints) -> int:
    """The position of the positive score with the rank that was drawn; `_STOP` if there is none."""
    positive = 0
    for score in scores:
        positive += score > 0
    return _index_of_rank(scores, rank % positive, ranked) if positive else _STOP


@in_place_kernel(inner=True)
def _per_cost(env: Environment, q: Floats, actions: Ints, scores: Floats) -> None:
    for i in range(len(actions)):
        scores[i] = q[i] / max(env.budget.costs[env.models[actions[i]]], 1e-300)


@in_place_kernel(inner=True)
def _max_q(q: Floats, first: int, end: int) -> float:
    best = 0.0  # the value of stopping
    for entry in range(first, end):
        best = max(best, q[entry])
    return best


@in_place_kernel(inner=True)
def _draw_rank(seed: int, episode: int, step: int) -> int:
    """From one of three geometric distributions, greedier or less so. Episode 0 is greedy."""
    bits = splitmix64(splitmix64(seed ^ splitmix64(episode)) ^ step)  # no random state to store
    uniform = ((bits >> 10) + 0.5) / 2.0**53
    return int(np.log(uniform) / np.log(1 - (0.8, 0.3, 0.08)[bits % 3])) if episode else 0


@in_place_kernel(inner=True)
def _index_of_rank(scores: Floats, rank: int, top: Ints) -> int:
    """The position of the score with this rank, largest first. Ties go to the earlier."""
    found = 0
    for i, score in enumerate(scores):
        if found <= rank or score > scores[top[rank]]:
            at = min(found, rank)
            while at and scores[top[at - 1]] < score:
                top[at] = top[at - 1]
                at -= 1
            top[at] = i
            found += 1
    return int(top[rank])


def greedy_state(table: StateTable) -> int:
    """Follow the largest Q, until stopping is best or the next state has not been visited."""
    state = 0
    while True:
        first, end = entries_of(table, state)
        q = table.q[first:end]
        if not (q > 0).any():
            return state
        with np.errstate(over="ignore"):  # the hash wraps around
            next_state = find_child(table, state, table.actions[first + q.argmax()])
        if not next_state:
            return state
        state = next_state


def add_root(env: Environment, table: StateTable) -> None:
    """Store the state that episodes start from: the `include` set."""
    learn(env, table, 0, 0, 0, 0)


@in_place_kernel(inner=True)
def _add_state(env: Environment, table: StateTable, work: _Workspace, members: Ints) -> int:
    """Store a subset's objective, and start each allowed action's Q at its one-step reward."""
    budget, state, entry = env.budget, table.counts[STATES], table.counts[ENTRIES]
    weights, running = work.weights, work.running
    for j in range(len(members)):
        work.free[j] = True
    for model in range(len(running)):
        running[model] = False
    solve_nonnegative(env.gains.a, env.gains.c, members, work.free, weights, work.solver)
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

    _one_step_gains(
        env.gains, members, weights, work.solver.factor, work.solved, work.schur, work.added_gains
    )
    for action, added_gain in enumerate(work.added_gains):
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


def one_step_gains(gains: Gains, members: Ints, weights: Floats) -> Floats:
    """What each model would add to the members: gradient² / (2 · Schur complement), or 0."""
    size, n = len(members), len(gains.c)
    factor, solved, added = np.empty((size, size)), np.empty((size, n)), np.empty(n)
    _one_step_gains(gains, members, weights, factor, solved, np.empty(n), added)
    return added


@in_place_kernel(summing=True)
def _one_step_gains(
    gains: Gains,
    members: Ints,
    weights: Floats,
    factor: Floats,
    solved: Floats,
    schur: Floats,
    added: Floats,
) -> None:
    a, c, floor, offset = gains
    n, gradient = len(c), added  # overwritten in place
    cholesky(a, members, factor)
    for m in range(n):
        gradient[m], schur[m] = c[m], a[m, m]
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
    unpaid_offset = 0.0 if len(members) else offset
    for m in range(n):
        useful = (gradient[m] > 0) & (schur[m] > _COPY_THRESHOLD * floor[m])
        added[m] = gradient[m] ** 2 / (2 * schur[m]) - unpaid_offset if useful else 0.0
    for member in members:
        added[member] = 0.0
