"""An ignored column may hold anything, in any format."""

import json

import numpy as np
import pandas as pd
import pytest

from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.table import File
from qprune.formats.writing.uploads import to_files
from tests.formats.uploads import file, npz, read

PLAIN = {"y": [0, 1, 1], "rf": [0.25, 0.5, 0.75]}
CELLS = {
    "words": [["a"], ["b", "c"], []],
    "numbers": [[1.5], [1.5, 2.5], None],
    "objects": [{"a": [1]}, {"a": [1, 2]}, None],
}
OPTIONS = Options(ignore_columns=["extra"])


def as_uploaded(values):
    (entry,) = to_files(values, None, OPTIONS.ignore_columns)["predictions"]
    return read_values([File(entry.name, entry.open())], None, OPTIONS)


def as_file(content):
    return read(content, ignore_columns=["extra"])


FORMS = {
    "records": lambda frame: as_file(frame.to_json(orient="records")),
    "split": lambda frame: as_file(frame.to_json(orient="split")),
    "columns": lambda frame: as_file(frame.to_json()),
    "lists": lambda frame: as_file(json.dumps(frame.to_dict("list"))),
    "csv": lambda frame: as_file(frame.to_csv(index=False)),
    "parquet": lambda frame: as_file(file("oof.parquet", frame.to_parquet())),
    "npz": lambda frame: as_file(npz(**{name: np.asarray(frame[name]) for name in frame})),
    "frame": lambda frame: read_values(frame, None, OPTIONS),
    "mapping": lambda frame: read_values(frame.to_dict("list"), None, OPTIONS),
    "client's frame": as_uploaded,
    "client's mapping": lambda frame: as_uploaded(frame.to_dict("list")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cells", CELLS)
def test_an_ignored_column_is_not_parsed(form, cells):
    library = FORMS[form](pd.DataFrame({**PLAIN, "Extra": CELLS[cells]})).library
    assert library.models == ("rf",)
    assert library.predictions.tolist() == [PLAIN["rf"]]
