"""Parts: columns that have their roles, on their way to being one library."""

from dataclasses import dataclass, field

from qprune.formats.tables.table import Column, Role


@dataclass(eq=False)
class Part:
    """What one table says about its rows."""

    source: str
    models: list[Column] = field(default_factory=list)
    """A column for each model, under the model's name."""
    roles: dict[Role, Column] = field(default_factory=dict)

    @property
    def columns(self) -> list[Column]:
        return [*self.models, *self.roles.values()]

    @property
    def rows(self) -> int:
        return len(self.columns[0])
