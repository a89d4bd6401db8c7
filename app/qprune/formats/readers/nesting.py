"""Values under two names, as in a struct or a nested object, as flat columns."""

from dataclasses import replace

import numpy as np

from qprune.formats.layouts.class_columns import names_no_model
from qprune.formats.readers.array_axes import sums_to_one
from qprune.formats.tables.names import word
from qprune.formats.tables.table import Column

_WRAPPERS = {"models", "data", "values", "outputs", "results", "rows", "records", "scores"}


def flatten(name: str, fields: list[Column]) -> list[Column]:
    """Probabilities by class as one column; any other fields as a column each."""
    if len(fields) > 1 and all(not f.is_text and f.width == 1 and len(f) for f in fields):
        # By name, so that the order of keys never matters.
        ordered = sorted(fields, key=lambda field: field.name)
        if len({len(field) for field in fields}) == 1:
            cells = np.column_stack([field.cells for field in ordered])
            if sums_to_one(cells, axis=1):
                classes = tuple(field.name for field in ordered)
                return [replace(fields[0], name=name, cells=cells, classes=classes)]
    if names_no_model(name) or word(name) in _WRAPPERS:
        return fields
    return [
        replace(field, name=name if names_no_model(field.name) else f"{name}_{field.name}")
        for field in fields
    ]
