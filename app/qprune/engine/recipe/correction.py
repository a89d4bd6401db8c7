"""A correction: what the members' confusions between classes add to a blend's logits."""

from collections.abc import Sequence

import numpy as np

from qprune.engine.arrays import Floats


def correction_inputs(logs: Sequence[Floats]) -> Floats:
    """[rows, members × classes + 1]: each member's log-probabilities less their mean, then 1."""
    centred = [own - own.mean(1, keepdims=True) for own in logs]
    return np.column_stack([*centred, np.ones(len(logs[0]))])


def correction_logits(logs: Sequence[Floats], matrix: Floats) -> Floats:
    """[rows, classes], from the members' log-probabilities. A gap makes its row NaN."""
    return np.asarray(correction_inputs(logs) @ matrix)
