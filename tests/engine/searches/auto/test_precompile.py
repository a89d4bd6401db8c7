from qprune.engine.searches.auto.learning import run_episodes
from qprune.engine.searches.auto.precompile import compile_learning
from tests.libraries import make_library
from tests.runs import finished


def test_what_is_compiled_ahead_is_what_real_searches_call():
    compile_learning()
    for task in ("binary", "multiclass", "regression"):
        finished(make_library(task), method="auto", estimate=False)
    assert len(run_episodes.signatures) == 1
