"""Printing, such that users' text is never read as markup or as a terminal's codes."""

import json
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Column

from qprune.engine.findings import Finding
from qprune.selection.display import finding_line, rich_table
from qprune.text import visible


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, style: str | None = None, stderr: bool = False) -> None:
    """Print one line, and leave its wrapping to the terminal."""
    console(stderr).print(visible(text), style=style, soft_wrap=True)


def print_table(columns: list[Column], rows: list[list[str]]) -> None:
    console().print(rich_table(columns, rows))


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_notes(notes: Iterable[str], stderr: bool = False) -> None:
    for note in notes:
        say(f"Note: {note}", stderr=stderr)


def print_findings(findings: Iterable[Finding], stderr: bool = False, prefix: str = "") -> None:
    for finding in findings:
        console(stderr).print(finding_line(finding, prefix), soft_wrap=True)
