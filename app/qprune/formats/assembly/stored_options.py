"""The options that a dataset stores, so that later rows are read as its upload was."""

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qprune.formats.layouts.class_columns import stack
from qprune.formats.layouts.columns import replaced
from qprune.formats.options import Options
from qprune.formats.tables.table import Column, LibraryPart, Table
from qprune.formats.tables.vocabulary import is_label_header

_OWN_NAME = "{model}"
_ORDERS = (
    ("(.*?){model}(.*){class}(.*)", r"\1{model}\2{class}\3"),
    ("(.*?){class}(.*){model}(.*)", r"\1{class}\2{model}\3"),
)


def options_to_store(
    given: Options, part: LibraryPart, models: Sequence[str], earlier: Iterable[str] = ()
) -> Options:
    """With the part's columns filled in. The `earlier` of the models keep their patterns."""
    patterns = {m.name: _pattern_of(m) for m in part.models}
    patterns |= {m: _stored(given, m) for m in earlier}
    filled = usual_and_exceptions("column_pattern", {m: patterns[m] for m in models})
    if filled["column_pattern"] == _OWN_NAME:
        filled["column_pattern"] = None
    kept = set(models)
    for option in ("costs", "metadata", "values_by_model", "class_by_model"):
        filled[option] = {m: own for m, own in getattr(given, option).items() if m in kept}
    filled["requires"] = {m: inputs for m, inputs in given.requires.items() if {m, *inputs} <= kept}
    if "id" in part.roles and part.roles["id"].name:
        filled["id_column"] = given.id_column or part.roles["id"].name
    label = part.roles.get("label")
    # Among the models and under no usual header, it was told by its values.
    is_inline = label is not None and all(model.source == label.source for model in part.models)
    if label is not None and is_inline and label.name and not is_label_header(label.name):
        filled["label_column"] = given.label_column or label.name
    if len(part.scores_of) == 1:
        (filled["score_of"],) = part.scores_of
    return given.changed(**filled)


def usual_and_exceptions(option: str, by_model: Mapping[str, str]) -> dict[str, Any]:
    """An option and its `_by_model`, which then does not grow with the library."""
    usual = statistics.mode(by_model.values()) if by_model else None
    return {option: usual, f"{option}_by_model": {m: v for m, v in by_model.items() if v != usual}}


def with_planned_columns(
    tables: list[Table], models: Iterable[str], classes: Sequence[str], options: Options
) -> list[Table]:
    """Give each model that has the upload's headers one column, so that nothing is guessed."""
    patterns = {model: own for model in models if (own := _stored(options, model)) != _OWN_NAME}
    planned: dict[Column, Column] = {}
    for table in (table for table in tables if not table.keyed):
        by_header = {column.name: column for column in table.columns if column.width == 1}
        for model in (model for model in patterns if model not in by_header):
            headers = {_fill(patterns[model], model, name): name for name in classes}
            found = {by_header[h]: name for h, name in headers.items() if h in by_header}
            if len(found) == len(classes) > 0:
                planned |= dict.fromkeys(found, stack(model, found))
            elif len(found) == 1 and len(classes) == 2:
                planned |= {c: replace(c, name=model, classes=(name,)) for c, name in found.items()}
    return [replace(table, columns=replaced(table.columns, planned)) for table in tables]


def _stored(options: Options, model: str) -> str:
    return options.column_pattern_by_model.get(model, options.column_pattern) or _OWN_NAME


def _pattern_of(model: Column) -> str:
    """Of a model whose headers each hold its name and a class. Any other is found by its name."""
    if model.classes and model.headers:
        for order, template in _ORDERS:
            word = rf"(?<![^\W_]){re.escape(model.name)}(?![^\W_])"  # `b` is not in `prob_0`.
            expression = _fill(order, word, re.escape(model.classes[0]))
            if match := re.fullmatch(expression, model.headers[0]):
                pattern = match.expand(template)
                if model.headers == tuple(_fill(pattern, model.name, c) for c in model.classes):
                    return pattern
    return _OWN_NAME


def _fill(pattern: str, model: str, name: str) -> str:
    return name.join(part.replace("{model}", model) for part in pattern.split("{class}"))
