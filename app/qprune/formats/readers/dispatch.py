"""Bytes to tables: a file's kind is told by its content, and one reader takes each kind."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from qprune.errors import InputError, listing
from qprune.formats.options import Options
from qprune.formats.readers import skipping
from qprune.formats.readers.archives import (
    CODECS,
    Entry,
    decompressed,
    open_zip,
    tar_entries,
    zip_entries,
)
from qprune.formats.readers.csv_file import read_csv
from qprune.formats.readers.json_file import JSON_START, read_json
from qprune.formats.readers.npz_file import read_npy, read_npz
from qprune.formats.readers.printed import LIBSVM_START, WEKA_HEADER, read_libsvm, read_weka
from qprune.formats.readers.shards import is_shard, join_shards
from qprune.formats.readers.text import encoding_of, to_utf8
from qprune.formats.readers.xlsx_file import read_xlsx
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.errors import NotATableError
from qprune.formats.tables.table import File, Table

Reader: TypeAlias = Callable[[File, Report, CapUsage], list[Table]]


def _read_parquet(file: File, report: Report, usage: CapUsage) -> list[Table]:
    from qprune.formats.readers.arrow_file import read_parquet  # slow to import

    return read_parquet(file, report, usage)


def _read_arrow(file: File, report: Report, usage: CapUsage) -> list[Table]:
    from qprune.formats.readers.arrow_file import read_arrow

    return read_arrow(file, report, usage)


_HEAD = 4096
_TEXT_HEAD = 2**20
"""What tells a text's encoding and kind. Weka may print a long model above its predictions."""
_SEND = "Send CSV, JSON, Parquet, Arrow, .npy, .npz or .xlsx."
_PICKLE = (
    "a pickle, which is never opened because it can run code. "
    "Save it with `DataFrame.to_csv`, `DataFrame.to_parquet` or `numpy.savez`."
)
_LFS_POINTER = rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/"
_ZIP = rb"PK(\x03\x04|\x05\x06)"
_TAR = rb"(?s).{257}ustar(\x00| +\x00)"

_READERS: dict[bytes, Reader] = {
    rb"\x93NUMPY": read_npy,
    rb"PAR1[\x15\x00]": _read_parquet,
    rb"ARROW1\x00|\xff{4}": _read_arrow,
}
"""How each kind of file begins. Any other file is taken for text."""

_TEXT_READERS = (
    (JSON_START.match, read_json),
    (LIBSVM_START.match, read_libsvm),
    (WEKA_HEADER.search, read_weka),
)
"""Any other text is taken for a delimited table."""

_NO_TABLES = {
    rb"\x80[\x02-\x05]|\([dl]p0\n": _PICKLE,
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as .xlsx, with no password.",
    rb"FEA1\x00": "a Feather file of version 1. Save it as version 2, or as Parquet.",
    rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]": "an R object. Save it with `write.csv`.",
    rb"\x89HDF": f"an HDF5 file. {_SEND}",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive. Pack it as zip or tar.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": f"a picture, not a table. {_SEND}",
    rb"%PDF|\s*<(\?xml|!doctype|!DOCTYPE|html|svg)": f"a document, not a table. {_SEND}",
}


def read_tables(
    entries: list[Entry], options: Options, report: Report, usage: CapUsage
) -> list[Table]:
    """The tables in files, and in the files that those hold."""
    if not entries:
        raise InputError("There is no file of predictions. Send one as `predictions`.")
    usage.caps = usage.caps.ignoring(options.ignore_columns)
    walk = _Walk(options, report, usage)
    tables = walk.read_all(entries, depth=0)
    if not tables:
        why = next(iter(walk.skipped.values()), _SEND)
        raise InputError(f"There is no table in {listing(e.name for e in entries)}. {why}")
    if walk.skipped:
        report.note(
            f"Files that are not tables of predictions were skipped: {listing(walk.skipped)}."
        )
    return join_shards(tables, report, usage)


@dataclass
class _Walk:
    options: Options
    report: Report
    usage: CapUsage
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each file was skipped."""

    def read_all(self, entries: list[Entry], depth: int) -> list[Table]:
        if len(entries) > 1 or depth:
            entries = [entry for entry in entries if not skipping.is_system_file(entry.name)]
        tables = []
        unread = skipping.beside_run_files([entry.name for entry in entries])
        for entry in entries:
            if entry.name in unread:
                self.skipped[entry.name] = _SEND
                continue
            try:
                tables += self._read(entry, depth)
            except NotATableError as error:
                if not entry.packed:
                    raise
                self.skipped[entry.name] = str(error)
        return tables

    def _read(self, entry: Entry, depth: int) -> list[Table]:
        self.usage.caps.check("nesting", depth, entry.name)
        if entry.packed and skipping.is_document(entry.name):
            raise NotATableError(f"{entry.name} is not a table. {_SEND}")
        with entry.open() as stream:
            stream.seek(0)
            head = stream.read(_HEAD)
            stream.seek(0)
            file = File(entry.name, stream)
            # A tar begins with a file's name, which may look like any other beginning.
            if re.match(_TAR, head):
                return self.read_all(tar_entries(file, self.usage), depth + 1)
            if re.match(_ZIP, head):
                return self._read_zip(file, depth)
            for start, codec in CODECS.items():
                if re.match(start, head):
                    inner = decompressed(file, codec, self.usage)
                    return self._read(replace(inner, packed=entry.packed), depth + 1)
            if not head and is_shard(entry.name):
                return []  # Spark writes one for each empty partition.
            if reader := _reader(entry, head):
                tables = reader(file, self.report, self.usage)
            else:
                tables = self._read_text(file, entry)
        if entry.packed and entry.name.endswith(".json") and not is_shard(entry.name):
            _refuse_settings(entry.name, tables)
        return tables

    def _read_text(self, file: File, entry: Entry) -> list[Table]:
        start = file.stream.read(_TEXT_HEAD)
        if not start.isascii():  # Cut in two, the first accent would not look like UTF-8.
            start += file.stream.read(4)
        encoding = self.options.encoding or encoding_of(start)
        with suppress(UnicodeError):  # `to_utf8` says what is wrong.
            start = start.decode(encoding, "replace").lstrip("\ufeff").encode()
        read = next((own for finds, own in _TEXT_READERS if finds(start)), read_csv)
        unclaimed = read is read_csv and entry.packed and not skipping.is_named_as_table(entry.name)
        if unclaimed and (_is_binary(start[:_HEAD]) or skipping.is_prose(start[:_HEAD])):
            raise NotATableError(f"{entry.name} is not a table. {_SEND}")
        if encoding == "cp1252" and not self.options.encoding:
            self.report.note(
                f"{file.name} was read as Windows-1252. Set `encoding` if names look wrong."
            )
        return read(to_utf8(file, encoding), self.options, self.report, self.usage)

    def _read_zip(self, file: File, depth: int) -> list[Table]:
        with open_zip(file, self.usage) as archive:
            names = archive.namelist()
            if "xl/workbook.xml" in names:
                return read_xlsx(file, archive, self.options, self.report, self.usage)
            if names and all(name.endswith(".npy") and "/" not in name for name in names):
                return read_npz(file, archive, self.report, self.usage)
            if any(name.endswith("/data.pkl") for name in names) and not file.name.endswith(".zip"):
                raise NotATableError(f"{file.name} is {_PICKLE}")  # As `torch.save` writes it.
            if {"[Content_Types].xml", "mimetype"} & set(names):
                raise NotATableError(f"{file.name} is an office file, but not .xlsx. {_SEND}")
            return self.read_all(zip_entries(file, archive, self.usage), depth + 1)


def _reader(entry: Entry, head: bytes) -> Reader | None:
    """The reader of a kind of file that its beginning tells, or None for text."""
    for start, reader in _READERS.items():
        if re.match(start, head):
            return reader
    claimed = skipping.is_named_as_table(entry.name)
    if re.match(_LFS_POINTER, head):
        # The pointer of a model or a picture is skipped, as the file itself would be.
        needed = claimed or re.search(r"(?i)\.(txt|out|dat|tab|preds?|bz2|xz|zst)$", entry.name)
        raise (InputError if needed else NotATableError)(
            f"{entry.name} is a Git LFS pointer, not the file that it stands for. "
            "Run `git lfs pull` in its repository, and send it again."
        )
    for start, kind in _NO_TABLES.items():
        if re.match(start, head):
            raise (InputError if claimed else NotATableError)(f"{entry.name} is {kind}")
    if re.search(r"(?i)\.(pkl|pickle|joblib)$", entry.name) and _is_binary(head):
        raise NotATableError(f"{entry.name} is {_PICKLE}")
    return None


def _is_binary(head: bytes) -> bool:
    return bool(re.search(rb"[\x01-\x08\x0e-\x19]|\x00{4}", head))


def _refuse_settings(name: str, tables: list[Table]) -> None:
    if all(len(column) == column.width == 1 for table in tables for column in table.columns):
        raise NotATableError(f"{name} holds settings, not rows. {_SEND}")
