"""How much memory a job will take, known before it starts and without its arrays."""

from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.working_memory import VALUE_BYTES, Shape
from qprune.engine.summary import Summary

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


def job_bytes(summary: Summary, spec: Spec, max_states: int = 5_000_000) -> int:
    """A bound on the peak of a resolved spec's job, taking each value as a float64.

    It leaves out the interpreter and the libraries that it loads.
    """
    outputs = summary.outputs
    limits, models, values = Limits(summary, spec), len(summary.models), summary.rows * outputs
    method, of_model, of_column = METHODS[spec.method], values, values
    if summary.values == "labels" and outputs > 1 and method.reads_codes:
        of_model = min(values, _VALUES_A_CODE * summary.rows)
        of_column = min(values, max(_EXPANDED_VALUES, summary.rows * models))
    candidates = len(limits.candidates)
    shape = Shape(
        summary.rows, outputs, of_model, candidates, limits.max_members, max_states, spec.params
    )
    # The estimate copies a fold's training rows, of every model, and searches them too.
    copies = 2 if spec.estimate else 1
    divided = 2 if spec.scale_series else 1  # `auto` searches a copy in the series' own units
    filled = 2 if summary.has_gaps else 1  # and one without the gaps
    held = models * copies * divided * filled * of_model + _WORKING_COLUMNS * of_column
    sampled = min(candidates, limits.max_members) * min(3 * values, _COMPARED_VALUES)
    working = copies * method.working_bytes(shape)
    return int((held + sampled) * VALUE_BYTES + models * _MODEL_BYTES + working)
