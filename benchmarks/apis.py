"""`cascade` on paid APIs with their real prices, beside FrugalML's published accuracy."""

import argparse
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.cascade import answer, applied
from benchmarks.halves import load, loss, splits
from benchmarks.timing import heading, row
from qprune.engine.library import Library

BUDGETS = (1, 2, 4, 7, 11, 15)
"""Dollars for 10,000 rows."""
FREE_MODEL = 0.001
"""FrugalML's budgets add the open model's cost to a round number."""


def figures(halves: list[tuple[Library, Library]], budget: float) -> tuple[float, float]:
    """The accuracy and the cost of a row on the test halves, in the mean."""
    runs = []
    for selection, test in halves:
        spec = {"method": "cascade", "metric": "accuracy", "max_cost": budget + FREE_MODEL}
        predictions, cost, _ = applied(answer(selection, **spec), test)
        runs.append((1 - loss("accuracy", predictions, test.labels), cost))
    return tuple(np.mean(runs, 0))


def against_frugalml(path: Path) -> None:
    library = load(path)
    with np.load(path) as file:
        budgets, published = file["published_budget"], file["published_accuracy"].mean(0)
        tests = file["published_test"]
    halves = [tuple(library.take(np.flatnonzero(rows)) for rows in (~t, t)) for t in tests]
    heading("budget", "FrugalML", "`cascade`", "lead, in points", "held-out cost")
    for budget in BUDGETS:
        ours, cost = figures(halves, budget)
        theirs = published[np.abs(budgets - budget).argmin()]
        lead = f"{100 * (ours - theirs):+.2f}"
        row(str(budget), f"{theirs:.2%}", f"{ours:.2%}", lead, f"{cost:.2f}")
    best = published.max()
    needed = budgets[np.argmax(published >= best - 1e-4)]
    ours, cost = figures(halves, needed / 2)
    print(f"\nFrugalML's best is {best:.2%}, from a budget of {needed:.1f}. ", end="")
    print(f"With half of that, `cascade` has {ours:.2%} at {cost:.2f}")


def other_libraries(paths: list[Path]) -> None:
    heading("accuracy (cost) at a budget of", *map(str, BUDGETS))
    for path in paths:
        halves = [pair for _, *pair in splits(load(path), [0, 1])]
        row(path.stem, *("{:.2%} ({:.2f})".format(*figures(halves, budget)) for budget in BUDGETS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real libraries")
    folder = parser.parse_args().data / "apis"
    with threadpool_limits(1):
        against_frugalml(folder / "frugal_rafdb.npz")
        other_libraries([folder / "frugal_ferplus.npz", folder / "frugal_imdb.npz"])


if __name__ == "__main__":
    main()
