"""`auto` on libraries with gaps: real forecast hubs, models that joined late, a member down."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.forecasts import pinball, simulated
from benchmarks.halves import finish, libraries, load, loss, predict, splits
from qprune.engine.library import Library

HUBS = ("flusight_gaps", "covidhub_gaps", "eurocovid_deaths")
FIRST_WEEKS, WEEKS_APART = 8, 4
LATEST_START = 0.7
SCATTERED = 0.2
SEEDS = [0, 1, 2]
PARTS = ("hubs", "libraries", "quantiles")


def hub_row(path: Path, estimate: bool | None) -> tuple[float, int, int]:
    """The loss as a ratio to the official one's, the most models a row, and the unanswered rows."""
    with np.load(path) as file:
        made, target, official = file["time"], file["target_time"], file["official"]
    weeks = np.unique(made)
    hub = replace(load(path), known_at=np.searchsorted(weeks, target))
    answers, size, unanswered = np.empty(official.shape), 0, 0
    for week in range(FIRST_WEEKS, len(weeks), WEEKS_APART):
        known = hub.take(np.flatnonzero((hub.times < week) & (hub.known_at <= week)))
        rows = np.flatnonzero((hub.times >= week) & (hub.times < week + WEEKS_APART))
        recipe = finish(known, estimate=estimate).best.ensemble
        own = predict(recipe, hub.take(rows))
        answers[rows] = np.where(np.isnan(own), np.quantile(known.labels, hub.quantiles), own)
        size, unanswered = max(size, recipe.size), unanswered + np.isnan(own[:, 0]).sum()
    rows = np.flatnonzero(hub.times >= FIRST_WEEKS)
    test = hub.take(rows)
    return pinball(answers[rows], test) / pinball(official[rows], test), size, unanswered


def without(library: Library, absent: np.ndarray) -> Library:
    """With gaps where `absent` [models, rows] says."""
    predictions = library.predictions.copy()
    predictions[absent] = np.nan
    return replace(library, predictions=predictions)


def library_row(seed: int, selection: Library, test: Library, estimate: bool | None) -> list[float]:
    """The losses with late models, scattered gaps and a member down, as ratios to that without.

    The last is NaN for a lone member, which leaves no other to answer.
    """
    random, metric = np.random.default_rng(seed), "log_loss" if test.classes else "rmse"
    models = len(test.models)
    constant = selection.labels.mean()
    if test.task == "multiclass":
        constant = np.bincount(selection.labels, minlength=len(test.classes)) / selection.rows

    def test_loss(recipe, rows: Library) -> float:
        own = predict(replace(recipe, missing="keep"), rows)
        return loss(metric, np.where(np.isnan(own), constant, own), rows.labels)

    def chosen(rows: Library):
        return finish(rows, estimate=estimate).best.ensemble

    def scattered(rows: Library) -> Library:
        return without(rows, random.random((models, rows.rows)) < SCATTERED)

    # The files' rows may be sorted, and a late model would then never have seen some classes.
    selection = selection.take(random.permutation(selection.rows))
    starts = random.uniform(0, LATEST_START, (models, 1)) * selection.rows
    whole, late = chosen(selection), chosen(without(selection, np.arange(selection.rows) < starts))
    down = [without(test, np.array(test.models) == member.model) for member in whole.members]
    losses = [
        test_loss(late, test),
        test_loss(chosen(scattered(selection)), scattered(test)),
        gmean([test_loss(whole, rows) for rows in down]) if len(down) > 1 else np.nan,
    ]
    return [own / test_loss(whole, test) for own in losses]


def against_greedy(selection: Library, test: Library, estimate: bool | None) -> float:
    results = finish(selection, estimate=estimate), finish(selection, method="forward_selection")
    auto, greedy = (pinball(predict(result.best.ensemble, test), test) for result in results)
    return auto / greedy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="has gaps/ and libraries/")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--no-estimate", action="store_true", help="quicker, and never falls back")
    arguments = parser.parse_args()
    estimate = False if arguments.no_estimate else None
    if arguments.data and arguments.only in (None, "hubs"):
        print("| hub | loss / official | models a row | unanswered rows |\n|---|---|---|---|")
        ratios = []
        for name in HUBS:
            ratio, size, unanswered = hub_row(arguments.data / "gaps" / f"{name}.npz", estimate)
            print(f"| {name} | {ratio:.3f} | {size} | {unanswered} |", flush=True)
            ratios.append(ratio)
        print(f"| geometric mean | {gmean(ratios):.3f} | | |\n")
    if arguments.only in (None, "libraries"):
        print("| library | late models | scattered gaps | a member down |\n|---|---|---|---|")
        rows = []
        for name, library in libraries(arguments.data).items():
            by_seed = [library_row(*split, estimate) for split in splits(library, SEEDS)]
            rows.append(gmean(by_seed, nan_policy="omit"))
            print(f"| {name} |", " | ".join(f"{x:.3f}" for x in rows[-1]), "|", flush=True)
        print("| geometric mean |", " | ".join(f"{x:.3f}" for x in gmean(rows)), "|\n")
    if arguments.only in (None, "quantiles"):
        print("| simulated models | loss / greedy selection |\n|---|---|")
        for models in (30, 45, 60):
            ratios = [
                against_greedy(*simulated("many models", s, models), estimate) for s in range(5)
            ]
            print(f"| {models} | {gmean(ratios):.3f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
