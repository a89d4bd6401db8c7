"""Files that lie among predictions without being any, told by name or by their beginning."""

import re
from pathlib import PurePosixPath

from qprune.errors import InputError
from qprune.formats.tables.vocabulary import RUN_FILES, is_labels_file

SEND = "Send CSV, JSON, Parquet, Arrow, .npy, .npz or .xlsx."
SYSTEM_FILE = re.compile(
    r"(^|/)(\.(?!\.?/)|__MACOSX/|__pycache__/|_temporary/|_delta_log/|~\$)"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|Thumbs\.db|desktop\.ini)$"
    r"|\.crc$"
)
DOCUMENT = re.compile(
    r"(?i)(^|/)(readme|licen[cs]e|changelog|requirements)(\.txt)?$"
    r"|\.(md|rst|log|py|ipynb|r|rmd|sh|ya?ml|toml|ini|cfg|html?|svg|xml|tex)$"
)
TABLE = re.compile(
    r"(?i)\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrow|feather|np[yz]|xlsx|zip|tar|t?gz)$"
)
"""Under such a name, a file that cannot be read is a fault, and never something to skip."""
BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]|\x00{4}")
_NUMERIC_FIELD = re.compile(
    rb'(^|[,;\t|])\s*"?[-+.\d][-+.,\deE% ]*"?\s*($|[,;\t|])|^\S+ +[-.\d ]+$'
)
_PICKLE = (
    "a pickle, which is never opened because it can run code. "
    "Save it with `DataFrame.to_csv`, `DataFrame.to_parquet` or `numpy.savez`."
)
_OTHER_KINDS = {
    rb"\x80[\x02-\x05]|\([dl]p0\n": _PICKLE,
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as .xlsx, with no password.",
    rb"FEA1\x00": "a Feather file of version 1. Save it as version 2, or as Parquet.",
    rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]": "an R object. Save it with `write.csv`.",
    rb"\x89HDF": f"an HDF5 file. {SEND}",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive. Pack it as zip or tar.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": f"a picture, not a table. {SEND}",
    rb"%PDF|\s*<(\?xml|!doctype|!DOCTYPE|html|svg)": f"a document, not a table. {SEND}",
}


class NotATableError(InputError):
    """A file of another kind, which is skipped in an archive and refused elsewhere."""


def refuse_other_kinds(name: str, head: bytes) -> None:
    """Refuse a file whose beginning shows a kind that has no reader."""
    if re.match(rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/", head):
        # The pointer of a model or a picture is skipped, as the file itself would be.
        needed = TABLE.search(name) or re.search(
            r"(?i)\.(txt|out|dat|tab|preds?|bz2|xz|zst)$", name
        )
        raise (InputError if needed else NotATableError)(
            f"{name} is a Git LFS pointer, not the file that it stands for. "
            "Run `git lfs pull` in its repository, and send it again."
        )
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, head):
            raise (InputError if TABLE.search(name) else NotATableError)(f"{name} is {kind}")
    if re.search(r"(?i)\.(pkl|pickle|joblib)$", name) and BINARY.search(head):
        raise NotATableError(f"{name} is {_PICKLE}")


def refuse_other_zips(name: str, members: list[str]) -> None:
    """Refuse what `torch.save` and office programs write, which are zips too."""
    if any(member.endswith("/data.pkl") for member in members) and not name.endswith(".zip"):
        raise NotATableError(f"{name} is {_PICKLE}")
    if {"[Content_Types].xml", "mimetype"} & set(members):
        raise NotATableError(f"{name} is an office file, but not .xlsx. {SEND}")


def beside_run_files(names: list[str]) -> set[str]:
    """What an AutoML run keeps among its predictions: learners, folds, the training data."""
    paths = {name: PurePosixPath(name) for name in names}
    own = {name for name, path in paths.items() if RUN_FILES.fullmatch(path.name)}
    # Files at the top of an upload may be anyone's, so only named folders are the run's.
    runs = {folder for name in own for folder in paths[name].parents[:-1][:2]}
    runs.add(PurePosixPath("folds"))
    inside = {name for name in names if own and not runs.isdisjoint(paths[name].parents)}
    return {name for name in inside - own if not is_labels_file(paths[name].name.partition(".")[0])}


def is_prose(head: bytes) -> bool:
    """Whether most lines are sentences or settings. Class names would repeat."""
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    spaced = {line for line in lines if re.search(rb"[ =:]", line)}
    return sum(not _NUMERIC_FIELD.search(line) for line in spaced) > len(lines) / 2
