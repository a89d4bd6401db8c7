"""Delimited text that is longer than one batch."""

import io

import numpy as np
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.readers import csv_file
from qprune.formats.tables.caps import Caps, TooLargeError
from tests.formats.uploads import file, read

VALUES = np.random.default_rng(0).random(900).round(4)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(csv_file, "_block_size", lambda _: 128)


def long_table(end="\n", note="x"):
    rows = (f"{i % 2},{value},{note}" for i, value in enumerate(VALUES))
    return end.join(["y,rf,note", *rows])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("note", ["x", '"two\nlines"'])
@pytest.mark.parametrize("last", ["", "\n", "\n\x1a", "\n\nMade by: a script\n"])
def test_batches_lose_no_row(small_batches, end, note, last):
    library = read(long_table(end, note) + last).library
    assert library.predictions[0].tolist() == VALUES.tolist()


def test_a_fault_in_a_late_batch_is_told_by_its_row(small_batches):
    with pytest.raises(InputError, match="'rf', row 901: 'oops'"):
        read(long_table() + "\n1,oops,x\n")


@pytest.mark.parametrize("cap", ["rows", "cells"])
def test_a_table_past_a_limit_is_refused_before_it_is_parsed(cap):
    ragged = file("oof.csv", long_table() + "\n1,2,3,4,5\n")
    with pytest.raises(TooLargeError, match=cap):
        read_values([ragged], None, Options(), Caps(**{cap: 900}))


def test_empty_lines_do_not_count_towards_the_limit():
    assert csv_file._count_lines(io.BytesIO(b"\na\r\n\r\nb\rc\n\nd")) == 4
