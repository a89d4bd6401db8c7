"""The results as tables for a terminal."""

import math
from collections.abc import Mapping

from rich.console import Console

from qprune.compare.curves import Comparison, Mean
from qprune.compare.ranks import ALPHA, MeanRanks
from qprune.engine.spec.metrics import METRICS
from qprune.selection.display import rich_table
from qprune.text import visible


def print_results(
    out: Console, comparison: Comparison, rankings: Mapping[str, MeanRanks], metric: str
) -> None:
    """A table for each library with the best auEPC first, then the ranks across them."""
    higher = METRICS[metric].higher_is_better
    for library, methods in comparison.items():
        better = "higher" if higher else "lower"
        out.print(f"\n{visible(library)}: test {metric}, {better} is better", style="bold")
        ranked = sorted(methods.items(), key=lambda item: item[1].score.area.value, reverse=higher)
        rows = []
        for method, (score, size) in ranked:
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
