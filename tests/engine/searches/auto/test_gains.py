import numpy as np
import pytest
from scipy.optimize import nnls

from qprune.engine.searches.auto.gains import nonnegative


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_scipy_on_strongly_correlated_columns(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(80, 1)) + 10.0 ** -(seed % 4) * random.normal(size=(80, 40))
    y = x[:, :5].mean(1) + 0.1 * random.normal(size=80)
    rows = random.permutation(40)[:30]
    ours = nonnegative(x[:, rows].T @ x[:, rows], x[:, rows].T @ y, random.random(30) < 0.5)
    assert ours == pytest.approx(nnls(x[:, rows], y)[0], abs=1e-6)
