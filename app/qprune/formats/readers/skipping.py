"""Files that lie among predictions without being any, told by name or by their first lines."""

import re
from pathlib import PurePosixPath

from qprune.formats.tables.vocabulary import RUN_FILES, is_labels_file

_SYSTEM_FILE = re.compile(
    r"(^|/)(\.(?!\.?/)|__MACOSX/|__pycache__/|_temporary/|_delta_log/|~\$)"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|Thumbs\.db|desktop\.ini)$"
    r"|\.crc$"
)
_DOCUMENT = re.compile(
    r"(^|/)(readme|licen[cs]e|changelog|requirements)(\.txt)?$"
    r"|\.(md|rst|log|py|ipynb|r|rmd|sh|ya?ml|toml|ini|cfg|html?|svg|xml|tex)$",
    re.IGNORECASE,
)
_TABLE = re.compile(
    r"\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrow|feather|np[yz]|xlsx|zip|tar|t?gz)$", re.IGNORECASE
)
_NUMERIC_FIELD = re.compile(
    rb'(^|[,;\t|])\s*"?[-+.\d][-+.,\deE% ]*"?\s*($|[,;\t|])|^\S+ +[-.\d ]+$'
)


def is_system_file(name: str) -> bool:
    """Whether a system or a framework left the file there."""
    return bool(_SYSTEM_FILE.search(name))


def beside_run_files(names: list[str]) -> set[str]:
    """What an AutoML run keeps among its predictions: learners, folds, the training data."""
    paths = {name: PurePosixPath(name) for name in names}
    own = {name for name, path in paths.items() if RUN_FILES.fullmatch(path.name)}
    # Files at the top of an upload may be anyone's, so only named folders are the run's.
    runs = {folder for name in own for folder in paths[name].parents[:-1][:2]}
    runs |= {PurePosixPath("folds")} if own else set()
    return {
        name
        for name, path in paths.items()
        if runs and name not in own and not runs.isdisjoint(path.parents)
        if not is_labels_file(path.name.partition(".")[0])
    }


def is_document(name: str) -> bool:
    """Whether the name is that of a README, a log, a script or the like."""
    return bool(_DOCUMENT.search(name))


def is_named_as_table(name: str) -> bool:
    """If so, a file that cannot be read is a fault, and never something to skip."""
    return bool(_TABLE.search(name))


def is_prose(head: bytes) -> bool:
    """Whether most lines are sentences or settings. Class names would repeat."""
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    wordy = {
        line for line in lines if re.search(rb"[ =:]", line) and not _NUMERIC_FIELD.search(line)
    }
    return len(wordy) > len(lines) / 2
