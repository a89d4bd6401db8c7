"""What an addition needs to know of the dataset that it grows."""

from dataclasses import dataclass
from typing import TypeAlias

from qprune.engine.library import Library
from qprune.formats.options import Options, Scale
from qprune.formats.row_keys import unpack_keys
from qprune.formats.tables.table import Column, Role, text_cells

PARENT = "the parent dataset"
GROWN = "The grown dataset"
FACTS: dict[Role, str] = {"weight": "weights", "group": "groups", "time": "times"}

Grown: TypeAlias = tuple[Library, dict[Role, Column], dict[str, Scale], Options]
"""A library, its columns that are no models, the added values' scales, and the options."""


@dataclass(frozen=True)
class ParentDataset:
    """A stored library, with its packed keys, its options, and the models that are not retired."""

    library: Library
    keys: bytes
    options: Options
    kept: list[str]

    def labels(self) -> Column:
        labels, classes = self.library.labels, self.library.classes
        return Column(PARENT, "", text_cells(list(classes)).take(labels) if classes else labels)

    def roles(self) -> dict[Role, Column]:
        roles = unpack_keys(self.keys, PARENT)
        roles["label"] = self.labels()
        if self.library.weights is not None:
            roles["weight"] = Column(PARENT, "", self.library.weights)
        return roles

    def scale(self, model: str) -> Scale:
        return self.options.values_by_model.get(model, self.options.values) or "probabilities"
