"""Files of several JSON documents."""

import json

import pytest

from tests.formats.uploads import read


@pytest.mark.parametrize("between", ["", " ", "\n", "\r\n\r\n"])
@pytest.mark.parametrize("indent", [None, 2])
def test_documents_may_follow_one_another_and_hold_brackets_in_strings(between, indent):
    names = ['a"}{', "b] [\\"]
    records = [{"y": name, "rf": name, "knn": names[0]} for name in names * 2]
    library = read(between.join(json.dumps(r, indent=indent) for r in records)).library
    assert library.models == ("rf", "knn")
    assert set(library.classes) == set(names)
    assert len(library.labels) == len(records)
