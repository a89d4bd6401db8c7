"""Values that would be read as something else: class codes, sums over repeats, confidences."""

import numpy as np
import pytest

from qprune.errors import InputError
from tests.formats.assembly.test_missing import library, read_arrays
from tests.runs import findings_of


@pytest.mark.parametrize(("first_label", "first_code"), [(1, 0), (0, 1), (3, 0)])
def test_predicted_classes_that_are_numbered_otherwise_are_refused(first_label, first_code):
    predictions, labels = library("multiclass")
    codes, labels = predictions.argmax(2) + first_code, labels + first_label
    with pytest.raises(InputError, match=f"number the classes {first_code} to .*`task`"):
        read_arrays(codes, labels)
    assert read_arrays(codes, labels, task="regression").library.task == "regression"


def test_a_misspelt_third_label_is_refused_with_its_row():
    predictions, codes = library("binary")
    labels = np.array(["no", "yes"])[codes]
    labels[17] = "yse"
    with pytest.raises(InputError, match=r"row 18\b.* has the label 'yse'"):
        read_arrays(predictions, labels)


def test_two_classes_that_are_numbered_otherwise_are_warned_of_or_refused():
    predictions, labels = library("binary")
    assert read_arrays(predictions.round(), labels + 1).report.findings[0].code == "misread"
    with pytest.raises(InputError, match="number the classes 1 to 2"):
        read_arrays(predictions.round() + 1, labels)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("repeats", [2, 5, 10])
def test_probabilities_summed_over_repeats_are_refused(task, repeats):
    predictions, labels = library(task)
    with pytest.raises(InputError, match="summed over"):
        read_arrays(predictions * repeats, labels)


def test_small_percentages_of_a_rare_class_are_read():
    predictions, labels = library("binary")
    labels[20:] = 0
    read = read_arrays(predictions * 5, labels).library
    np.testing.assert_allclose(read.predictions, predictions / 20)


def test_the_probability_of_the_predicted_class_is_warned_of():
    predictions, labels = library("binary")
    predictions[1] = np.maximum(predictions[1], 1 - predictions[1])
    assert ("misread", ["b"], False) in findings_of(read_arrays(predictions, labels).report)
