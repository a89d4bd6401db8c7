"""Libraries read from the paths on the command line."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from qprune.cli.parsing import parse_options
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading
from qprune.formats.pipeline import read_values
from qprune.text import printable


def read_libraries(
    paths: Sequence[Path], labels: Sequence[Path] = (), options: str = "{}"
) -> dict[str, Reading]:
    """Each library under its file's name. A folder's files make one library."""
    parsed = parse_options(options)
    if len(labels) not in (0, 1, len(paths)):
        raise InputError(
            f"there are {len(labels)} --labels for {len(paths)} libraries. "
            "Give one for all, or one for each in the same order."
        )
    stems = Counter(path.stem for path in paths)
    readings = {}
    for index, path in enumerate(paths):
        name = printable(path.stem if path.stem and stems[path.stem] == 1 else str(path))
        if name in readings or path.resolve() in map(Path.resolve, paths[:index]):
            raise InputError(f"{name!r} is given twice, which would count it twice. Give it once.")
        own_labels = labels[index % len(labels)] if labels else None
        try:
            readings[name] = read_values(path, own_labels, parsed)
        except InputError as error:
            raise InputError(f"library {name!r}: {error}") from None
    return readings
