"""The usual headers and file names, and what each says about its content."""

import re

from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Role

_LABELS = {
    "label", "labels", "target", "targets", "y", "y_true", "ytrue", "y_val", "y_valid", "y_test",
    "true", "truth", "true_label", "true_class", "ground_truth", "actual", "actuals", "obs",
    "observed", "class", "outcome", "response",
}  # fmt: skip
_MAYBE_LABELS = re.compile(
    r"(y_)?(true|actual|observed|ground_truth)(_.+)?|.+_(actual|observed|truth)"
)
ID_HEADERS = {"id", "ids", "row_id", "row_ids", "rowid", "sample_id", "uid", "uuid"}
INDEX_HEADER = re.compile(r"|unnamed:_0|index|idx|row|#")
REPEATS = re.compile(r"(cv_)?(rep|repeat|repetition|resample|seed)(_id)?")
TRAINING = r"(?:train(?:ing)?|trn?|fit|in_?sample)(?:_?(?:set|data))?"
HELD_OUT = (
    r"(?:test(?:ing)?|te|tst|val(?:id(?:ation)?)?|dev|eval|h[oe]ld_?out|oof|out_of_sample)"
    r"(?:_?(?:set|data))?"
)
BOOKKEEPING_HEADER = re.compile(
    r"(cv_|k)?fold(_id)?|(data_?)?split|(sub)?set|partition|unnamed:_\d+(\.\d+)?|"
    rf"is_?({TRAINING}|{HELD_OUT})|(note|comment|remark|description)s?|" + REPEATS.pattern
)
FOLD_HEADER = re.compile(r"(.+[_.])?(k|cv)?folds?([_.]?(no|nr|num|number|id|idx|index))?")
"""Of a fold number or name, unless the column holds fractions: `rf_kfold` may be a model."""
OPTIONAL_HEADERS: dict[Role, set[str]] = {
    "weight": {"weight", "weights", "sample_weight", "sample_weights"},
    "group": {"group", "groups", "group_id"},
    "time": {"time", "date", "timestamp", "datetime", "ds", "cutoff"},
}
_NAMES_NO_MODEL = re.compile(
    r"(oof_?)?(y_?)?(|p|pred(ict(ed|ions?)?|s)?|hat|score)_?"
    r"(prob(a|s|as|ability|abilities)?|(?<=.)(score|confidence|label|class))?(_class)?|conf(idence)?"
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


def may_be_label_header(name: str) -> bool:
    """Whether a column such as `Actual Price` holds the labels, if no other does."""
    return bool(_MAYBE_LABELS.fullmatch(header_key(name)))


def says_prediction(name: str) -> bool:
    """Whether a header such as `pred_rf` says that it holds predictions."""
    return bool(
        re.search(r"pred|(^|[_.])(prob(a|s|ability)?|y?hat|oof|forecast)($|[_.])", header_key(name))
    )


def names_probability(start: str) -> bool:
    """Whether a number after this start of a header, as in `prob_0`, is a class."""
    return bool(re.search(r"(^|[\W_])(prob(a|ability)?|class)$|^p$", header_key(start)))


def is_labels_file(stem: str) -> bool:
    """Whether a file of this name, such as `oof_labels`, holds the labels."""
    return (
        re.sub(r"^(oof|val|valid|validation|train)_|_(oof|train)$", "", header_key(stem)) in _LABELS
    )


def names_no_model(header: str) -> bool:
    """Whether a header such as `prediction` leaves the naming to the file."""
    return bool(_NAMES_NO_MODEL.fullmatch(header_key(header)))
