"""Findings: what looks wrong in a dataset or an answer."""

from typing import Any

from pydantic import Field, computed_field

from qprune.engine.picklable import Picklable


class Finding(Picklable):
    """Something to know before deploying."""

    code: str = Field(description="Stable: branch on this.")
    models: list[str] = Field(
        default_factory=list, description="The models concerned. Empty if it concerns them all."
    )
    message: str
    blocking: bool = Field(False, description="True if the answer must not be deployed unseen.")

    @property
    def heading(self) -> str:
        """The word that displays put before the message."""
        return "Blocking" if self.blocking else "Warning"


class WithFindings(Picklable):
    """The base of all that has findings."""

    findings: list[Finding] = Field(default_factory=list)

    @computed_field(description="The findings' messages.")  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        return [finding.message for finding in self.findings]

    @property
    def blocking(self) -> list[Finding]:
        """The findings that forbid deploying."""
        return [finding for finding in self.findings if finding.blocking]

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle may hold only the messages."""
        super().__setstate__(state)
        for message in state["__dict__"].get("warnings", ()):
            self.findings.append(Finding(code="unclassified", message=message))
