import pytest
from scipy.stats import t

from qprune.engine.scoring.student import t_quantile


@pytest.mark.parametrize("level", [0.5, 0.9, 0.975, 0.999])
def test_it_agrees_with_scipy(level):
    for freedom in (1, 2, 3, 7, 30, 599, 10**4, 10**6):
        assert t_quantile(freedom, level) == pytest.approx(t.ppf(level, freedom), rel=1e-7)
