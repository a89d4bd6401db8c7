"""Printing, such that users' text is never read as markup or as a terminal's codes."""

import json
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from qprune.formats import Report
from qprune.selection.display import visible


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, style: str | None = None, stderr: bool = False) -> None:
    """Print one line, and leave its wrapping to the terminal."""
    console(stderr).print(visible(text), style=style, soft_wrap=True)


def print_table(columns: list[Column], rows: list[list[str]]) -> None:
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(visible, row))
    console().print(table)


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_report(report: Report, stderr: bool = False) -> None:
    """The guesses that reading made, and what looks wrong."""
    for note in report.notes:
        say(f"Note: {note}", stderr=stderr)
    for warning in report.warnings:
        say(f"Warning: {warning}", "yellow", stderr)
