"""Which parts of a body count as quick to read."""

import io
import zipfile

import numpy as np
import pytest

from qprune.api.uploads.isolation import parsing_bytes
from qprune.api.uploads.multipart import MULTIPART, Body, Part


def zipped_text(file, values):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("oof.csv", f"a.npy,y\n{values}")


@pytest.mark.parametrize(
    ("save", "is_quick"),
    [(np.save, True), (np.savez, True), (np.savetxt, False), (zipped_text, False)],
)
def test_arrays_count_for_less_than_text_whatever_their_name(save, is_quick):
    file = io.BytesIO()
    save(file, np.arange(100.0))
    data = file.getvalue()
    part = Part("predictions", "oof.npz", 0, len(data))
    assert (parsing_bytes(Body(MULTIPART, [part], file), part) < len(data)) == is_quick
