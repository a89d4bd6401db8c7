"""The files inside an archive, a compressed file or a folder, unpacked within the caps."""

import bz2
import gzip
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

import pyarrow as pa

from qprune.errors import InputError
from qprune.formats.readers.text import blocks, encoding_of
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.table import File
from qprune.text import printable

_CHUNK = 2**20
_IN_MEMORY_BYTES = 2**25
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LEAST_ENTRY_BYTES = 46
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)

CODECS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(pa.BufferReader(raw.read()), "zstd"),
}
"""How each kind of compressed file begins, and how it is opened."""


@dataclass(frozen=True)
class Entry:
    """A file that is opened only when its turn comes, as there may be thousands."""

    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    packed: bool = True
    """Whether it came with an archive or a folder, rather than being picked by the sender."""


def upload_entries(files: Sequence[File], usage: CapUsage) -> list[Entry]:
    """Uploaded files. A browser gives those of a folder their paths for names."""
    usage.spend("files", len(files), "The upload")
    usage.spend("bytes", sum(file.stream.seek(0, os.SEEK_END) for file in files), "The upload")
    return [
        Entry(_path(file.name) or "predictions", partial(_left_open, file), "/" in file.name)
        for file in files
    ]


def _left_open(file: File) -> AbstractContextManager[BinaryIO]:
    return nullcontext(file.stream)


def as_paths(value: Any) -> list[Path]:
    """The paths that a value is or lists, if it does."""
    values = value if isinstance(value, list | tuple) else [value]
    return list(map(Path, values)) if all(isinstance(v, str | os.PathLike) for v in values) else []


def path_entries(
    paths: Sequence[Path], usage: CapUsage, without: Path | None = None
) -> list[Entry]:
    """Files, and all that folders hold but `without`, named from the folder that they share."""
    try:
        # Links stay as they are, as it is their names that the sender knows.
        paths = [Path(os.path.normpath(path.absolute())) for path in paths]
        root = os.path.commonpath([path.parent for path in paths])
        entries = []
        for path in paths:
            for file in _walk(path) if (packed := path.is_dir()) else [path]:
                if not (packed and without and file.samefile(without)):
                    usage.spend("files", 1, "The upload")
                    usage.spend("bytes", file.stat().st_size, "The upload")
                    name = _path(str(file.relative_to(root)))
                    entries.append(Entry(name, partial(_open_path, file), packed))
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise _unopened(getattr(error, "filename", None) or paths[0], error) from None
    return entries


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


def _open_path(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise _unopened(path, error) from None


def _unopened(path: str | Path, error: Exception) -> InputError:
    return InputError(
        f"{str(path)!r} cannot be opened ({error}). Give the path of a file or a folder."
    )


def decompressed(file: File, codec: Callable[[BinaryIO], Any], usage: CapUsage) -> Entry:
    """A compressed file's content, under its name without the ending."""
    name = re.sub(r"(?i)(?<=[^/])\.(gz|gzip|bz2|xz|zst|zstd)$", "", file.name)
    return Entry(name, partial(_unpacked, file.name, partial(codec, file.stream), usage))


def open_zip(file: File, usage: CapUsage) -> zipfile.ZipFile:
    """A zip whose directory, and the sizes that it states, fit the caps."""
    # The stated count may lie, and zipfile builds every entry before it can be asked.
    if file.stream.seek(0, os.SEEK_END) // _LEAST_ENTRY_BYTES > usage.caps.files:
        file.stream.seek(0)
        entries = sum(chunk.count(b"PK\x01\x02") for chunk in blocks(file.stream))
        usage.check("files", entries, file.name)
    with reporting_damage(file.name):
        archive = zipfile.ZipFile(file.stream)
    usage.spend("files", len(archive.infolist()), file.name)
    return archive


def zip_member(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str, usage: CapUsage
) -> AbstractContextManager[BinaryIO]:
    """One file of a zip, unpacked."""
    if info.flag_bits & _ENCRYPTED:
        raise InputError(f"{name} is encrypted. Send it without a password.")
    if info.compress_type not in _ZIP_METHODS:
        raise InputError(
            f"{name} is compressed by a method that qprune does not read. Zip it again with "
            "Deflate."
        )
    usage.check("unpacked_bytes", info.file_size, name)
    # zipfile bounds what LZMA takes in at a time, but not what it gives out.
    chunk = 4096 if info.compress_type == zipfile.ZIP_LZMA else _CHUNK
    return _unpacked(name, partial(archive.open, info), usage, chunk)


@contextmanager
def zip_member_once(
    file: File, archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str, usage: CapUsage
) -> Iterator[tuple[BinaryIO, int]]:
    """One file of a zip and its size, for a reader that goes through it once, to its end.

    A file that is not compressed is read where it lies. Its checksum is tested at its end.
    """
    is_plain = info.compress_type == zipfile.ZIP_STORED and not info.flag_bits & _ENCRYPTED
    if is_plain and info.file_size == info.compress_size <= file.stream.seek(0, os.SEEK_END):
        usage.spend("unpacked_bytes", info.file_size, name)
        with reporting_damage(name), archive.open(info) as stream:
            yield cast(BinaryIO, stream), info.file_size
    else:
        with zip_member(archive, info, name, usage) as unpacked:
            yield unpacked, unpacked.seek(0, os.SEEK_END)


def zip_entries(file: File, archive: zipfile.ZipFile, usage: CapUsage) -> list[Entry]:
    """The files of a zip."""
    named = [(f"{file.name}/{_zip_name(info)}", info) for info in archive.infolist()]
    return [
        Entry(name, partial(zip_member, archive, info, name, usage))
        for name, info in named
        if not name.endswith("/")
    ]


def _zip_name(info: zipfile.ZipInfo) -> str:
    if info.flag_bits & _UTF8_NAME or info.filename.isascii():
        return _path(info.filename)
    name = info.filename.encode("cp437")  # macOS writes UTF-8 without saying so.
    return _path(name.decode(encoding_of(name, ("utf-8", "cp437")), "replace"))


def tar_entries(file: File, usage: CapUsage) -> list[Entry]:
    """The files of a tar. A link is followed inside the archive, never on the disk."""
    entries = []
    with reporting_damage(file.name):
        archive = tarfile.TarFile(fileobj=file.stream)
        for info in archive:
            usage.spend("files", 1, file.name)
            if info.size < 0 or archive.offset <= info.offset:
                raise ValueError("a file has a negative size")
            if info.isfile() or info.islnk() or info.issym():
                name = f"{file.name}/{_path(info.name)}"
                entries.append(Entry(name, partial(_tar_member, archive, info, name, usage)))
        # tarfile takes a cut or a broken header for the end.
        file.stream.seek(archive.offset)
        if file.stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end is missing")
    return entries


def _tar_member(
    archive: tarfile.TarFile, info: tarfile.TarInfo, name: str, usage: CapUsage
) -> AbstractContextManager[BinaryIO]:
    try:
        stream = archive.extractfile(info)
    except (KeyError, RecursionError):
        stream = None
    if stream is None:
        raise InputError(f"{name} is a link to no file in the archive. Pack it with `tar -h`.")
    usage.check("unpacked_bytes", info.size, name)
    return _unpacked(name, lambda: stream, usage)


@contextmanager
def _unpacked(
    name: str, opener: Callable[[], Any], usage: CapUsage, chunk: int = _CHUNK
) -> Iterator[BinaryIO]:
    """A stream read to its end, where its checksum is, and counted as it comes."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        with reporting_damage(name), opener() as stream:
            while data := stream.read(chunk):
                usage.spend("unpacked_bytes", len(data), name)
                spool.write(data)
        spool.seek(0)
        yield cast(BinaryIO, spool)


def _path(name: str) -> str:
    return re.sub(r"^(\.{0,2}/)+", "", printable(name).replace("\\", "/"))
