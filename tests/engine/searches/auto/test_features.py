import numpy as np
import pytest

from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import Features
from qprune.engine.summary import summarise
from tests import twins
from tests.libraries import make_library
from tests.runs import resolved


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_compiled_logarithms_agree_with_numpy(task):
    library = make_library(task, decimals=7)
    library.predictions[0] **= 6  # some fall under the clip
    features = Features(Problem(library, summarise(library), resolved(library)))
    logs = np.log(twins.columns(library, range(6)).clip(features.clip)).transpose(0, 2, 1)
    expected = logs[:, 1] - logs[:, 0] if task == "binary" else logs.reshape(6, -1)
    assert features.of(0, np.arange(6)).values == pytest.approx(expected, abs=2e-6)
