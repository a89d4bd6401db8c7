"""Small uploads for the tests of the readers."""

import io

import numpy as np

from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.table import File


def file(name, content):
    return File(name, io.BytesIO(content.encode() if isinstance(content, str) else content))


def npz(name="oof.npz", **arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return File(name, stream)


def read(content, labels=None, **options):
    """Read one file of predictions, given as its content or as a `File`."""
    predictions = content if isinstance(content, File) else file("oof.csv", content)
    return read_values([predictions], labels and file("y.csv", labels), Options(**options))
