"""How often the estimate's verdict is right: in simulated worlds, and on real libraries."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.halves import METRICS, finish, libraries, loss, predict, splits
from qprune.engine.library import Library
from qprune.engine.results import Result

NEW_ROWS = 20_000
WORLDS = {
    "no gain: one model far ahead": [0.0] + [0.7] * 19,
    "no gain: close runners-up": [0.0] + [0.15] * 19,
    "no gain: near copies": [0.0] + [0.03] * 19,
    "small gain": [0.3] * 20,
    "clear gain": [0.8] * 20,
}
"""Each model's noise around the true log-odds or mean. Nothing can beat a model with none."""


def simulate(noise: list[float], metric: str, rows: int, random) -> tuple[Library, np.ndarray]:
    """A library, and each row's true probability or mean."""
    truth = 1.5 * random.standard_normal(rows)
    values = truth + np.array(noise)[:, None] * random.standard_normal((len(noise), rows))
    models = tuple(f"model_{m}" for m in range(len(noise)))
    if metric == "rmse":
        return Library("regression", models, (), values, random.normal(truth)), truth
    labels = random.binomial(1, expit(truth))
    library = Library("binary", models, ("no", "yes"), expit(values), labels, "probabilities")
    return library, expit(truth)


def expected_loss(metric: str, predicted: np.ndarray, truth: np.ndarray) -> float:
    """The loss with the labels' noise integrated out."""
    if metric == "rmse":
        return np.sqrt(1 + np.mean((predicted - truth) ** 2))
    return -np.mean(truth * np.log(predicted) + (1 - truth) * np.log1p(-predicted))


def contenders(result: Result, new: Library) -> tuple[np.ndarray, np.ndarray]:
    """What the chosen ensemble and the best single model at upload predict for new rows."""
    single = new.models.index(result.baselines.best_single.model)
    return predict(result.best.ensemble, new), new.predictions[single]


def print_simulation(runs: int, rows: int) -> None:
    print(f"\n{rows} rows\n")
    print("| world | metric | true gain | better | worse | interval covers the gain |")
    print("|---" * 6 + "|")
    for number, (world, noise) in enumerate(WORLDS.items()):
        for metric in ("log_loss", "rmse"):
            new, truth = simulate(noise, metric, NEW_ROWS, np.random.default_rng([0, number]))
            verdicts, covered, gains = Counter(), 0, []
            for seed in range(runs):
                library, _ = simulate(noise, metric, rows, np.random.default_rng([1, number, seed]))
                result = finish(library, metric=metric, seed=seed)
                ours, single = (expected_loss(metric, p, truth) for p in contenders(result, new))
                low, high = result.estimate.interval
                verdicts[result.estimate.verdict] += 1
                covered += low - 1e-12 <= single - ours <= high + 1e-12
                gains.append(1 - ours / single)
            print(
                f"| {world} | {metric} | {np.mean(gains):.2%} | {verdicts['better'] / runs:.1%} "
                f"| {verdicts['worse'] / runs:.1%} | {covered / runs:.1%} |",
                flush=True,
            )


def print_real(data: Path | None) -> None:
    signs = defaultdict(Counter)
    for library in libraries(data).values():
        for seed, selection, test in splits(library, [0, 1, 2]):
            for metric in METRICS[library.task]:
                result = finish(selection, metric=metric, seed=seed)
                ours, single = (loss(metric, p, test.labels) for p in contenders(result, test))
                signs[result.estimate.verdict][np.sign(single - ours)] += 1
    print("\n| verdict | runs | ensemble wins on the test half | ties | loses |")
    print("|---" * 5 + "|")
    for verdict in ("better", "unclear", "worse"):
        count = signs[verdict]
        print(f"| {verdict} | {count.total()} | {count[1]} | {count[0]} | {count[-1]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with libraries/*.npz")
    parser.add_argument("--runs", type=int, default=100, help="for each world and metric")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000], help="of a simulation")
    parser.add_argument("--only", choices=["simulated", "real"], help="default: both parts")
    arguments = parser.parse_args()
    if arguments.only != "real":
        for rows in arguments.rows:
            print_simulation(arguments.runs, rows)
    if arguments.only != "simulated":
        print_real(arguments.data)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
