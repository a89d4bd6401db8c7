"""The account of how an upload was read."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from pydantic import Field

from qprune.engine.findings import Finding, WithFindings

Role: TypeAlias = Literal["id", "label", "weight", "group", "time", "target_time", "horizon"]
ColumnRole: TypeAlias = Literal["model", "model_name", Role, "ignored"]


class Report(WithFindings):
    """Every guess that was made, and anything that looks wrong."""

    layout: str = "wide"
    notes: list[str] = Field(default_factory=list, description="The guesses that were made.")

    def note(self, sentence: str) -> None:
        """Record a guess once, however many files prompt it."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def warn(
        self, code: str, message: str, models: Iterable[str] = (), *, blocking: bool = False
    ) -> None:
        """Record a finding once, however many files prompt it."""
        if message not in self.warnings:
            found = Finding(code=code, models=list(models), message=message, blocking=blocking)
            self.findings.append(found)

    def record_role(self, role: ColumnRole, *columns: str) -> None:
        """Say what columns were taken for; the last word holds. Only a preview keeps this."""
