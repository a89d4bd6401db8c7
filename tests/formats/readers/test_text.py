"""Text files in each encoding."""

import io
import zipfile

import pytest
from pydantic import ValidationError

from qprune.errors import InputError
from qprune.formats.options import Options
from tests.formats.uploads import read

DOCUMENTED = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
CODE_PAGES = {
    "cp1251": ("Кошка", "Собака"),
    "cp932": ("ねこ", "陽性"),
    "gbk": ("阳性", "阴性"),
    "cp949": ("양성", "음성"),
    "cp1253": ("ναί", "όχι"),
    "cp1250": ("żółty", "biały"),
    "utf-16-le": ("γάτα", "🐕"),
}


@pytest.mark.parametrize("encoding", DOCUMENTED)
@pytest.mark.parametrize("name", ["café", "été", "œuf", "Größe", "€"])
@pytest.mark.parametrize("rows", [1, 100_000])
def test_documented_encodings_need_no_option_for_a_late_accent(encoding, name, rows):
    text = "rf,y\n" + "no,no\n" * rows + f"no,{name}\n"
    reading = read(text.encode(encoding))
    assert set(reading.library.classes) == {"no", name}
    guessed = encoding == "cp1252"
    assert any("`encoding`" in note for note in reading.report.notes) == guessed


@pytest.mark.parametrize("encoding", DOCUMENTED)
@pytest.mark.parametrize("rows", [2, 300])
def test_a_table_of_numbers_needs_no_option_in_a_documented_encoding(encoding, rows):
    text = "y,forêt,knn\n" + "0,0.25,0.125\n1,0.75,0.875\n" * rows
    assert read(text.encode(encoding)).library.models == ("forêt", "knn")


@pytest.mark.parametrize("offset", [-2, -1, 0, 100])
def test_utf8_is_not_misread_after_a_mib_of_plain_words(offset):
    start = "rf,y\n" + "the cat,and the dog\n" * 52_000
    text = start.ljust(2**20 + offset - 8, "\n") + "the cat,€\n"
    assert text.index("€") == 2**20 + offset
    reading = read(text, values="labels", classes=["the cat", "and the dog", "€"])
    assert reading.library.labels[-1] == 2
    assert not any("`encoding`" in note for note in reading.report.notes)


def test_windows_1252_that_begins_as_a_bitmap_is_asked_for():
    with pytest.raises(InputError, match="`encoding`"):
        read("BM25,forêt,y\n0.25,0.5,0\n0.75,0.5,1\n".encode("cp1252"))


def test_a_header_may_begin_as_a_bitmap_does():
    assert read("BM25,forêt,y\n0.25,0.5,0\n0.75,0.5,1\n").library.models == ("BM25", "forêt")


@pytest.mark.parametrize(("encoding", "rows"), [("cp1252", 100_000), ("utf-16-le", 300)])
def test_an_encoding_that_is_not_detected_is_asked_for(encoding, rows):
    data = ("y,rf\n" + "1,0.123456789\n" * rows + "é,0.5\n").encode(encoding)
    with pytest.raises(InputError, match="`encoding`"):
        read(data)
    assert "é" in read(data, encoding=encoding, positive_class="1").library.classes


@pytest.mark.parametrize("encoding", CODE_PAGES)
@pytest.mark.parametrize(
    "form", ["y;rf\n{0};{0}\n{1};{0}\n", '{{"y": ["{0}", "{1}"], "rf": ["{0}", "{0}"]}}']
)
def test_class_names_survive_the_code_page_that_the_option_names(encoding, form):
    reading = read(form.format(*CODE_PAGES[encoding]).encode(encoding), encoding=encoding)
    assert set(reading.library.classes) == set(CODE_PAGES[encoding])
    assert not any("`encoding`" in note for note in reading.report.notes)


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-16"])
def test_text_that_does_not_decode_names_the_option(encoding):
    with pytest.raises(InputError, match=r"oof.csv cannot be read as .*`encoding`"):
        read("y;rf\nねこ、;1\n陽性;0\n".encode("cp932"), encoding=encoding)


@pytest.mark.parametrize("name", ["klingon", "base64", ""])
def test_the_option_must_name_a_text_encoding(name):
    with pytest.raises(ValidationError, match="not a text encoding"):
        Options(encoding=name)


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_need_not_say_how_its_names_are_encoded(encoding):
    name, stream = "forêt".encode(encoding), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for stem in ("X" * len(name), "knn"):
            archive.writestr(f"{stem}.csv", "y,prediction\n0,0.25\n1,0.75\n")
    data = stream.getvalue().replace(b"X" * len(name), name)
    assert read(data).library.models == ("forêt", "knn")


def test_a_nul_character_is_told_by_its_line():
    with pytest.raises(InputError, match="line 102 holds a NUL"):
        read("y,rf\n" + "0,0.5\n" * 100 + "1\0,0.5\n" + "1,0.5\n" * 100)
