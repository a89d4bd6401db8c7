"""How the engine's sentences write numbers. The dashboard's `format.js` follows the same rule."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache


@lru_cache
def number(value: float, digits: int = 4) -> str:
    """So many significant digits, or the whole part if that is longer: 0.0755, 12.35, 31,114."""
    if not math.isfinite(value):
        return str(value)
    size = abs(value)
    is_plain = 1e-4 <= size < 1e15
    precision = max(digits, len(str(int(size)))) if is_plain else digits
    # A browser rounds the shortest decimal form, with halves going up. Python's formats do neither.
    rounded = Context(precision, ROUND_HALF_UP).normalize(Decimal(repr(float(value))))
    if is_plain:
        return f"{rounded:,f}"
    return f"{rounded:e}".replace("+", "") if size else "0"


def number_pair(one: float, other: float, between: str) -> str:
    """Two numbers, with enough digits to tell them apart."""
    digits = next((d for d in range(4, 8) if number(one, d) != number(other, d)), 4)
    return f"{number(one, digits)} {between} {number(other, digits)}"
