"""A result as tables, for a terminal and for a notebook. Names are shown, never interpreted."""

import io
from collections.abc import Container, Iterable, Sequence
from html import escape

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from qprune.engine.findings import Finding
from qprune.engine.numerals import number
from qprune.engine.recipe import Recipe
from qprune.engine.results import Result
from qprune.text import visible


def rich_table(
    rows: Iterable[Sequence[str]], numbers: Container[str] = (), unwrapped: Container[str] = ()
) -> Table:
    """A table in the look that every command shares. Its first row holds the headers.

    The columns named in `numbers` are aligned to the right, and are not wrapped either.
    """
    headers, *body = rows
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        if header in numbers or header in unwrapped:
            table.add_column(header, justify="right" if header in numbers else "left", no_wrap=True)
        else:
            table.add_column(header, overflow="fold")
    for row in body:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def finding_line(finding: Finding, prefix: str = "") -> Text:
    line = f"{finding.heading}: {prefix}{finding.message}"
    return Text(visible(line), "red" if finding.blocking else "yellow")


def page(result: Result, metric: str) -> Group:
    tables, lines = _parts(result, metric)
    return Group(*(Group(table, "") for table in tables), *lines)


def as_text(result: Result, metric: str) -> str:
    text = io.StringIO()
    console = Console(file=text, width=100, color_system=None, force_jupyter=False)
    console.print(page(result, metric))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def as_html(result: Result, metric: str) -> str:
    def row(table: Table, tag: str, cells: Iterable[object]) -> str:
        pairs = zip(table.columns, cells, strict=True)
        marked = (
            f'<{tag} style="text-align: {c.justify}">{escape(str(x))}</{tag}>' for c, x in pairs
        )
        return f"<tr>{''.join(marked)}</tr>"

    html, (tables, lines) = "", _parts(result, metric)
    for table in tables:
        head = row(table, "th", (column.header for column in table.columns))
        body = (
            row(table, "td", cells) for cells in zip(*(c.cells for c in table.columns), strict=True)
        )
        html += f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
    html += "".join(f"<p>{escape(line.plain)}</p>" for line in lines)
    # The classes keep MathJax from reading dollar signs in names as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _parts(result: Result, metric: str) -> tuple[list[Table], list[Text]]:
    """The members and the baselines; then the decision, the conclusion and the findings."""
    tables = [_members(result, metric)]
    if result.best.ensemble.stages:
        tables.append(_rules(result.best.ensemble))
    tables.append(_scores(result, metric))
    if result.estimate and result.estimate.coverage:
        shares = ((f"{c.level:g}", f"{c.share:.3f}") for c in result.estimate.coverage)
        tables.append(_numbers(("quantile", "held-out coverage"), *shares))
    texts = [result.conclusion]
    if decision := result.decision:
        changes = {"adds": decision.added, "removes": decision.removed}
        listed = "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)
        action = f"{decision.action} ({listed})" if listed else decision.action
        texts.insert(0, f"Decision: {action}. {decision.reason}")
    return tables, [*(Text(visible(text)) for text in texts), *map(finding_line, result.findings)]


def _numbers(headers: Sequence[str], *rows: Sequence[str]) -> Table:
    """A table whose rows are a name and its numbers."""
    return rich_table([headers, *rows], numbers=headers[1:])


def _members(result: Result, metric: str) -> Table:
    recipe = result.best.ensemble
    parts = {
        member.model: f"{member.weight:.3f}" if member.share is None else f"{member.share:.1%}"
        for member in recipe.members
    } | dict.fromkeys(recipe.requires, "input")
    alone = {m.model: number(m.score) for m in result.models if m.score is not None}
    rows = ((model, part, alone.get(model, "")) for model, part in parts.items())
    return _numbers(("member", "runs on" if recipe.stages else "weight", f"{metric} alone"), *rows)


def _rules(cascade: Recipe) -> Table:
    """A line for each rule. Only a stage's first line names its models."""
    rows = [("after", "doubt", "then")]
    for stage in cascade.stages or ():
        after = ", ".join(stage.after) + " (corrected)" * bool(stage.correction)
        for i, rule in enumerate(stage.rules):
            if i + 1 < len(stage.rules):
                doubt = f"up to {number(rule.doubt, 3)}"
            else:
                doubt = f"above {number(stage.rules[i - 1].doubt, 3)}" if i else "any"
            action = "stop" if rule.run is None else f"run {rule.run}"
            rows.append(("" if i else after, doubt, action))
    return rich_table(rows)


def _scores(result: Result, metric: str) -> Table:
    recipe = result.best.ensemble
    single, every = result.baselines.best_single, result.baselines.all_models
    fell_back = result.estimate is not None and result.estimate.fell_back
    answer = "this answer (best single)" if fell_back else f"this ensemble ({recipe.combiner})"
    worst = "" if recipe.worst_cost is None else f" (worst {number(recipe.worst_cost)})"
    rows = [(answer, number(result.best.score), f"{recipe.size:,}", number(recipe.cost) + worst)]
    for name, baseline in ((f"best single ({single.model})", single), ("all models", every)):
        rows.append((name, number(baseline.score), f"{baseline.size:,}", number(baseline.cost)))
    return _numbers(("on the uploaded rows", metric, "size", "cost"), *rows)
