"""Time qprune beside its peers, in one run, on the same arrays and one thread.

Our time is the result's `search_seconds`, as the median of up to 15 runs. AutoGluon's is
`EnsembleSelection.fit` with 25 rounds, and much of it is overhead. "numpy greedy" is the same
rounds with each as one array operation; it returns no recipe and takes no row weights. The two
`lattice` searches break near-ties differently, so they do not fit quite the same subsets.
"""

import argparse
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import precision_recall_curve
from threadpoolctl import threadpool_limits

import qprune
from benchmarks import autogluon_peer, greedy_peer, scaling
from benchmarks.timing import duration, heading, row, searched, timed
from qprune.engine.run.warmup import warm_up
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from tests import twins

METRICS = ("roc_auc", "accuracy", "log_loss", "rmse")
LIBRARIES = {"credit180": METRICS, "magic1000": METRICS, "libraries/satimage": METRICS[1:3]}


@cache
def load(data, name):
    library = read_values(data / f"{name}.npz", None, Options()).library
    return library.take(np.arange(6000)) if name == "credit180" else library


def case(data, name, metric):
    library = load(data, name)
    if metric != "rmse":
        return library
    labels = library.labels.astype(float)
    return replace(library, task="regression", classes=(), values=None, labels=labels)


@cache
def autogluon(data, name, metric):
    library = case(data, name, metric)
    question = autogluon_peer.Question(library.predictions, library.labels, library.task, metric)
    # One fit that takes seconds is steady. A quick one is timed three times.
    answers = autogluon_peer.select([question], cached=False)
    if answers[0].seconds < 1:
        answers += [autogluon_peer.select([question], cached=False)[0] for _ in range(2)]
    return sorted(answers, key=lambda answer: answer.seconds)[len(answers) // 2]


def auto(data):
    heading("library", "metric", "`auto`", "AutoGluon", "ratio", "numpy greedy", "ratio")
    for name, metrics in LIBRARIES.items():
        ratios, label = [], Path(name).name
        for metric in metrics:
            library, peer = case(data, name, metric), autogluon(data, name, metric).seconds
            ours = searched(library, 15, metric=metric)[0]
            given = library.predictions, library.labels
            plain = timed(partial(greedy_peer.numpy_greedy, *given, metric))[0]
            ratios.append((peer / ours, plain / ours))
            times, (a, b) = map(duration, (ours, peer, plain)), ratios[-1]
            row(label, metric, next(times), next(times), f"{a:.0f}×", next(times), f"{b:.1f}×")
        a, b = gmean(ratios)
        row(label, "**geometric mean**", "", "", f"**{a:.0f}×**", "", f"**{b:.1f}×**")
    heading("the floor", "one Gram product", "one pass over memory")
    for name in LIBRARIES:
        p = load(data, name).predictions
        p = p.reshape(len(p), -1)
        gram, sweep = (timed(partial(np.matmul, p, right), 15)[0] for right in (p.T, p[0]))
        row(Path(name).name, duration(gram), duration(sweep))


def folds(data):
    heading("library", "metric", "`auto` with its estimate", "greedy with five folds", "ratio")
    for name, metrics in LIBRARIES.items():
        for metric in metrics:
            library = case(data, name, metric)
            given = library.predictions, library.labels
            ours = timed(partial(qprune.select, *given, task=library.task, metric=metric), 5)[0]
            peer = timed(partial(greedy_peer.with_folds, library, metric), 3)[0]
            row(Path(name).name, metric, duration(ours), duration(peer), f"{peer / ours:.1f}×")


def forward(data):
    heading("metric", "`forward_selection`", "AutoGluon", "ratio", "same members")
    for metric in METRICS:
        library, peer = case(data, "credit180", metric), autogluon(data, "credit180", metric)
        ours, run = searched(library, 3, method="forward_selection", metric=metric)
        members = {library.models.index(m.model) for m in run.result().best.ensemble.members}
        ratio, same = f"{peer.seconds / ours:.0f}×", members == set(peer.members)
        row(metric, duration(ours), duration(peer.seconds), ratio, "yes" if same else "no")


def eprl(data):
    library = load(data, "credit180")
    reward = cache(partial(twins.vote_accuracy, library))
    plain, (_, policy) = timed(lambda: twins.eprl(reward, len(library.models), episodes=2000))
    ours, run = searched(library, 3, method="eprl")
    same = [m.model for m in run.result().policy.ensemble.members] == [
        library.models[m] for m in policy
    ]
    heading("`eprl`", "plain numpy", "ratio", "same policy")
    row(duration(ours), duration(plain), f"{plain / ours:.0f}×", "yes" if same else "no")


def lattice(data, steps=500_000):
    library = load(data, "credit180")

    @cache
    def fmax(subset):
        if not subset:
            return 0.0
        p = twins.logistic(library, sorted(subset), max_iter=1000)
        precision, recall, _ = precision_recall_curve(library.labels, p)
        return (2 * precision * recall / np.maximum(precision + recall, 1e-300)).max()

    # Processor time, since the peer takes minutes, in which the machine may have other work.
    spec = {"method": "lattice", "params": {"steps": steps, "patience": None}}
    ours, (_, run) = timed(lambda: searched(library, **spec), clock=time.process_time)
    peer = partial(twins.lattice, fmax, len(library.models), steps=steps)
    plain = timed(peer, clock=time.process_time)[0]
    fits = run.progress.states, fmax.cache_info().currsize
    heading("`lattice`", "subsets", "scikit-learn", "subsets", "ratio")
    row(duration(ours), fits[0], duration(plain), fits[1], f"{plain / ours:.0f}×")


def scale(_):
    scaling.report()


PARTS = {part.__name__: part for part in (auto, folds, forward, eprl, lattice, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of real libraries")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    warm_up()
    with threadpool_limits(1):
        for part in arguments.only:
            PARTS[part](arguments.data)


if __name__ == "__main__":
    main()
