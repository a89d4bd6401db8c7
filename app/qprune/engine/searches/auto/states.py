"""Where `auto` keeps its states and their Q-values: flat arrays, and a hash table of subsets."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.checkpoint import State
from qprune.engine.scoring.jit import in_place_kernel

STATES, ENTRIES, STEPS = range(3)


class StateTable(NamedTuple):
    """A row for each state, the root first, and an entry for each action worth trying in it."""

    counts: Ints
    """The `STATES` and `ENTRIES` in use, and the `STEPS` taken."""
    slots: Ints
    """The states by hash, with linear probing. 0 is a free slot: the root is never looked up."""
    hashes: Ints
    """The XOR of the added models' hashes, so the order in which they came does not matter."""
    parents: Ints
    added: Ints
    first_episodes: Ints
    objectives: Floats
    """The gain, less the price of every model that must run."""
    gains: Floats
    sizes: Ints
    costs: Floats
    """Sizes and costs leave out the members whose weight is 0."""
    entry_ends: Ints
    actions: Ints
    q: Floats


_STORED = {
    **dict.fromkeys(("counts", "hashes", "first_episodes"), np.int64),
    **dict.fromkeys(("parents", "added", "sizes", "entry_ends", "actions"), np.int32),
    **dict.fromkeys(("objectives", "gains", "costs", "q"), np.float64),
}


def _lengths(states: int, entries: int) -> dict[str, int]:
    return dict.fromkeys(_STORED, states) | {"counts": 3, "actions": entries, "q": entries}


def save_table(table: StateTable) -> State:
    """The part of the table that is in use, as a checkpoint holds it."""
    used = _lengths(table.counts[STATES], table.counts[ENTRIES])
    return {field: getattr(table, field)[: used[field]] for field in _STORED}


def load_table(saved: State | None, models: int) -> StateTable:
    """The saved table or an empty one, with room to double and for the longest episode."""
    states, entries, _ = saved["counts"].tolist() if saved else (0, 0, 0)
    lengths = _lengths(2 * states + 1024 + models, 2 * entries + 2 * models**2)
    arrays: dict[str, Array] = {"slots": np.zeros(2 * lengths["hashes"] + 1, np.int32)}
    for field, dtype in _STORED.items():
        arrays[field] = np.zeros(lengths[field], dtype)
        if saved:
            arrays[field][: len(saved[field])] = saved[field]
    _fill_slots(arrays["slots"], arrays["hashes"], states)
    return StateTable(**arrays)


@in_place_kernel(inner=True)
def splitmix64(number: int) -> int:
    """A hash of 63 bits."""
    x = np.uint64(number) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1)))


@in_place_kernel(inner=True)
def _find_slot(slots: Ints, hashes: Ints, wanted: int) -> int:
    slot = wanted % len(slots)
    while slots[slot] and hashes[slots[slot]] != wanted:
        slot = (slot + 1) % len(slots)
    return slot


@in_place_kernel()
def _fill_slots(slots: Ints, hashes: Ints, states: int) -> None:
    for state in range(1, states):
        slots[_find_slot(slots, hashes, hashes[state])] = state


@in_place_kernel(inner=True)
def find_child(table: StateTable, state: int, action: int) -> int:
    """The state that the action leads to, or 0 if that has not been visited."""
    wanted = table.hashes[state] ^ splitmix64(action)
    return int(table.slots[_find_slot(table.slots, table.hashes, wanted)])


@in_place_kernel(inner=True)
def link_child(table: StateTable, state: int, action: int, child: int, episode: int) -> None:
    table.hashes[child] = table.hashes[state] ^ splitmix64(action)
    table.slots[_find_slot(table.slots, table.hashes, table.hashes[child])] = child
    table.parents[child], table.added[child], table.first_episodes[child] = state, action, episode


@in_place_kernel(inner=True)
def entries_of(table: StateTable, state: int) -> tuple[int, int]:
    """Where the state's entries start and end in `actions` and `q`."""
    return table.entry_ends[state - 1] if state else 0, table.entry_ends[state]


@in_place_kernel(inner=True)
def has_room(table: StateTable, states: int, entries: int) -> bool:
    free_states = len(table.hashes) - table.counts[STATES]
    return bool(states <= free_states and entries <= len(table.q) - table.counts[ENTRIES])
