"""A large body is read in a subprocess, with the same outcome."""

import gzip
import io
import json
import os
import signal
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.uploads import isolation
from qprune.api.uploads.bodies import read_dataset
from qprune.api.uploads.isolation import SUBPROCESS_BYTES, read_isolated
from qprune.api.uploads.multipart import MULTIPART, Body, Part
from qprune.errors import InputError
from qprune.formats.tables.caps import Caps, TooLargeError
from qprune.formats.tables.errors import reporting_damage

CSV = b"label,a,b\nyes,0.9,0.7\nno,0.2,0.4\nyes,0.6,0.8\n"


@pytest.fixture
def large_body(tmp_path):
    """A form whose options are padded past the size that is read in a thread."""
    with (tmp_path / "body").open("w+b") as file:

        def build(options, media_type=MULTIPART):
            padded = json.dumps(options).encode().ljust(SUBPROCESS_BYTES)
            file.write(padded + CSV)
            parts = [
                Part("options", None, 0, len(padded)),
                Part("predictions", "oof.csv", len(padded), len(CSV)),
            ]
            return Body(media_type, parts, file)

        yield build


def test_a_large_body_is_read_as_a_small_one_is(large_body):
    dataset = read_isolated(read_dataset, Caps(), large_body({"name": "big"}))
    assert dataset.options["name"] == "big"
    assert (dataset.summary.rows, list(dataset.manifest.models)) == (3, ["a", "b"])
    predictions = dataset.contents[0].block("predictions").unwritten
    np.testing.assert_allclose(predictions, [[0.9, 0.2, 0.6], [0.7, 0.4, 0.8]])


def test_a_body_reads_the_same_after_a_subprocess_has_read_it(large_body):
    body = large_body({"name": "big"})
    options = body.read(body.parts[0])
    body.read(body.parts[0], 10)
    read_isolated(read_dataset, Caps(), body)
    assert [body.read(part) for part in body.parts] == [options, CSV]


def test_bad_input_keeps_its_message(large_body):
    with pytest.raises(InputError, match="'absent'"):
        read_isolated(read_dataset, Caps(), large_body({"label_column": "absent"}))


def test_a_problem_keeps_its_kind(large_body):
    with pytest.raises(ProblemError) as raised:
        read_isolated(read_dataset, Caps(), large_body({}, "image/png"))
    assert raised.value.kind == Kind.UNSUPPORTED_MEDIA_TYPE


def test_a_reader_that_is_killed_gives_a_clear_error(large_body):
    with pytest.raises(ProblemError, match="lack of memory"):
        read_isolated(die, Caps(), large_body({}))


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def reader_of(caps, body):
    return os.getpid(), read_dataset(caps, body).summary.rows


def test_a_small_body_that_unpacks_to_much_is_read_in_a_subprocess(tmp_path, monkeypatch):
    packed = gzip.compress(CSV + b"no,0.1,0.3\n" * 1000)
    with (tmp_path / "body").open("w+b") as file:
        file.write(packed)
        body = Body(MULTIPART, [Part("predictions", "oof.csv.gz", 0, len(packed))], file)
        assert read_isolated(reader_of, Caps(), body) == (os.getpid(), 1003)
        monkeypatch.setattr(isolation, "_SUBPROCESS_UNPACKED_BYTES", 1000)
        reader, rows = read_isolated(reader_of, Caps(), body)
    assert reader != os.getpid()
    assert rows == 1003


def far_cell():
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["CV1000000"] = 1
    book.save(stream)
    return stream.getvalue()


def many_zeros():
    table, stream = pa.table({"a": np.zeros(2**22)}), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(stream, table.schema, options=options) as writer:
        for _ in range(64):
            writer.write(table)
    return stream.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's memory.")
@pytest.mark.parametrize("build", [far_cell, many_zeros])
def test_a_small_file_is_stopped_before_it_unpacks_to_gigabytes(tmp_path, build):
    with (tmp_path / "body").open("w+b") as file:
        body = Body(MULTIPART, [Part("predictions", "oof", 0, file.write(build()))], file)
        with pytest.raises((TooLargeError, ProblemError), match=r"memory.*MAX_UNPACKED_BYTES"):
            read_isolated(read_dataset, Caps(unpacked_bytes=2**20), body)


def test_a_reader_that_exits_is_not_taken_for_a_lack_of_memory(large_body):
    with pytest.raises(ProblemError) as raised:
        read_isolated(exit_at_once, Caps(), large_body({}))
    assert raised.value.kind == Kind.UNAVAILABLE


def exit_at_once(*_):
    os._exit(1)


def allocate_with_numpy(*_):
    np.empty(2**60, np.uint8)


def allocate_with_arrow(*_):
    pa.allocate_buffer(2**60)


def allocate_while_unpacking(*_):
    with reporting_damage("oof.parquet"):
        bytearray(2**60)


def test_a_file_that_needs_too_much_memory_is_too_large(large_body):
    with pytest.raises(TooLargeError, match=r"oof\.parquet ran out of memory.*Send fewer rows"):
        read_isolated(allocate_while_unpacking, Caps(), large_body({}))


@pytest.mark.parametrize("read", [allocate_with_numpy, allocate_with_arrow])
@pytest.mark.parametrize("subprocess_bytes", [0, 2**40], ids=["subprocess", "thread"])
def test_a_reader_without_memory_refuses_the_body(read, subprocess_bytes, large_body, monkeypatch):
    monkeypatch.setattr(isolation, "SUBPROCESS_BYTES", subprocess_bytes)
    with pytest.raises(ProblemError, match=r"out of memory.*Send fewer rows") as raised:
        read_isolated(read, Caps(), large_body({}))
    assert raised.value.kind == Kind.TOO_LARGE
