"""Bytes to tables: a file's kind is told by its content, and one reader takes each kind."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from qprune.errors import InputError, listing
from qprune.formats.options import Options
from qprune.formats.readers import archives, skipping
from qprune.formats.readers.archives import Entry
from qprune.formats.readers.arrow_file import read_arrow, read_parquet
from qprune.formats.readers.csv_file import read_csv
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.json_file import JSON_START, read_json
from qprune.formats.readers.npz_file import is_npz, read_npy, read_npz
from qprune.formats.readers.printed import LIBSVM_START, WEKA_HEADER, read_libsvm, read_weka
from qprune.formats.readers.shards import SHARD, join_shards
from qprune.formats.readers.skipping import SEND, NotATableError
from qprune.formats.readers.text import encoding_of, to_utf8
from qprune.formats.readers.xlsx_file import read_xlsx
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import File, Table

_HEAD = 4096
_TEXT_HEAD = 2**20
"""What tells a text's encoding and kind. Weka may print a long model above its predictions."""

_READERS = {
    rb"\x93NUMPY": read_npy,
    rb"PAR1[\x15\x00]": read_parquet,
    rb"ARROW1\x00|\xff{4}": read_arrow,
}
"""How each kind of file begins. Any other file is taken for text."""

_TEXT_READERS = (
    (JSON_START.match, read_json),
    (LIBSVM_START.match, read_libsvm),
    (WEKA_HEADER.search, read_weka),
)
"""Any other text is taken for a delimited table."""


class FileReader:
    """Reads the files of one request, which share the caps."""

    def __init__(self, options: Options, report: Report, caps: Caps) -> None:
        self.options, self.report = options, report
        self.caps = caps.ignoring(options.ignore_columns)
        self._used = Counter[str]()
        self._why_skipped: dict[str, str] = {}

    def read_uploads(self, files: Sequence[File]) -> list[Table]:
        """As `read`, for files that count towards the caps on an upload."""
        self._used.update(files=len(files), bytes=sum(f.stream.seek(0, os.SEEK_END) for f in files))
        for cap in ("files", "bytes"):
            self.caps.check(cap, self._used[cap], "The upload")
        return self.read(list(map(archives.upload_entry, files)))

    def read(self, entries: list[Entry]) -> list[Table]:
        """The tables in files, and in the files that those hold."""
        if not entries:
            raise InputError("There is no file of predictions. Send one as `predictions`.")
        skipped = self._why_skipped = {}
        if not (tables := self._read_all(entries, depth=0)):
            why = next(iter(skipped.values()), SEND)
            raise InputError(f"There is no table in {listing(e.name for e in entries)}. {why}")
        if skipped:
            self.report.note(
                f"Files that are not tables of predictions were skipped: {listing(skipped)}."
            )
        return join_shards(tables, self.report, self.caps)

    def _read_all(self, entries: list[Entry], depth: int) -> list[Table]:
        if len(entries) > 1 or depth:
            entries = [entry for entry in entries if not skipping.SYSTEM_FILE.search(entry.name)]
        beside_runs = skipping.beside_run_files([entry.name for entry in entries])
        self._why_skipped |= dict.fromkeys(sorted(beside_runs), SEND)
        tables = []
        for entry in (entry for entry in entries if entry.name not in beside_runs):
            try:
                tables += self._read(entry, depth)
            except NotATableError as error:
                if not entry.packed:
                    raise
                self._why_skipped[entry.name] = str(error)
        return tables

    def _read(self, entry: Entry, depth: int) -> list[Table]:
        self.caps.check("nesting", depth, entry.name)
        if entry.packed and skipping.DOCUMENT.search(entry.name):
            raise NotATableError(f"{entry.name} is not a table. {SEND}")
        with entry.open() as stream:
            stream.seek(0)
            head = stream.read(_HEAD)
            stream.seek(0)
            file = InputFile(entry.name, stream, self.options, self.report, self.caps, self._used)
            # A tar begins with a file's name, which may look like any other beginning.
            if re.match(archives.TAR, head):
                return self._read_all(archives.tar_entries(file), depth + 1)
            if re.match(archives.ZIP, head):
                return self._read_zip(file, depth)
            if inner := archives.decompressed(file, head):
                return self._read(replace(inner, packed=entry.packed), depth + 1)
            for start, reader in _READERS.items():
                if re.match(start, head):
                    return reader(file)
            if not head and SHARD.search(entry.name):
                return []  # Spark writes one for each empty partition.
            skipping.refuse_other_kinds(entry.name, head)
            return _read_text(file, packed=entry.packed)

    def _read_zip(self, file: InputFile, depth: int) -> list[Table]:
        with archives.open_zip(file) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return read_xlsx(file, archive)
            if is_npz(archive):
                return read_npz(file, archive)
            skipping.refuse_other_zips(file.name, archive.namelist())
            return self._read_all(archives.zip_entries(file, archive), depth + 1)


def _read_text(file: InputFile, *, packed: bool) -> list[Table]:
    start = file.stream.read(_TEXT_HEAD)
    if not start.isascii():  # Cut in two, the first accent would not look like UTF-8.
        start += file.stream.read(4)
    encoding = file.options.encoding or encoding_of(start)
    with suppress(UnicodeError):  # `to_utf8` says what is wrong.
        start = start.decode(encoding, "replace").lstrip("\ufeff").encode()
    read = next((own for finds, own in _TEXT_READERS if finds(start)), read_csv)
    unclaimed = read is read_csv and packed and not skipping.TABLE.search(file.name)
    if unclaimed and (skipping.BINARY.search(start[:_HEAD]) or skipping.is_prose(start[:_HEAD])):
        raise NotATableError(f"{file.name} is not a table. {SEND}")
    if encoding == "cp1252" and not file.options.encoding:
        file.report.note(
            f"{file.name} was read as Windows-1252. Set `encoding` if names look wrong."
        )
    tables = read(to_utf8(file, encoding))
    may_be_settings = packed and file.name.endswith(".json") and not SHARD.search(file.name)
    if may_be_settings and all(len(c) == c.width == 1 for t in tables for c in t.columns):
        raise NotATableError(f"{file.name} holds settings, not rows. {SEND}")
    return tables
