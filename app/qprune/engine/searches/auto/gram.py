"""A matrix times its own transpose, for a few long rows of float32.

BLAS first repacks its operands, which for this shape costs about as much as the products do.
"""

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.scoring.jit import in_place_kernel

LINE = 16
"""The values in a cache line."""
_RUN = 1024
"""So many columns of six rows stay in a core's first cache."""


class Gram:
    """Sums the products of `count` rows over strips of at most `widest` columns."""

    def __init__(self, count: int, widest: int) -> None:
        room = np.empty(count * (widest + LINE) + LINE, np.float32)
        self._room = room[-room.ctypes.data // room.itemsize % LINE :]
        self._count, self._lower = count, np.zeros((count + 2, count + 2))

    def strip(self, width: int) -> Floats:
        """Room to write the next strip. Each row starts a cache line, so it may end in zeros."""
        stride = -(-width // LINE) * LINE
        strip = self._room[: self._count * stride].reshape(self._count, stride)
        if width < stride:
            strip[:, width:] = 0
        return strip

    def add(self, strip: Floats) -> None:
        _add_products(strip, self._lower)

    def total(self) -> Floats:
        _mirror(self._lower)
        return self._lower[: self._count, : self._count]


@in_place_kernel(summing=True)
def _add_products(rows: Floats, lower: Floats) -> None:
    """Three rows by three at a time, whose sums stay in registers. It may overshoot by two."""
    last = len(rows) - 1
    for start in range(0, rows.shape[1], _RUN):
        length = min(_RUN, rows.shape[1] - start)
        for j in range(0, len(rows), 3):
            a, b = rows[j, start:], rows[min(j + 1, last), start:]
            c = rows[min(j + 2, last), start:]
            for k in range(0, j + 1, 3):
                x, y = rows[k, start:], rows[min(k + 1, last), start:]
                z = rows[min(k + 2, last), start:]
                ax = ay = az = bx = by = bz = cx = cy = cz = np.float32(0)
                for i in range(length):
                    ax, ay, az = ax + a[i] * x[i], ay + a[i] * y[i], az + a[i] * z[i]
                    bx, by, bz = bx + b[i] * x[i], by + b[i] * y[i], bz + b[i] * z[i]
                    cx, cy, cz = cx + c[i] * x[i], cy + c[i] * y[i], cz + c[i] * z[i]
                for at, total in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
                    lower[j + at // 3, k + at % 3] += total


@in_place_kernel()
def _mirror(lower: Floats) -> None:
    for j in range(len(lower)):
        for k in range(j):
            lower[k, j] = lower[j, k]
