"""The usual headers and file names, and what each says about its content."""

import re

from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Role

_LABELS = {
    "label", "labels", "target", "targets", "y", "y_true", "ytrue", "y_val", "y_valid", "y_test",
    "true", "truth", "true_label", "true_class", "ground_truth", "actual", "actuals", "obs",
    "observed", "class", "outcome", "response",
}  # fmt: skip
ID_HEADERS = {"id", "ids", "row_id", "rowid", "sample_id", "uid", "uuid"}
INDEX_HEADER = re.compile(r"|unnamed:_0|index|idx|row|#")
REPEATS = re.compile(r"(cv_)?(rep|repeat|repetition|resample|seed)(_id)?")
BOOKKEEPING_HEADER = re.compile(
    r"(cv_|k)?fold(_id)?|split|unnamed:_\d+(\.\d+)?|(note|comment|remark|description)s?|"
    + REPEATS.pattern
)
OPTIONAL_HEADERS: dict[Role, set[str]] = {
    "weight": {"weight", "weights", "sample_weight", "sample_weights"},
    "group": {"group", "groups", "group_id"},
    "time": {"time", "date", "timestamp", "datetime"},
}
_NAMES_NO_MODEL = re.compile(
    r"(oof_?)?(y_?)?(|p|pred(ict(ed|ions?)?|s)?|hat|score)_?(prob(a|s|as|ability|abilities)?)?"
)
RUN_FILES = re.compile(r"predictions_(out_of_folds|validation|ensemble)(\.\w+)*")
"""mljar's predictions, which lie in a folder for each model among much else."""


def is_id_header(name: str) -> bool:
    """Whether a column of this name identifies rows, as a rule."""
    key = header_key(name)
    usual = key in ID_HEADERS or INDEX_HEADER.fullmatch(key) or key.endswith("_id")
    return bool(usual or re.search(r"[a-z]I[dD]$", name)) and not BOOKKEEPING_HEADER.fullmatch(
        key.removeprefix("unnamed:_0")
    )


def is_bookkeeping(name: str) -> bool:
    """Whether a column of this name is no model, as a rule."""
    key = header_key(name)
    return bool(BOOKKEEPING_HEADER.fullmatch(key)) or any(
        key in usual for usual in OPTIONAL_HEADERS.values()
    )


def is_label_header(name: str) -> bool:
    """Whether a column of this name holds the labels, as a rule."""
    return header_key(name) in _LABELS


def is_labels_file(stem: str) -> bool:
    """Whether a file of this name, such as `oof_labels`, holds the labels."""
    return (
        re.sub(r"^(oof|val|valid|validation|train)_|_(oof|train)$", "", header_key(stem)) in _LABELS
    )


def names_no_model(header: str) -> bool:
    """Whether a header such as `prediction` leaves the naming to the file."""
    return bool(_NAMES_NO_MODEL.fullmatch(header_key(header)))
