"""The results for a reader: tables in the terminal, and a folder of tables and charts."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console

from qprune.compare.charts import draw_curves, draw_ranks
from qprune.compare.results import ALPHA, Mean, Results
from qprune.compare.trials import Trial
from qprune.errors import InputError
from qprune.selection.display import rich_table
from qprune.text import inert, visible


def print_results(out: Console, results: Results) -> None:
    """A table for each library with the best auEPC first, then the ranks across them."""
    higher, rankings = results.higher_is_better, results.rankings
    for library, scores in results.scores.items():
        out.print(f"\n{visible(library)}: {results.score_label}", style="bold")
        rows = []
        for method in sorted(scores, key=lambda method: scores[method].area.value, reverse=higher):
            score, size = scores[method], results.sizes[library][method]
            areas = _format_mean(score.area), f"{size.area.value:.3f}"
            last = _format_mean(score.points[-1]), f"{size.points[-1].value:.1%}"
            rows.append([method, *areas, *last])
        numbers = ["auEPC", "auESC", f"score from {score.pools[-1]}", "size"]
        out.print(rich_table([["method", *numbers], *rows], numbers))
    out.print(
        "\nauEPC is the mean test score over the pools of models, and auESC the mean share of a "
        "pool that the ensemble runs. The last two columns are for the largest pool."
    )
    if not rankings:
        out.print("\nThe rank tests need two or more libraries and two or more methods.")
        return
    out.print("\nMean ranks across the libraries, 1 is best", style="bold")
    ranks = [ranking.ranks for ranking in rankings.values()]
    rows = [[method, *(f"{own[method]:.2f}" for own in ranks)] for method in ranks[0]]
    out.print(rich_table([["method", *rankings], *rows], numbers=rankings))
    for area, ranking in rankings.items():
        verdict = "These libraries do not tell the methods apart."
        if ranking.p_value < ALPHA:
            verdict = f"Ranks {ranking.critical_difference:.2f} or more apart differ (Nemenyi)."
        out.print(f"{area}: {ranking.test} p = {ranking.p_value:.2g}. {verdict}")


def _format_mean(mean: Mean) -> str:
    """Four significant digits, and the error to the same place."""
    places = 3 - math.floor(math.log10(abs(mean.value) or 1))
    form = f".{max(places, 0)}f" if -4 <= places <= 8 else ".3g"
    return f"{mean.value:{form}}" + ("" if mean.error is None else f" ±{mean.error:{form}}")


def check_unused(folder: Path) -> None:
    """Refuse to overwrite other results."""
    for pattern in ("trials.csv", "curves.csv", "areas.csv", "ranks.png", "curves-*.png"):
        if found := next(folder.glob(pattern), None):
            raise InputError(f"{str(found)!r} already exists. Choose another folder, or empty it.")


def write_results(folder: Path, results: Results) -> None:
    """Write the tables first: they hold everything that the charts show."""
    points, areas = [], []
    for library, methods in results.scores.items():
        for method, scores in methods.items():
            sizes = results.sizes[library][method]
            areas.append((library, method, *scores.area, *sizes.area))
            for pool, score, size in zip(scores.pools, scores.points, sizes.points, strict=True):
                points.append((library, method, pool, *score, *size))
    means = [results.metric, f"{results.metric}_se", "relative_size", "relative_size_se"]
    _write(folder / "trials.csv", Trial._fields, results.trials)
    _write(folder / "curves.csv", ["library", "method", "pool", *means], points)
    means = ["auEPC", "auEPC_se", "auESC", "auESC_se"]
    _write(folder / "areas.csv", ["library", "method", *means], areas)
    for number, library in enumerate(results.scores, 1):
        slug = re.sub(r"\W+", "_", library)[-40:]
        draw_curves(folder / f"curves-{number}-{slug}.png", results, library)
    if results.rankings:
        draw_ranks(folder / "ranks.png", results.rankings)


def _write(path: Path, header: Sequence[str], rows: Iterable[Iterable[str | float | None]]) -> None:
    """Write a table that is safe in a spreadsheet."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        cells = (["" if cell is None else inert(cell) for cell in row] for row in rows)
        csv.writer(stream).writerows([header, *cells])
