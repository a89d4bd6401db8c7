"""What the terminal shows: a progress bar, then the tables."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column

from qprune.cli.terminal import console, print_table
from qprune.compare.curves import Comparison, Mean
from qprune.compare.ranks import ALPHA, MeanRanks
from qprune.engine.spec.metrics import METRICS


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, and the function that moves it."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console(stderr=True))
    task = bar.add_task("Trials")

    def move(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        yield move
    finally:
        if bar.live.is_started:
            bar.stop()


def print_results(comparison: Comparison, rankings: Mapping[str, MeanRanks], metric: str) -> None:
    """A table for each library with the best auEPC first, then the ranks across them."""
    out = console()
    higher = METRICS[metric].higher_is_better
    for library, methods in comparison.items():
        models = next(iter(methods.values())).score.pools[-1]
        out.print(
            f"\n{library}: test {metric}, {'higher' if higher else 'lower'} is better", style="bold"
        )
        ranked = sorted(methods.items(), key=lambda item: item[1].score.area.value, reverse=higher)
        rows = [
            [
                method,
                _format_mean(score.area),
                f"{size.area.value:.3f}",
                _format_mean(score.points[-1]),
                f"{size.points[-1].value:.1%}",
            ]
            for method, (score, size) in ranked
        ]
        _print_methods(["auEPC", "auESC", f"score from {models}", "size"], rows)
    out.print(
        "\nauEPC is the mean test score over the pools of models, and auESC the mean share of a "
        "pool that the ensemble runs. The last two columns are for the largest pool."
    )
    if not rankings:
        out.print("\nThe rank tests need two or more libraries and two or more methods.")
        return
    out.print("\nMean ranks across the libraries, 1 is best", style="bold")
    ranks = [ranking.ranks for ranking in rankings.values()]
    _print_methods(list(rankings), [[m, *(f"{own[m]:.2f}" for own in ranks)] for m in ranks[0]])
    for area, ranking in rankings.items():
        verdict = (
            f"Ranks {ranking.critical_difference:.2f} or more apart differ (Nemenyi)."
            if ranking.p_value < ALPHA
            else "These libraries do not tell the methods apart."
        )
        out.print(f"{area}: {ranking.test} p = {ranking.p_value:.2g}. {verdict}")


def _print_methods(headers: list[str], rows: list[list[str]]) -> None:
    numbers = (Column(header, justify="right", no_wrap=True) for header in headers)
    print_table([Column("method", overflow="fold"), *numbers], rows)


def _format_mean(mean: Mean) -> str:
    """Four significant digits, and the error to the same place."""
    places = 3 - math.floor(math.log10(abs(mean.value) or 1))
    form = f".{max(places, 0)}f" if -4 <= places <= 8 else ".3g"
    return f"{mean.value:{form}}" + ("" if mean.error is None else f" ±{mean.error:{form}}")
