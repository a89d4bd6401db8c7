"""AutoGluon's own ensembles do not count as one model."""

import numpy as np
import pytest

import qprune
from qprune.formats.assembly.requires import find_withheld
from qprune.formats.options import Options
from qprune.formats.report import Report


def test_ensembles_are_told_from_single_models_by_name():
    kinds = ["Weighted", "PerItemGreedy", "PerformanceWeighted", "SimpleAverage", "Median"]
    kinds += ["Tabular", "PerQuantileTabular", "LinearStacker"]
    endings = ["", "_FULL", "_2", "_L2", "_2_L3_FULL"]
    ensembles = [f"{kind}Ensemble{ending}" for kind in kinds for ending in endings]
    ensembles += ["WeightedEnsemble_ALL_L2", "WeightedEnsemble_L2Best", "LightGBM_BAG_L2\\T1"]
    singles = ["DirectTabular", "DeepAR_FULL", "Average", "KNN_BAG_L1_FULL", "TreeEnsemble"]
    assert find_withheld(ensembles + singles, Options(), Report()) == set(ensembles)


@pytest.mark.parametrize("name", ["WeightedEnsemble", "WeightedEnsemble_FULL"])
def test_a_limit_of_one_member_does_not_return_the_ensemble(name):
    y, first, second = np.random.default_rng(0).normal(size=(3, 200))
    models = {"ETS": y + first, "Theta": y + 1.3 * second, name: y + 0.6 * first + 0.52 * second}
    members = qprune.select(models, y, max_members=1).best.ensemble.members
    assert [member.model for member in members] == ["ETS"]
