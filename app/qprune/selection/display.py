"""A result as tables, for a terminal and for a notebook. Names are shown, never interpreted."""

import io
from collections.abc import Container, Iterable, Sequence
from html import escape
from typing import TypeAlias

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from qprune.engine.findings import Finding
from qprune.engine.numerals import number
from qprune.engine.recipe import Recipe
from qprune.engine.results import Result
from qprune.spec import Spec
from qprune.text import visible

Grid: TypeAlias = list[Sequence[str]]
"""A row of headers, then the rows of cells."""

_RULE_HEADERS = ("after", "doubt", "then")


def rich_table(
    grid: Iterable[Sequence[str]], numbers: Container[str] = (), unwrapped: Container[str] = ()
) -> Table:
    """A table in the look that every command shares. Its first row holds the headers.

    The columns named in `numbers` are aligned to the right, and are not wrapped either.
    """
    headers, *rows = grid
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        if header in numbers or header in unwrapped:
            table.add_column(header, justify="right" if header in numbers else "left", no_wrap=True)
        else:
            table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def finding_line(finding: Finding, prefix: str = "") -> Text:
    line = f"{finding.heading}: {prefix}{finding.message}"
    return Text(visible(line), "red" if finding.blocking else "yellow")


def for_terminal(result: Result, spec: Spec, findings: Iterable[Finding] = ()) -> RenderableType:
    """The members, the baselines, the decision, the conclusion and these findings, for rich."""
    parts: list[RenderableType] = []
    for grid in _grids(result, spec):
        parts += [rich_table(grid, () if grid[0] == _RULE_HEADERS else grid[0][1:]), Text()]
    lines = map(finding_line, findings)
    return Group(*parts, *(Text(visible(text)) for text in _paragraphs(result)), *lines)


def as_text(result: Result, spec: Spec, findings: Iterable[Finding]) -> str:
    """The same without colour."""
    page = io.StringIO()
    console = Console(file=page, width=100, color_system=None, force_jupyter=False)
    console.print(for_terminal(result, spec, findings))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def as_html(result: Result, spec: Spec, findings: Iterable[Finding]) -> str:
    """The same for a notebook."""
    tables = "".join(
        f"<table><thead>{_html_row('th', headers)}</thead>"
        f"<tbody>{''.join(_html_row('td', row) for row in rows)}</tbody></table>"
        for headers, *rows in _grids(result, spec)
    )
    paragraphs = "".join(f"<p>{escape(visible(text))}</p>" for text in _paragraphs(result))
    lines = "".join(
        f"<p><strong>{f.heading}:</strong> {escape(visible(f.message))}</p>" for f in findings
    )
    # The classes keep MathJax from reading dollar signs in names as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables}{paragraphs}{lines}</div>'


def _paragraphs(result: Result) -> list[str]:
    if (decision := result.decision) is None:
        return [result.conclusion]
    changes = {"adds": decision.added, "removes": decision.removed}
    listed = "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)
    action = f"{decision.action} ({listed})" if listed else decision.action
    return [f"Decision: {action}. {decision.reason}", result.conclusion]


def _html_row(tag: str, cells: Sequence[str]) -> str:
    marked = (
        f'<{tag} style="text-align: {"right" if i else "left"}">{escape(visible(cell))}</{tag}>'
        for i, cell in enumerate(cells)
    )
    return f"<tr>{''.join(marked)}</tr>"


def _rules(cascade: Recipe) -> Grid:
    """A line for each rule. Only a stage's first line names its models."""
    grid: Grid = [_RULE_HEADERS]
    for stage in cascade.stages or ():
        after = ", ".join(stage.after) + " (corrected)" * bool(stage.correction)
        for i, rule in enumerate(stage.rules):
            if i + 1 < len(stage.rules):
                doubt = f"up to {number(rule.doubt, 3)}"
            else:
                doubt = f"above {number(stage.rules[i - 1].doubt, 3)}" if i else "any"
            action = "stop" if rule.run is None else f"run {rule.run}"
            grid.append(("" if i else after, doubt, action))
    return grid


def _grids(result: Result, spec: Spec) -> list[Grid]:
    ensemble = result.best.ensemble
    single, everything = result.baselines.best_single, result.baselines.all_models
    alone = {m.model: number(m.score) for m in result.models if m.score is not None}
    members: list[tuple[str, ...]] = [
        *(
            (
                m.model,
                f"{m.weight:.3f}" if m.share is None else f"{m.share:.1%}",
                alone.get(m.model, ""),
            )
            for m in ensemble.members
        ),
        *((model, "input", alone.get(model, "")) for model in ensemble.requires),
    ]
    fell_back = result.estimate is not None and result.estimate.fell_back
    answer = "this answer (best single)" if fell_back else f"this ensemble ({ensemble.combiner})"
    compared = [
        (answer, result.best.score, ensemble.size, ensemble.cost),
        (f"best single ({single.model})", single.score, single.size, single.cost),
        ("all models", everything.score, everything.size, everything.cost),
    ]
    scores = [
        (name, number(score), f"{size:,}", number(cost)) for name, score, size, cost in compared
    ]
    if ensemble.worst_cost is not None:
        mean = f"{number(ensemble.cost)} (worst {number(ensemble.worst_cost)})"
        scores[0] = (*scores[0][:3], mean)
    grids: list[Grid] = [
        [("member", "runs on" if ensemble.stages else "weight", f"{spec.metric} alone"), *members],
        *([_rules(ensemble)] if ensemble.stages else []),
        [("on the uploaded rows", str(spec.metric), "size", "cost"), *scores],
    ]
    if result.estimate and result.estimate.coverage:
        shares = ((f"{c.level:g}", f"{c.share:.3f}") for c in result.estimate.coverage)
        grids.append([("quantile", "held-out coverage"), *shares])
    return grids
