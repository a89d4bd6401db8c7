"""The Q-learning of `auto`. An action adds a model; stopping is an action worth 0.

Models are counted by their place on the shortlist, which starts with the `include` set.
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints
from qprune.engine.scoring.jit import kernel, summing_kernel
from qprune.engine.searches.auto.distances import Gains
from qprune.engine.searches.auto.nonnegative import cholesky, nonnegative
from qprune.engine.spec.limits import Budget

_LEAST_GAIN = 1e-9
_COPY = 2.2
"""An exact copy of a member differs from it by twice the floor, which is all that it would gain."""


class World(NamedTuple):
    """What the agent acts in."""

    gains: Gains
    budget: Budget
    models: Ints
    """The library's position of each model on the shortlist."""
    included: int
    price: float
    surcharge: float
    """For each unit of cost, on top of the price."""
    seed: int


class Table(NamedTuple):
    """The states, and for each the actions that began with a positive Q."""

    counts: Ints
    """The states and the actions in use, and the steps taken."""
    slots: Ints
    """A hash table of states by key; 0 is free, since the root is never looked up."""
    keys: Ints
    parents: Ints
    added: Ints
    episodes: Ints
    values: Floats
    """The gain, less the price of every model that must run."""
    gains: Floats
    sizes: Ints
    costs: Floats
    """These three leave out the members whose weight is 0."""
    ends: Ints
    """State s has the actions from `ends[s − 1]` to `ends[s]`."""
    actions: Ints
    q: Floats


@kernel
def _mix(number: int) -> int:
    """SplitMix64. Random numbers come from counters, so there is no random state to keep."""
    x = np.uint64(number) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1)))


@kernel
def _slot(slots: Ints, keys: Ints, key: int) -> int:
    slot = key % len(slots)
    while slots[slot] and keys[slots[slot]] != key:
        slot = (slot + 1) % len(slots)
    return slot


@kernel
def index_states(slots: Ints, keys: Ints, states: int) -> None:
    for state in range(1, states):
        slots[_slot(slots, keys, keys[state])] = state


@kernel
def _run(budget: Budget, model: int, running: Bools) -> tuple[int, float]:
    """Mark what a model needs as running, and return the size and cost that this adds."""
    size, cost = 0, 0.0
    for i in range(budget.starts[model], budget.starts[model + 1]):
        if not running[budget.needs[i]]:
            running[budget.needs[i]] = True
            size, cost = size + 1, cost + budget.costs[budget.needs[i]]
    return size, cost


@summing_kernel
def one_step_gains(gains: Gains, members: Ints, weights: Floats) -> Floats:
    """What each model would add to the members, all from one Schur complement; 0 for a copy."""
    a, c, floor, offset = gains
    factor, n = cholesky(a, members), len(c)
    solved, pull, left = np.empty((len(members), n)), c.copy(), np.empty(n)
    for m in range(n):
        left[m] = a[m, m]
    for j, member in enumerate(members):
        weight, scale = weights[j], 1 / factor[j, j]
        for m in range(n):
            solved[j, m] = a[member, m] * scale
            pull[m] -= a[member, m] * weight
        for k in range(j):
            share = factor[j, k] * scale
            for m in range(n):
                solved[j, m] -= share * solved[k, m]
        for m in range(n):
            left[m] -= solved[j, m] ** 2
    start = 0.0 if len(members) else offset
    for m in range(n):
        useful = (pull[m] > 0) & (left[m] > _COPY * floor[m])
        pull[m] = pull[m] ** 2 / (2 * left[m]) - start if useful else 0.0
    for member in members:
        pull[member] = 0.0
    return pull


@kernel
def add_state(world: World, table: Table, members: Ints) -> int:
    """Value a subset, and start each action's Q at its one-step reward. Limits close actions."""
    budget, state, end = world.budget, table.counts[0], table.counts[1]
    weights = nonnegative(world.gains.a, world.gains.c, members, np.ones(len(members), np.bool_))
    running = np.zeros(len(budget.costs), np.bool_)
    gain, size, cost = -world.gains.offset if len(members) else 0.0, 0, 0.0
    for idle in (False, True):
        table.sizes[state], table.costs[state] = size, cost
        for j, member in enumerate(members):
            if idle == (weights[j] == 0 and member >= world.included):
                more, dearer = _run(budget, world.models[member], running)
                gain += world.gains.c[member] * weights[j] / 2
                size, cost = size + more, cost + dearer
    table.gains[state], table.values[state] = (
        gain,
        gain - world.price * size - world.surcharge * cost,
    )

    for action, more_gain in enumerate(one_step_gains(world.gains, members, weights)):
        if more_gain <= max(_LEAST_GAIN, world.price / 4):  # even a model that runs anyway
            continue
        model, more, dearer = world.models[action], 0, 0.0
        for i in range(budget.starts[model], budget.starts[model + 1]):
            if not running[budget.needs[i]]:
                more, dearer = more + 1, dearer + budget.costs[budget.needs[i]]
        reward = more_gain - world.price * more - world.surcharge * dearer
        if reward > 0 and size + more <= budget.max_members and cost + dearer <= budget.max_cost:
            table.actions[end], table.q[end] = action, reward
            end += 1
    table.counts[0], table.counts[1], table.ends[state] = state + 1, end, end
    return int(state)


@kernel
def _draw_rank(seed: int, episode: int, step: int) -> int:
    """From one of three geometric laws: nearly greedy, curious or bold. Episode 0 is greedy."""
    bits = _mix(_mix(seed ^ _mix(episode)) ^ step)
    uniform = ((bits >> 10) + 0.5) / 2.0**53
    return int(np.log(uniform) / np.log(1 - (0.8, 0.3, 0.08)[bits % 3])) if episode else 0


@kernel
def _ranked(keys: Floats, rank: int) -> int:
    """The position of the key with this rank, largest first. Ties go to the earlier."""
    top, found = np.empty(rank + 1, np.int64), 0
    for i, key in enumerate(keys):
        if found <= rank or key > keys[top[rank]]:
            at = min(found, rank)
            while at and keys[top[at - 1]] < key:
                top[at] = top[at - 1]
                at -= 1
            top[at] = i
            found += 1
    return int(top[rank])


@kernel
def learn(
    world: World, table: Table, episode: int, last: int, most_states: int, most_actions: int
) -> int:
    """Run episodes up to `last`, or until the table is full. Returns the next episode."""
    n, q, ends, counts = len(world.models), table.q, table.ends, table.counts
    members, keys = np.arange(n), np.empty(n)
    states, taken = np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    depth = min(n, world.budget.max_members)
    while episode < last and counts[0] < most_states and counts[1] < most_actions:
        if counts[0] + depth > len(ends) or counts[1] + depth * n > len(q):
            break
        thrifty = world.budget.max_cost < np.inf and episode % 2 == 1
        state = steps = 0
        while True:
            first, worthwhile = ends[state - 1] if state else 0, 0
            for i in range(first, ends[state]):
                cost = world.budget.costs[world.models[table.actions[i]]] if thrifty else 1.0
                keys[i - first] = q[i] / max(cost, 1e-300)
                worthwhile += q[i] > 0
            if not worthwhile:
                break
            rank = _draw_rank(world.seed, episode, steps) % worthwhile
            taken[steps] = first + _ranked(keys[: ends[state] - first], rank)
            action = members[world.included + steps] = table.actions[taken[steps]]
            steps += 1

            key = table.keys[state] ^ _mix(action)
            slot = _slot(table.slots, table.keys, key)
            if not table.slots[slot]:
                new = table.slots[slot] = add_state(world, table, members[: world.included + steps])
                table.keys[new], table.parents[new], table.added[new] = key, state, action
                table.episodes[new] = episode + 1
            state = states[steps] = table.slots[slot]

        for step in range(steps - 1, -1, -1):  # backwards, with α = γ = 1
            before, after, best = states[step], states[step + 1], 0.0
            for i in range(ends[after - 1], ends[after]):
                best = max(best, q[i])
            q[taken[step]] = table.values[after] - table.values[before] + best
        counts[2] += steps + 1
        episode += 1
    return episode


@kernel
def greedy_end(table: Table) -> int:
    """The state reached by following the largest Q, until stopping is best or the table ends."""
    state = 0
    while True:
        after, best = 0, 0.0
        for i in range(table.ends[state - 1] if state else 0, table.ends[state]):
            if table.q[i] > best:
                key = table.keys[state] ^ _mix(table.actions[i])
                after, best = table.slots[_slot(table.slots, table.keys, key)], table.q[i]
        if not after:
            return state
        state = after


def grown(table: Table | None, states: int, actions: int) -> Table:
    """A table with room for so many states and actions."""
    types = dict.fromkeys(("values", "gains", "costs", "q"), np.float64) | {"keys": np.int64}
    lengths = {"counts": 3, "slots": 2 * states + 1, "actions": actions, "q": actions}
    arrays: dict[str, Array] = {}
    for name in Table._fields:
        dtype = np.int64 if name in ("counts", "episodes") else types.get(name, np.int32)
        arrays[name] = np.zeros(lengths.get(name, states), dtype)
        if table is not None and name != "slots":
            old = getattr(table, name)[: len(arrays[name])]
            arrays[name][: len(old)] = old
    index_states(arrays["slots"], arrays["keys"], arrays["counts"][0])
    return Table(**arrays)
