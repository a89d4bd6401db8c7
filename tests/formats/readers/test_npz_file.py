"""An .npz that holds a mapping, with an array for each column."""

import numpy as np
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values

ARRAYS = {
    "columns": ["soft", "hard"],
    "column_0": [[0.9, 0.1], [0.2, 0.8]],
    "classes_0": ["yes", "no"],
    "column_1": ["no", "yes"],
}


def read(folder, **changes):
    arrays = {key: value for key, value in (ARRAYS | changes).items() if value is not None}
    np.savez(folder / "oof.npz", **arrays)
    return read_values(folder / "oof.npz", ["yes", "no"], Options()).library


def test_columns_keep_their_names_shapes_and_classes(tmp_path):
    library = read(tmp_path)
    assert library.models == ("soft", "hard")
    assert library.predictions.tolist() == [[0.9, 0.2], [0, 1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"column_1": None}, "does not fit 'column_1'"),
        ({"column_2": [0, 1]}, "does not fit 'column_2'"),
        ({"classes_0": ["yes"]}, "one class for each value"),
        ({"classes_0": ["y\0s", "no"]}, "is not text"),
        ({"column_1": ["no"]}, "has 1 rows"),
    ],
)
def test_arrays_that_do_not_fit_the_names_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **changes)
