"""The account of how an upload was read."""

from typing import Literal, TypeAlias

from pydantic import Field

from qprune.engine.picklable import Picklable

ColumnRole: TypeAlias = Literal[
    "model",
    "model_name",
    "label",
    "id",
    "weight",
    "group",
    "time",
    "target_time",
    "horizon",
    "ignored",
]


class Report(Picklable):
    """Every guess that was made, and anything that looks wrong."""

    layout: str = "wide"
    notes: list[str] = Field(default_factory=list, description="The guesses that were made.")
    warnings: list[str] = Field(default_factory=list)

    def note(self, sentence: str) -> None:
        """Record a guess once, however many files prompt it."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def warn(self, sentence: str) -> None:
        """Record a warning once, however many files prompt it."""
        if sentence not in self.warnings:
            self.warnings.append(sentence)

    def record_role(self, role: ColumnRole, *columns: str) -> None:
        """Say what columns were taken for; the last word holds. Only a preview keeps this."""
