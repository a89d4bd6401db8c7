"""How a linear fit is made, which depends on its size. The memory estimate needs to know too."""

from typing import NamedTuple, Self

from qprune.engine.summary import Summary

MOST_WORK_AT_ONCE = 5e9
"""A few tenths of a second."""
MOST_GRAM_INPUTS = 1500
"""No larger matrix of inputs × inputs is built for an L2 fit."""
MOST_ENTERING = 256
"""How many coefficients may leave 0 in one step of an L1 fit."""
CACHED_NUMBERS = 2**21
"""How many coefficients of other subsets the `logistic` combiner keeps."""


class FitSize(NamedTuple):
    """A fit has an input for each output of each member, and one for the intercept."""

    rows: int
    members: int
    outputs: int

    @classmethod
    def of(cls, summary: Summary, members: int) -> Self:
        return cls(summary.rows, members, summary.outputs)

    @property
    def inputs(self) -> int:
        return self.members * self.outputs + 1

    @property
    def work(self) -> int:
        """Roughly the multiplications of an L2 fit: a Gram matrix, its inverse, and the passes."""
        passes = 600 * self.outputs if self.outputs > 1 else 100
        return self.inputs * (self.rows + self.inputs) * (self.inputs + passes)

    @property
    def is_small(self) -> bool:
        """Whether it is made in one call, and not a block of rows at a time."""
        return self.work <= MOST_WORK_AT_ONCE

    @property
    def block_rows(self) -> int:
        """Rows for some hundredths of a second of work."""
        return min(self.rows, max(16, min(2**19, 2**27 // self.outputs) // self.inputs))
