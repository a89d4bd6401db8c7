"""`cascade` at a tenth of AutoGluon's cost, beside a fixed subset and a cascade of two models.

Each loss has runs of its own, without an estimate. The two-model cascade tries every pair of models
and 41 thresholds of doubt, and recalibrates neither model. Other people's libraries have no costs,
so there the budget is two models a row. The default `switch_price` was chosen on other splits of
the libraries that `turnover` uses.
"""

import argparse
import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.halves import libraries, loss, predict, splits, start
from benchmarks.hard_cases import outside_cases
from benchmarks.timing import duration, heading, row, searched
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.tasks import TASKS

METRICS = {"accuracy": "errors", "log_loss": "log loss", "roc_auc": "1 − AUC"}
SHARES = np.linspace(0, 1, 41)
"""Of the rows, that the cascade of two models may pass on."""
THRESHOLD, PAIR = "two models, one threshold", "`cascade`, `max_members` 2"
SEPARABLE = 0.025
"""A library on which AutoGluon's error rate is below this is nearly separable."""
OUTSIDE_BUDGET = 2.0
"""Models a row, as other people's libraries have no costs."""


def answer(selection: Library, **spec) -> Recipe:
    run = start(selection, estimate=False, **spec)
    while run.searching:
        run.advance()
    return run.snapshot().ensemble


def applied(recipe: Recipe, test: Library) -> tuple[np.ndarray, float, int]:
    """The predictions, the mean cost of a row and the models deployed."""
    costs = [test.costs.get(member.model, 1) for member in recipe.members]
    return predict(recipe, test), (recipe.members_run(test.columns) @ costs).mean(), recipe.size


def two_models(selection: Library, test: Library, metric: str, budget: float):
    """The pair and the threshold of doubt with the least loss on the labels, within the budget.

    The second model's answer replaces the first's. AUC is tuned by the log loss.
    """
    task, labels = TASKS[selection.task], selection.labels
    costs = np.array([selection.costs.get(model, 1) for model in selection.models])
    p = np.array([task.probabilities(task.normalise(own)) for own in selection.predictions])
    losses = -np.log(p[:, np.arange(len(labels)), labels].clip(1e-15))
    if metric == "accuracy":
        losses = (p.argmax(2) != labels) + 1e-6 * losses
    counts, best = (SHARES * len(labels)).astype(int), (np.inf,)
    for first in np.flatnonzero(costs <= budget):
        doubts = 1 - p[first].max(1)
        order = np.argsort(-doubts)
        cuts = np.append(doubts[order], -1)[counts]
        passed = (doubts > cuts[:, None]).sum(1)
        changes = np.pad((losses - losses[first])[:, order].cumsum(1), ((0, 0), (1, 0)))
        totals = losses[first].sum() + changes[:, passed]
        totals[costs[first] + costs[:, None] * passed / len(labels) > budget] = np.inf
        second, cut = np.unravel_index(totals.argmin(), totals.shape)
        best = min(best, (totals.min(), first, second, cuts[cut] if cut else np.inf))
    _, first, second, cut = best
    predictions = task.normalise(test.predictions[first])
    goes_on = 1 - task.probabilities(predictions).max(1) > cut
    predictions[goes_on] = task.normalise(test.predictions[second])[goes_on]
    return predictions, costs[first] + costs[second] * goes_on.mean(), 1 + int(goes_on.any())


def within(selection: Library, test: Library, metric: str, budget: float) -> dict:
    """What each contender gives on the test rows, under one budget."""
    specs = {
        "`auto`": {"method": "auto"},
        PAIR: {"method": "cascade", "max_members": 2},
        "`cascade`": {"method": "cascade"},
    }
    outcomes = {THRESHOLD: two_models(selection, test, metric, budget)}
    for label, spec in specs.items():
        outcomes[label] = applied(answer(selection, **spec, metric=metric, max_cost=budget), test)
    return outcomes


def autogluon_runs(data: Path) -> list[tuple[Library, dict]]:
    """Each classification library with each of AutoGluon's recorded runs on it."""
    found = {name: library for name, library in libraries(data).items() if library.classes}
    with (data / "autogluon.csv").open() as file:
        return [(found[p["library"]], p) for p in csv.DictReader(file) if p["library"] in found]


def halves_and_budget(library: Library, peer: dict, share: float) -> tuple[Library, Library, float]:
    """The split of one of AutoGluon's runs, and a share of its cost that some model fits."""
    _, selection, test = next(splits(library, [int(peer["seed"])]))
    return selection, test, max(share * float(peer["cost"]), min(test.costs.values()))


def trial(library: Library, peer: dict, share: float) -> tuple[dict, float]:
    """Each contender's loss, cost and size on one split, and the budget."""
    metric = peer["metric"]
    selection, test, budget = halves_and_budget(library, peer, share)
    outcomes = within(selection, test, metric, budget)
    for method in ("auto", "cascade"):
        recipe = answer(selection, method=method, metric=metric)
        outcomes[f"`{method}`, no budget"] = applied(recipe, test)
    scored = {name: (loss(metric, p, test.labels), *rest) for name, (p, *rest) in outcomes.items()}
    return scored, budget


def measure(data: Path, share: float, jobs: int, seeds: list[int]) -> tuple[dict, list[float]]:
    """Each contender's runs by metric and library, and each cascade's held-out cost by budget."""
    runs, spent = defaultdict(lambda: defaultdict(list)), []
    peers = [(own, peer) for own, peer in autogluon_runs(data) if int(peer["seed"]) in seeds]
    trials = Parallel(jobs)(delayed(trial)(library, peer, share) for library, peer in peers)
    for (_, peer), (outcomes, budget) in zip(peers, trials, strict=True):
        spent.append(outcomes["`cascade`"][1] / budget)
        for label, (own, cost, size) in outcomes.items():
            figures = own, float(peer["loss"]), cost, float(peer["cost"]), size
            runs[label, peer["metric"]][peer["library"]].append(figures)
    return runs, spent


def report(runs: dict, spent: list[float]) -> None:
    """Ratios to AutoGluon's: of the means over the seeds, in the geometric mean over libraries."""
    means = {key: np.array([np.mean(r, 0) for r in own.values()]) for key, own in runs.items()}
    heading("", *METRICS.values(), "cost, for errors", "models deployed")
    for label in dict.fromkeys(label for label, _ in runs):
        ratios = [gmean(means[label, m][:, 0] / means[label, m][:, 1]) for m in METRICS]
        *_, cost, peer_cost, size = means[label, "accuracy"].T
        row(label, *(f"{r:.3f}" for r in (*ratios, gmean(cost / peer_cost))), f"{size.mean():.1f}")
    ours, autogluon = means["`cascade`", "accuracy"].T[:2]
    others = {label: means[label, "accuracy"][:, 0] for label in ("`auto`", THRESHOLD, PAIR)}
    heading("errors against", "mean", "mean, not separable", "median", "range", "wins–losses")
    for label, theirs in {"AutoGluon": autogluon, **others}.items():
        ratios = ours / theirs
        averages = gmean(ratios), gmean(ratios[autogluon >= SEPARABLE]), np.median(ratios)
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        wins = f"{np.sum(ratios < 1 - 1e-6)}–{np.sum(ratios > 1 + 1e-6)}"
        row(label, *(f"{average:.3f}" for average in averages), spread, wins)
    near = np.mean(np.array(spent) <= 1.1)
    print(
        f"\nHeld-out cost by budget, {len(spent)} runs: geometric mean {gmean(spent):.2f}, ", end=""
    )
    print(f"within 1.1 in {near:.1%}, at most {max(spent):.2f}")


def outside(data: Path) -> None:
    """Each contender's error rate, and its models a row, on other people's libraries."""
    runs = defaultdict(lambda: defaultdict(list))
    for name, selection, test in outside_cases(data / "outside", [0, 1, 2]):
        if selection.classes:
            outcomes = within(selection, test, "accuracy", OUTSIDE_BUDGET)
            for label, (predictions, cost, _) in outcomes.items():
                runs[name][label].append((loss("accuracy", predictions, test.labels), cost))
    heading("library", *next(iter(runs.values())))
    for name, own in runs.items():
        row(name, *("{:.1%} ({:.2f})".format(*np.mean(figures, 0)) for figures in own.values()))


def turnover(data: Path, share: float) -> None:
    """How often an incumbent's table changes when a tenth of the rows do."""
    changed = []
    for library, peer in autogluon_runs(data):
        if peer["metric"] == "accuracy":
            selection, _, budget = halves_and_budget(library, peer, share)
            order, new = np.random.default_rng(0).permutation(selection.rows), selection.rows // 11
            weeks = [selection.take(np.sort(rows)) for rows in (order[:-new], order[new:])]
            spec = {"method": "cascade", "metric": "accuracy", "max_cost": budget}
            first = answer(weeks[0], **spec)
            changed.append(answer(weeks[1], **spec, incumbent=first).stages != first.stages)
    print(f"\nThe incumbent changed in {sum(changed)} of {len(changed)} runs")


def search_times(data: Path) -> None:
    """On the libraries that have 2,000 rows, cut to that many and to 80 models."""
    heading("library", "models", "classes", "with a budget", "without")
    for name, library in libraries(data).items():
        if library.classes and library.rows >= 2000:
            cut = library.take(np.sort(np.random.default_rng(0).permutation(library.rows)[:2000]))
            spec = {"method": "cascade", "metric": "accuracy", "candidates": list(cut.models[:80])}
            budget = max(answer(cut).cost / 10, min(cut.costs[m] for m in cut.models[:80]))
            seconds = [searched(cut, 3, **spec, max_cost=limit)[0] for limit in (budget, None)]
            row(name, len(spec["candidates"]), len(cut.classes), *map(duration, seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real libraries")
    parser.add_argument("--share", type=float, default=0.1, help="of AutoGluon's cost, to spend")
    parser.add_argument("--jobs", type=int, default=1, help="processes, for the quality")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="for the quality")
    parser.add_argument("--only", choices=("quality", "outside", "turnover", "time"))
    args = parser.parse_args()
    with threadpool_limits(1):
        if args.only in (None, "quality"):
            report(*measure(args.data, args.share, args.jobs, args.seeds))
        if args.only in (None, "outside"):
            outside(args.data)
        if args.only in (None, "turnover"):
            turnover(args.data, args.share)
        if args.only in (None, "time"):
            search_times(args.data)


if __name__ == "__main__":
    main()
