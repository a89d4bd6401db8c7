"""The files inside an archive, a compressed file or a folder, unpacked within the caps."""

import bz2
import gzip
import lzma
import os
import re
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, ZipFile, ZipInfo

import pyarrow as pa

from qprune.errors import InputError
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.text import blocks, encoding_of
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.table import File
from qprune.text import printable

ZIP = rb"PK(\x03\x04|\x05\x06)"
TAR = rb"(?s).{257}ustar(\x00| +\x00)"
_CODECS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(pa.BufferReader(raw.read()), "zstd"),
}
"""How each kind of compressed file begins, and how it is opened."""
_CHUNK, _IN_MEMORY_BYTES = 2**20, 2**25
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LEAST_ENTRY_BYTES = 46


@dataclass(frozen=True)
class Entry:
    """A file that is opened only when its turn comes, as there may be thousands."""

    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    packed: bool = True
    """Whether it came with an archive or a folder, rather than being picked by the sender."""


def upload_entry(file: File) -> Entry:
    """A browser gives the files of a folder their paths for names."""
    name = _path(file.name) or "predictions"
    return Entry(name, lambda: nullcontext(file.stream), "/" in file.name)


def as_paths(value: Any) -> list[Path]:
    """The paths that a value is or lists, if it does."""
    values = value if isinstance(value, list | tuple) else [value]
    return list(map(Path, values)) if all(isinstance(v, str | os.PathLike) for v in values) else []


def path_entries(paths: Sequence[Path], without: Path | None = None) -> list[Entry]:
    """Files, and all that folders hold but `without`, named from the folder that they share."""
    # Links stay as they are, as it is their names that the sender knows.
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    try:
        root = os.path.commonpath([path.parent for path in paths])
        return [
            Entry(_path(str(file.relative_to(root))), partial(_open_path, file), file != path)
            for path in paths
            for file in _walk(path)
            if file == path or not (without and file.samefile(without))
        ]
    except (OSError, ValueError) as error:
        raise _unopened(getattr(error, "filename", None) or paths[0], error) from None


def _walk(path: Path) -> Iterator[Path]:
    """A file itself, or the files in a folder. A path to nothing raises."""
    if not stat.S_ISDIR(path.stat().st_mode):
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (file for name in sorted(names) if (file := Path(parent, name)).is_file())


def _open_path(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise _unopened(path, error) from None


def _unopened(path: str | Path, error: Exception) -> InputError:
    return InputError(f"{str(path)!r} cannot be opened ({error}). Give a file's or folder's path.")


def decompressed(file: InputFile, head: bytes) -> Entry | None:
    """If the file is compressed, its content, under its name without the ending."""
    for start, codec in _CODECS.items():
        if re.match(start, head):
            name = re.sub(r"(?i)(?<=[^/])\.(gz|gzip|bz2|xz|zst|zstd)$", "", file.name)
            return Entry(name, partial(_unpacked, file, partial(codec, file.stream)))
    return None


def open_zip(file: InputFile) -> ZipFile:
    """A zip whose directory fits the caps."""
    # The stated count may lie, and zipfile builds every entry before it can be asked.
    if file.stream.seek(0, os.SEEK_END) // _LEAST_ENTRY_BYTES > file.caps.files:
        file.stream.seek(0)
        file.check("files", sum(block.count(b"PK\x01\x02") for block in blocks(file.stream)))
    with reporting_damage(file.name):
        archive = ZipFile(file.stream)
    file.spend("files", len(archive.infolist()))
    return archive


def zip_entries(file: InputFile, archive: ZipFile) -> list[Entry]:
    """The files of a zip."""
    entries = []
    for info in archive.infolist():
        member = file.inside(zip_name(info))
        # zipfile bounds what LZMA takes in at a time, but not what it gives out.
        chunk = 4096 if info.compress_type == ZIP_LZMA else _CHUNK
        opener = partial(open_zip_member, member, archive, info)
        entries.append(Entry(member.name, partial(_unpacked, member, opener, chunk)))
    return [entry for entry in entries if not entry.name.endswith("/")]


def open_zip_member(member: InputFile, archive: ZipFile, info: ZipInfo) -> Any:
    """A stream that unpacks as it is read, and tests the checksum at its end."""
    is_usual = info.compress_type in (ZIP_STORED, ZIP_DEFLATED, ZIP_LZMA)
    if info.flag_bits & _ENCRYPTED or not is_usual:
        raise InputError(
            f"{member.name} is encrypted, or compressed by a method that qprune does not read. "
            "Zip it again with Deflate and without a password."
        )
    member.check("unpacked_bytes", info.file_size)
    return archive.open(info)


def zip_name(info: ZipInfo) -> str:
    """A member's path. macOS writes it as UTF-8 without saying so."""
    if info.flag_bits & _UTF8_NAME or info.filename.isascii():
        return _path(info.filename)
    name = info.filename.encode("cp437")
    return _path(name.decode(encoding_of(name, ("utf-8", "cp437")), "replace"))


def tar_entries(file: InputFile) -> list[Entry]:
    """The files of a tar. A link is followed inside the archive, never on the disk."""
    entries = []
    with reporting_damage(file.name):
        archive = tarfile.TarFile(fileobj=file.stream)
        for info in archive:
            file.spend("files", 1)
            if info.size < 0 or archive.offset <= info.offset:
                raise ValueError("a file has a negative size")
            if info.isfile() or info.islnk() or info.issym():
                member = file.inside(_path(info.name))
                opener = partial(_open_tar_member, member, archive, info)
                entries.append(Entry(member.name, partial(_unpacked, member, opener)))
        # tarfile takes a cut or a broken header for the end.
        file.stream.seek(archive.offset)
        if file.stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end is missing")
    return entries


def _open_tar_member(member: InputFile, archive: tarfile.TarFile, info: tarfile.TarInfo) -> Any:
    member.check("unpacked_bytes", info.size)
    with suppress(KeyError, RecursionError):
        if stream := archive.extractfile(info):
            return stream
    raise InputError(f"{member.name} is a link to no file in the archive. Pack it with `tar -h`.")


@contextmanager
def _unpacked(file: InputFile, opener: Callable[[], Any], chunk: int = _CHUNK) -> Iterator[Any]:
    """A stream read to its end, where its checksum is, and counted as it comes."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        with reporting_damage(file.name), opener() as stream:
            while data := stream.read(chunk):
                file.spend("unpacked_bytes", len(data))
                spool.write(data)
        spool.seek(0)
        yield spool


def _path(name: str) -> str:
    return re.sub(r"^(\.{0,2}/)+", "", printable(name).replace("\\", "/"))
