"""How much memory a job will take, known before it starts and without its arrays."""

from collections.abc import Callable

from qprune.engine.spec import Spec, fit_size
from qprune.engine.spec.fit_size import CACHED_NUMBERS, MOST_WORK_AT_ONCE, FitSize
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.params import AutoParams
from qprune.engine.summary import Summary

_VALUE_BYTES = 8
_COEFFICIENT_BYTES = 110
"""In a recipe, a coefficient is a Python float in a tuple, and is copied on its way to JSON."""
_LISTED_MEMBER_BYTES = 24
"""For a member of a recorded walk, with its copies in a checkpoint."""
_AUTO_TABLE_VALUES = 2**25
_AUTO_STATE_VALUES = 32
"""What a state takes beside its Q-values."""
_WORKING_COLUMNS = 36
"""Sums, residuals and sort orders, each the size of one model's predictions."""
_COMPARED_VALUES = 3 * 4000
"""Of each member, for the search for near-copies: three copies of a sample."""
_VALUES_A_CODE = 4
"""A hard label, with the indexes that `auto` makes of it."""
_EXPANDED_VALUES = 2**20
"""Up to this many rows × classes, `auto` expands a blend of hard labels all the same."""
_MODEL_BYTES = 6000
"""A model's summary, its reason and its places in recipes."""


class _Job:
    """What a job's memory depends on."""

    def __init__(self, summary: Summary, spec: Spec, max_states: int) -> None:
        limits, self.params, self._max_states = Limits(summary, spec), spec.params, max_states
        self.rows, self.outputs = summary.rows, summary.outputs
        self.candidates = len(limits.candidates)
        self.largest_fit = FitSize.of(summary, min(self.candidates, limits.max_members))
        self.of_model = self.of_column = values = self.rows * self.outputs
        """The values that it holds for a model's predictions, and for a working column."""
        if summary.values == "labels" and self.outputs > 1 and METHODS[spec.method].reads_codes:
            self.of_model = min(values, _VALUES_A_CODE * self.rows)
            self.of_column = min(values, max(_EXPANDED_VALUES, self.rows * len(summary.models)))
        self.candidates_bytes = self.candidates * self.of_model * _VALUE_BYTES

    def states(self, visits: int) -> int:
        """The size of a Q-table of subsets after that many steps."""
        return min(visits, self._max_states, 2 << min(self.candidates, 62))


def job_bytes(summary: Summary, spec: Spec, max_states: int = 5_000_000) -> int:
    """A bound on the peak of a resolved spec's job, taking each value as a float64.

    It leaves out the interpreter and the libraries that it loads. `benchmarks.memory` checks it.
    """
    job, models = _Job(summary, spec, max_states), len(summary.models)
    # The estimate copies a fold's training rows, of every model, and searches them too.
    copies = 2 if spec.estimate else 1
    divided = 2 if spec.scale_series else 1  # `auto` searches a copy in the series' own units
    filled = 2 if summary.has_gaps else 1  # and one without the gaps
    held = models * copies * divided * filled * job.of_model + _WORKING_COLUMNS * job.of_column
    sampled = job.largest_fit.members * min(3 * job.rows * job.outputs, _COMPARED_VALUES)
    working = copies * _WORKING_BYTES[spec.method](job)
    return int((held + sampled) * _VALUE_BYTES + models * _MODEL_BYTES + working)


def most_auto_states(actions: int, max_states: int) -> int:
    """`auto` holds a Q-value for every action in every state, and so may stop at fewer states."""
    return min(max_states, _AUTO_TABLE_VALUES // (actions + _AUTO_STATE_VALUES))


def _auto(job: _Job, params: AutoParams) -> float:
    shortlisted = min(job.candidates, 192)
    # Few rows leave little to gain: the k-th member removes about 1 / k² of the loss.
    paying = max(job.rows / 2, 2 / max(params.price, 1e-9) ** 0.5)
    steps = int(min(job.largest_fit.members, paying, 100))
    states = job.states(params.episodes * steps)
    table = most_auto_states(shortlisted, states) * (shortlisted + _AUTO_STATE_VALUES)
    # Five folds' Hessians are summed at once, and each has a row for each class's intercept too.
    hessians = 15 * (min(job.candidates, 300) + job.outputs) ** 2
    return 1.5 * job.candidates_bytes + (hessians + 2 * table) * _VALUE_BYTES


def _cascade(job: _Job) -> float:
    """It runs `auto` first. Then each subset has a fit, and a regret, bin and return a row."""
    subsets, sampled = 1 << min(job.candidates, 8), min(job.rows, 5_000)
    lattice = subsets * (1.5 * sampled * _VALUE_BYTES + 2 * job.outputs * _COEFFICIENT_BYTES + 5000)
    # The estimate holds the front's predictions as float32, and a checkpoint copies them.
    front = 13 * job.rows * job.outputs * _VALUE_BYTES
    return _auto(job, AutoParams()) + lattice + front


def _eprl(job: _Job) -> float:
    states = job.states(job.params["episodes"] * job.candidates)
    return 150 * states + _subsets(job, states, walks=job.params["episodes"])


def _lattice(job: _Job) -> float:
    states = job.states(job.params["steps"])
    return (700 + job.candidates / 7) * states + _subsets(job, states, walks=states)


def _stacking(job: _Job) -> float:
    size = job.largest_fit
    if job.params["penalty"] == "l2":
        return _l2_fit(size)
    free = min(size.inputs, 2 * size.rows + fit_size.MOST_ENTERING)
    values = 2 * free * size.rows + free**2
    return 2 * job.candidates_bytes + values * _VALUE_BYTES + _recipe(size)


def _model_trees(job: _Job) -> float:
    inputs, nodes = min(job.candidates * job.outputs, 255), min(job.rows / 2, 511)
    return 3.5 * job.candidates_bytes + job.outputs * nodes * (3000 + 20 * inputs)


def _subsets(job: _Job, states: int, walks: int) -> float:
    """The best subset of each size and, for the `logistic` combiner, the fits."""
    size = job.largest_fit
    record = size.members * min(size.members / 2, walks + 1) * _LISTED_MEMBER_BYTES
    if job.params["combiner"] != "logistic":
        return record
    coefficients = size.inputs * size.outputs
    cached = min(CACHED_NUMBERS, states * coefficients) + 2 * coefficients
    # Each cached fit has a key, a copy in the checkpoint and, if binary, a warm start.
    cache = 6 * cached * _VALUE_BYTES + 300 * min(states, CACHED_NUMBERS / 2)
    # The front is thinned to an allowance, but keeps a few subsets of any size.
    allowance = min(2000 * size.outputs**2, CACHED_NUMBERS)
    on_front = min(size.members / 2 * coefficients, 7 * coefficients + allowance)
    return record + cache + _l2_fit(size) + on_front * _COEFFICIENT_BYTES


def _l2_fit(size: FitSize) -> float:
    """It also covers the fits of fewer members, which may be small when this one is not."""
    at_once = min(size.inputs * size.rows, MOST_WORK_AT_ONCE / 100)
    if size.outputs > 1:
        at_once = min(at_once, MOST_WORK_AT_ONCE / 600 / size.outputs)
    gram = min(size.inputs, fit_size.MOST_GRAM_INPUTS) ** 2
    values = 3.5 * max(at_once, size.block_rows * size.inputs) + 5 * gram
    return (values + 16 * size.inputs * size.outputs) * _VALUE_BYTES + _recipe(size)


def _recipe(size: FitSize) -> float:
    return size.inputs * size.outputs * _COEFFICIENT_BYTES


_WORKING_BYTES: dict[str, Callable[[_Job], float]] = {
    "auto": lambda job: _auto(job, AutoParams(**job.params)),
    "cascade": _cascade,
    "eprl": _eprl,
    "lattice": _lattice,
    "best_single": lambda job: 0,
    "all_models": lambda job: _l2_fit(job.largest_fit) * (job.params["combiner"] == "logistic"),
    "stacking": _stacking,
    "effective_voting": lambda job: job.candidates * job.params["folds"] * _VALUE_BYTES,
    "model_tree_stacking": _model_trees,
    "forward_selection": lambda job: 0,
}
"""The most that each method holds beyond what every job does."""
