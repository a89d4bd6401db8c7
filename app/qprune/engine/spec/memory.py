"""How much memory a job will take, known before it starts and without its arrays."""

from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS

_VALUE_BYTES = 8
_WORKING_COLUMNS = 36
"""Sums, residuals and sort orders, each the size of one model's predictions."""


def job_bytes(summary: Summary, spec: Spec) -> int:
    """Roughly the peak of the arrays that grow with the data, taking each value as a float64.

    It leaves out the interpreter, and the Q-table and the caches, which have caps of their own.
    """
    outputs = TASKS[summary.task].outputs(len(summary.classes or ()))
    candidates = len(Limits(summary, spec).candidates)
    # The estimate copies a fold's training rows, of every model.
    columns = len(summary.models) * (2 if spec.estimate else 1) + _WORKING_COLUMNS
    fitted = candidates * METHODS[spec.method].copies_of_candidates
    return int((columns + fitted) * summary.rows * outputs * _VALUE_BYTES)
