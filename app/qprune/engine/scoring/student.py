"""Quantiles of Student's t. `scipy.stats` has them too, but takes far longer to import."""

from scipy.special import stdtrit


def t_quantile(freedom: int, level: float) -> float:
    return float(stdtrit(freedom, level))
