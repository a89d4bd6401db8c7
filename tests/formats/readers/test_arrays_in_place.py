"""Arrays are read without needless copies, and checked as fully as any other input."""

import numpy as np
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values


@pytest.fixture
def arrays():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=2000)
    return (0.3 * labels + 0.7 * random.random((8, 2000))).astype(np.float32), labels


def test_a_matrix_of_probabilities_is_not_copied(arrays):
    library = read_values(*arrays, Options()).library
    assert np.shares_memory(library.predictions, arrays[0])
    np.testing.assert_array_equal(library.predictions, arrays[0])


@pytest.mark.parametrize("model", [0, 3, 7])
def test_converting_one_model_changes_neither_the_others_nor_the_callers_matrix(arrays, model):
    predictions, labels = arrays
    sent = predictions.copy()
    sent[model] *= 100
    library = read_values(sent, labels, Options()).library
    np.testing.assert_allclose(library.predictions, predictions, rtol=1e-6)
    np.testing.assert_array_equal(sent[model], predictions[model] * 100)


@pytest.mark.parametrize(
    ("odd", "code"),
    [
        (lambda p, y: 1 - p, "inverted"),
        (lambda p, y: 0.01 + 0.001 * (1 - p), "inverted"),
        (lambda p, y: np.where(np.arange(len(y)) == 5, 1 - y, np.abs(y - 1e-6 * p)), "leak"),
    ],
)
def test_single_precision_gets_the_warnings_of_double(arrays, odd, code):
    predictions, labels = arrays
    labels[predictions[0] > 0.6] = 1
    predictions[2] = odd(predictions[0], labels)
    single, double = (
        read_values(predictions.astype(kind), labels, Options()).report.findings
        for kind in (np.float32, np.float64)
    )
    assert single == double
    assert (code, ["model_2"]) in [(finding.code, finding.models) for finding in single]


def test_a_changed_byte_in_an_uncompressed_npz_is_found(arrays, tmp_path):
    path = tmp_path / "library.npz"
    np.savez(path, predictions=arrays[0], labels=arrays[1])
    data = bytearray(path.read_bytes())
    data[data.index(arrays[0][4].tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"damaged.*CRC"):
        read_values(path, None, Options())
