"""Uploads that keep their gaps."""

import io

import numpy as np
import pandas as pd
import pytest

from qprune.engine.arrays import stored
from qprune.engine.summary import summarise
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.table import File
from qprune.formats.writing.uploads import to_files
from tests.engine.test_batches import KINDS, week

KEEP = Options(missing="keep")


def as_lists(library, present):
    values = stored(library.predictions).tolist()
    return {
        name: [cell if has else None for cell, has in zip(own, rows, strict=True)]
        for name, own, rows in zip(library.models, values, present, strict=True)
    }


def codes(reading):
    return [(found.code, found.models, found.blocking) for found in reading.report.findings]


@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_gaps_are_kept_and_the_rest_is_read_as_it_is(kind, as_files):
    whole, present = week(0, kind), np.random.default_rng(0).random((6, 400)) < 0.6
    present[0] |= ~present.any(0)
    options = Options(missing="keep", quantiles=list(whole.quantiles) or None)
    if as_files:
        sent = to_files(as_lists(whole, present), whole.labels)
        files = {field: File(own.name, own.open()) for field, (own,) in sent.items()}
        reading = read_values([files["predictions"]], files["labels"], options)
    else:
        reading = read_values(as_lists(whole, present), whole.labels, options)
    library = reading.library
    assert (library.task, codes(reading)) == (whole.task, [])
    assert np.array_equal(library.present, present)
    assert np.allclose(stored(library.predictions)[present], stored(whole.predictions)[present])
    assert [model.share for model in summarise(library).models] == present.mean(1).tolist()


def test_rows_and_models_that_are_all_gaps_are_left_out_and_reported():
    text = b"label,a,b,c\n1.5,1.4,,\n2.5,inf,2.2,\n,1.1,1.2,\n3.5,,,\n4.5,4.1,4.2,\n"
    reading = read_values([File("p.csv", io.BytesIO(text))], None, KEEP)
    assert reading.library.present.tolist() == [[True, False, True], [False, True, True]]
    assert "1 with no label, and 1 with no prediction" in " ".join(reading.report.warnings)


def test_the_refusal_names_keep_first():
    with pytest.raises(InputError, match="`missing` to 'keep'"):
        read_values({"a": [0.5, None, 1.5]}, [0.4, 0.9, 1.2], Options())


def gappy_frame():
    whole = week(0, "regression", rows=1000, models=12)
    present = np.random.default_rng(0).random((12, 1000)) < 0.45
    frame = pd.DataFrame(np.where(present, whole.predictions, np.nan).T, columns=whole.models)
    return frame.assign(label=whole.labels)


def test_each_model_is_checked_on_its_own_rows():
    frame = gappy_frame()
    frame["m0"] = 0.1 * frame.m0 + 0.9 * frame.label
    frame["m1"], frame["m2"], frame["m3"] = -frame.m1, 0 * frame.m2 + 1, frame.m4
    labels = frame.pop("label")
    assert codes(read_values(dict(frame), labels, KEEP)) == [
        ("leak", ["m0"], True),
        ("constant", ["m2"], False),
        ("inverted", ["m1"], False),
        ("duplicate", ["m3", "m4"], False),
    ]


def test_a_residual_is_found_although_no_row_is_complete():
    frame = gappy_frame()
    reading = read_values(frame.assign(delta=frame.label - frame.m5), None, KEEP)
    assert reading.library.models == tuple(frame.columns[:-1])
