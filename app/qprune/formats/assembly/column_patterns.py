"""The plan's record of each model's columns: a pattern such as `{model}_{class}`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from qprune.formats.layouts.class_columns import stack
from qprune.formats.options import Options
from qprune.formats.tables.table import Column, Table

_OWN_NAME = "{model}"
_ORDERS = (
    ("(.*?){model}(.*){class}(.*)", r"\1{model}\2{class}\3"),
    ("(.*?){class}(.*){model}(.*)", r"\1{class}\2{model}\3"),
)


def pattern_options(
    kept: Iterable[str], options: Options, sent: Iterable[Column]
) -> dict[str, Any]:
    """The usual pattern and its exceptions, so that the options do not grow with the library."""
    patterns = {model.name: _pattern_of(model) for model in sent}
    patterns |= {model: _stored(options, model) for model in kept}
    usual = Counter(patterns.values()).most_common(1)[0][0]
    return {
        "column_pattern": None if usual == _OWN_NAME else usual,
        "column_pattern_by_model": {m: own for m, own in patterns.items() if own != usual},
    }


def with_planned_columns(
    table: Table, models: Iterable[str], classes: Sequence[str], options: Options
) -> Table:
    """Give each model that has the upload's headers one column, so that nothing is guessed."""
    if table.keyed:
        return table
    by_header, planned = {c.name: c for c in table.columns if c.width == 1}, dict[Column, Column]()
    for model in models:
        if model in by_header or (pattern := _stored(options, model)) == _OWN_NAME:
            continue
        headers = {_fill(pattern, model, name): name for name in classes}
        found = {by_header[header]: name for header, name in headers.items() if header in by_header}
        if len(found) == len(classes) > 0:
            planned |= dict.fromkeys(found, stack(model, found))
        elif len(found) == 1 and len(classes) == 2:
            planned |= {c: replace(c, name=model, classes=(name,)) for c, name in found.items()}
    return replace(table, columns=list(dict.fromkeys(planned.get(c, c) for c in table.columns)))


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
