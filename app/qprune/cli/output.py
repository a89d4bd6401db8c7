"""The file that --out names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from qprune.cli.errors import fail


def check_out(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse before the work, not after it, a path that cannot or must not be written."""
    with writing(out):
        if not out.exists():
            TemporaryFile(dir=out.parent).close()
        elif any(path and path.exists() and out.samefile(path) for path in inputs):
            fail(f"--out would overwrite the input {str(out)!r}. Choose another name.")
        else:
            out.open("a").close()


@contextmanager
def writing(out: Path) -> Iterator[None]:
    """Explain why the block could not write."""
    try:
        yield
    except OSError as error:
        fail(f"cannot write to {str(out)!r}: {error.strerror}. Choose another --out.")
