"""A result as tables, for a terminal and for a notebook. Names are shown, never interpreted."""

import io
from dataclasses import dataclass
from html import escape

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from qprune.engine.results import Result
from qprune.engine.spec import Spec


@dataclass(frozen=True)
class _Grid:
    """The first column holds names, and the others numbers."""

    headers: tuple[str, ...]
    rows: list[tuple[str, ...]]


def visible(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def for_terminal(result: Result, spec: Spec) -> RenderableType:
    """The members, the baselines and the conclusion, for rich."""
    parts: list[RenderableType] = []
    for grid in _grids(result, spec):
        name, *numbers = grid.headers
        table = Table(
            Column(Text(name), overflow="fold"),
            *(Column(Text(header), justify="right", overflow="fold") for header in numbers),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
        )
        for row in grid.rows:
            table.add_row(*(Text(visible(cell)) for cell in row))
        parts += [table, Text()]
    return Group(*parts, Text(visible(result.conclusion)))


def as_text(result: Result, spec: Spec) -> str:
    """The same without colour."""
    page = io.StringIO()
    console = Console(file=page, width=100, color_system=None, force_jupyter=False)
    console.print(for_terminal(result, spec))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def as_html(result: Result, spec: Spec) -> str:
    """The same for a notebook."""
    tables = "".join(
        f"<table><thead>{_html_row('th', grid.headers)}</thead>"
        f"<tbody>{''.join(_html_row('td', row) for row in grid.rows)}</tbody></table>"
        for grid in _grids(result, spec)
    )
    # The classes keep MathJax from reading dollar signs in names as formulas.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{tables}'
        f"<p>{escape(visible(result.conclusion))}</p></div>"
    )


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    marked = (
        f'<{tag} style="text-align: {"right" if i else "left"}">{escape(visible(cell))}</{tag}>'
        for i, cell in enumerate(cells)
    )
    return f"<tr>{''.join(marked)}</tr>"


def _grids(result: Result, spec: Spec) -> list[_Grid]:
    ensemble, single, everything = (
        result.best.ensemble,
        result.baselines.best_single,
        result.baselines.all_models,
    )
    alone = {m.model: f"{m.score:.5g}" for m in result.models if m.score is not None}
    members: list[tuple[str, ...]] = [
        *((m.model, f"{m.weight:.3f}", alone.get(m.model, "")) for m in ensemble.members),
        *((model, "input", alone.get(model, "")) for model in ensemble.requires),
    ]
    compared = [
        (f"this ensemble ({ensemble.combiner})", result.best.score, ensemble.size, ensemble.cost),
        (f"best single ({single.model})", single.score, single.size, single.cost),
        ("all models", everything.score, everything.size, everything.cost),
    ]
    return [
        _Grid(("member", "weight", f"{spec.metric} alone"), members),
        _Grid(
            ("on the uploaded rows", str(spec.metric), "size", "cost"),
            [
                (name, f"{score:.5g}", f"{size:,}", f"{cost:g}")
                for name, score, size, cost in compared
            ],
        ),
    ]
