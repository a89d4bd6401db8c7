"""Held-out loss, members and inference cost, beside AutoGluon's ensemble selection."""

import argparse
import csv
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks import autogluon_peer, hard_cases
from benchmarks.halves import (
    METRICS,
    balanced_mean,
    best_single,
    finish,
    libraries,
    loss,
    predict,
    splits,
    start,
)
from qprune.engine.library import Library
from qprune.engine.run.warmup import warm_up

PEER, SINGLE, DEFAULT, QUARTER = "AutoGluon", "best single model", "auto", "auto, quarter cost"
GREEDY, GREEDY_QUARTER = "one greedy pass", "one greedy pass, quarter cost"
SEARCH = "auto, no estimate"
PAPERS = ("eprl", "lattice")
PARTS = ("autogluon", "few-rows", "dominant", "outside", "corrections")
PRICES = (0.016, 0.001, 0.0002)
SEPARABLE = 0.025
"""A library is nearly separable if AutoGluon gets a smaller share of its test rows wrong."""


class Case(NamedTuple):
    library: str
    metric: str
    seed: int
    selection: Library
    test: Library


class Outcome(NamedTuple):
    loss: float
    members: int
    cost: float


def specs(metric: str, peer_cost: float, cheapest: float) -> dict[str, dict]:
    """The metric does not steer `auto`, so the specs that make no estimate leave it out."""
    quarter = {"max_cost": max(peer_cost / 4, cheapest)}
    greedy = {"params": {"episodes": 1}}
    # Shares of votes are poor probabilities, so `eprl` votes only where it is judged on accuracy.
    combiner = "vote" if metric == "accuracy" else "mean"
    return {
        DEFAULT: {"metric": metric, "estimate": True},
        SEARCH: {},
        "auto, convex": {"params": {"combiner": "convex"}},
        "auto, 2 members": {"max_members": 2},
        QUARTER: quarter,
        GREEDY: greedy,
        GREEDY_QUARTER: greedy | quarter,
        **{f"auto, price {price}": {"params": {"price": price}} for price in PRICES},
        "eprl": {"method": "eprl", "metric": metric, "params": {"combiner": combiner}},
        "lattice": {"method": "lattice", "metric": metric},
    }


def measure(cases: list[Case], paper_seconds: float) -> dict[str, list[Outcome]]:
    """Each method's outcome in each case."""
    questions = [
        autogluon_peer.Question(c.selection.predictions, c.selection.labels, c.test.task, c.metric)
        for c in cases
    ]
    outcomes, recipes, capped = defaultdict(list), {}, dict.fromkeys(PAPERS, 0)
    for case, answer in zip(cases, autogluon_peer.select(questions), strict=True):
        metric, test = case.metric, case.test
        costs = np.array([test.costs[model] for model in test.models])
        averages = {PEER: answer[:2], SINGLE: ([best_single(case.selection, metric)], [1.0])}
        for name, (members, weights) in averages.items():
            mean = sum(
                weight * test.predictions[member].astype(np.float64)
                for member, weight in zip(members, weights, strict=True)
            )
            outcomes[name].append(
                Outcome(loss(metric, mean, test.labels), len(members), costs[members].sum())
            )
        for name, spec in specs(metric, outcomes[PEER][-1].cost, costs.min()).items():
            if name in PAPERS and not paper_seconds:
                continue
            key = case.library, case.seed, repr(spec)
            if key not in recipes and name == DEFAULT:
                recipes[key] = finish(case.selection, **spec).best.ensemble
            elif key not in recipes:
                # Processor time, so that a busy machine does not cut the search shorter.
                deadline = time.process_time() + (paper_seconds if name in PAPERS else np.inf)
                run = start(case.selection, estimate=False, **spec)
                while run.searching and time.process_time() < deadline:
                    run.advance(0.02)
                if run.searching:
                    capped[name] += 1
                recipes[key] = run.snapshot().ensemble
            recipe = recipes[key]
            tested = loss(metric, predict(recipe, test), test.labels)
            outcomes[name].append(Outcome(tested, recipe.size, recipe.cost))
    print(f"Of {len(cases)} runs each, stopped at {paper_seconds} s: {capped}")
    return outcomes


def check_peer(path: Path, cases: list[Case], outcomes: dict[str, list[Outcome]]) -> None:
    """Say how many of the figures recorded in `path` this run reproduces."""
    with path.open() as file:
        recorded = {(r["library"], r["metric"], int(r["seed"])): r for r in csv.DictReader(file)}
    for name, field, column in (
        (PEER, "loss", "loss"),
        (PEER, "members", "members"),
        (SINGLE, "loss", "best_single_loss"),
    ):
        same = [
            np.isclose(getattr(outcome, field), float(recorded[case[:3]][column]), rtol=1e-6)
            for case, outcome in zip(cases, outcomes[name], strict=True)
            if case[:3] in recorded
        ]
        print(f"{path.name}, {column}: reproduced {sum(same)} of {len(same)}")


class Comparison:
    """Ratios for each pair of library and metric, of figures summed over the seeds."""

    def __init__(self, cases: list[Case], outcomes: dict[str, list[Outcome]]) -> None:
        self.outcomes = outcomes
        self.keys = [(case.library, case.test.task, case.metric) for case in cases]
        errors = defaultdict(list)
        for case, outcome in zip(cases, outcomes[PEER], strict=True):
            if case.metric == "accuracy":
                errors[case.library].append(outcome.loss)
        self.separable = [name for name, rates in errors.items() if np.mean(rates) < SEPARABLE]

    def ratios(self, name: str, field: str = "loss", rival: str = PEER) -> dict[tuple, float]:
        sums = defaultdict(lambda: np.zeros(2))
        for key, *pair in zip(self.keys, self.outcomes[name], self.outcomes[rival], strict=True):
            sums[key] += [getattr(outcome, field) for outcome in pair]
        return {key: ours / theirs for key, (ours, theirs) in sums.items()}

    def members(self, name: str) -> float:
        return np.mean([outcome.members for outcome in self.outcomes[name]])

    def row(self, name: str, rival: str = PEER) -> str:
        ratios = self.ratios(name, rival=rival)
        hard = {key: ratio for key, ratio in ratios.items() if key[0] not in self.separable}
        values = np.array(list(ratios.values())).round(9)
        return (
            f"| {name} | {balanced_mean(ratios):.3f} | {balanced_mean(hard):.3f} "
            f"| {np.median(values):.4f} | {np.sum(values < 1)}–{np.sum(values > 1)} "
            f"| {self.members(name):.1f} | {balanced_mean(self.ratios(name, 'cost', rival)):.2f} |"
        )


def report(comparison: Comparison) -> None:
    print(f"Nearly separable: {', '.join(comparison.separable) or 'none'}\n")
    print("| method | mean | mean, not separable | median | wins–losses | members | cost |")
    print("|---" * 7 + "|")
    for name in comparison.outcomes:
        print(comparison.row(name))
    print("\nAs ratios to one greedy pass under the same limits:")
    print(comparison.row(SEARCH, GREEDY))
    print(comparison.row(QUARTER, GREEDY_QUARTER))
    print(f"\n{DEFAULT}, by task and metric:")
    ratios = comparison.ratios(DEFAULT)
    for group in sorted({key[1:] for key in ratios}):
        values = [ratio for key, ratio in ratios.items() if key[1:] == group]
        print(
            f"{' '.join(group)}: mean {gmean(values):.3f}, median {np.median(values):.3f}, "
            f"worst {max(values):.3f}"
        )


def draw(comparison: Comparison, path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    curve = sorted([DEFAULT, *(f"auto, price {p}" for p in PRICES)], key=comparison.members)
    marks = {DEFAULT: "o", PEER: "s", SINGLE: "^", "eprl": "v", "lattice": "D"}
    averages = {"Geometric mean": balanced_mean, "Median": lambda r: np.median(list(r.values()))}
    for axes, (title, average) in zip(figure.subplots(1, 2), averages.items(), strict=True):
        points = {
            name: (comparison.members(name), average(comparison.ratios(name)))
            for name in comparison.outcomes
        }
        axes.axhline(1, color="0.8", linewidth=1)
        axes.plot(*np.transpose([points[name] for name in curve]), ".-", label="auto, by price")
        for colour, (name, mark) in enumerate(marks.items()):
            if name in points:
                axes.plot(*points[name], mark, color=f"C{colour}", markersize=8, label=name)
        axes.set(title=title, xscale="log", xlabel="members", ylabel="held-out loss ÷ AutoGluon's")
        axes.set_xticks([1, 2, 3, 5, 10, 20], ["1", "2", "3", "5", "10", "20"])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with libraries/, outside/ and apis/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the splits")
    parser.add_argument(
        "--paper-seconds",
        type=float,
        default=0.2,
        help="processor time for each eprl and lattice run; 0 leaves them out",
    )
    parser.add_argument("--plot", type=Path, help="where to draw loss against members")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    arguments = parser.parse_args()
    warm_up()
    data, seeds, found = arguments.data, arguments.seeds, libraries(arguments.data)
    if "autogluon" in arguments.only:
        beside_autogluon(found, arguments)
    if "few-rows" in arguments.only:
        hard_cases.print_few_rows(found, seeds)
    if "dominant" in arguments.only:
        hard_cases.print_dominant(found)
    if "outside" in arguments.only and data and (data / "outside").is_dir():
        hard_cases.print_outside(data / "outside", seeds)
    if "corrections" in arguments.only:
        hard_cases.print_corrections(found, data, seeds)


def beside_autogluon(found: dict[str, Library], arguments: argparse.Namespace) -> None:
    cases = [
        Case(name, metric, *split)
        for name, library in found.items()
        for split in splits(library, arguments.seeds)
        for metric in METRICS[library.task]
    ]
    outcomes = measure(cases, arguments.paper_seconds)
    if arguments.data and (recorded := arguments.data / "autogluon.csv").exists():
        check_peer(recorded, cases, outcomes)
    comparison = Comparison(cases, outcomes)
    report(comparison)
    if arguments.plot:
        draw(comparison, arguments.plot)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
