"""A quantile model's columns, such as `rf_0.1` and `rf_0.9`, as one."""

from collections import defaultdict

from qprune.formats.layouts.class_columns import stack
from qprune.formats.tables.forecasters import PLAIN_LEVELS, read_header
from qprune.formats.tables.table import Column


def gather_levels(columns: list[Column]) -> list[Column]:
    """The columns, with those whose headers end in levels stacked under their model's name."""
    models: dict[str, dict[Column, str]] = defaultdict(dict)
    others = []
    for column in columns:
        if column.width == 1 and (read := read_header(column.name, PLAIN_LEVELS)):
            models[read[0]][column] = str(read[1])
        else:
            others.append(column)
    return [*others, *(stack(name, own) for name, own in models.items())]
