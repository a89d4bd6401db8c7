"""How long a scikit-learn classifier takes to predict, as a fixed ensemble and as a cascade.

Usage: python -m benchmarks.cascade_prediction [--seeds 3]

The data is scikit-learn's digits, with a third held out. The held-out rows are repeated to make
the timed batch, and the time is that of the processor, on one thread.

A lone row gains little or nothing, because each call to a model has a fixed cost. The search sees
measured times, so the cascades differ from run to run.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.timing import heading, row, timed
from qprune import EnsembleSelectionClassifier

BATCH_ROWS, SINGLE_ROWS = 10_000, 100
BUDGET = 1 / 3
"""Of the cost of `auto`'s ensemble."""
MODELS = [
    ("linear", LogisticRegression(C=10, max_iter=500)),
    ("bayes", GaussianNB(var_smoothing=0.05)),
    ("neighbours", KNeighborsClassifier(3)),
    ("forest", RandomForestClassifier(100)),
    ("trees", ExtraTreesClassifier(200)),
    ("svm", SVC(C=10)),
]


def measure(ensemble, X, y):
    """The error rate, the models deployed, and microseconds a row in a batch and one at a time."""
    batch = np.resize(X, (BATCH_ROWS, X.shape[1]))
    together, _ = timed(partial(ensemble.predict, batch), 3, time.process_time)
    alone, _ = timed(
        lambda: [ensemble.predict(one[None]) for one in X[:SINGLE_ROWS]], 1, time.process_time
    )
    errors = np.mean(ensemble.predict(X) != y)
    return errors, ensemble.recipe_.size, 1e6 * together / BATCH_ROWS, 1e6 * alone / SINGLE_ROWS


def compare(seed):
    """Each way's figures on one split."""
    X, y = load_digits(return_X_y=True)
    X, X_new, y, y_new = train_test_split(X / 16, y, test_size=1 / 3, stratify=y, random_state=seed)

    def fitted(**arguments):
        ensemble = EnsembleSelectionClassifier(
            MODELS, metric="accuracy", cv=3, random_state=seed, **arguments
        )
        return ensemble.fit(X, y)

    before = fitted()
    budget = BUDGET * before.recipe_.cost
    ensembles = {
        "`auto`": before,
        "`cascade`": fitted(method="cascade"),
        "`auto`, a third of the cost": fitted(max_cost=budget),
        "`cascade`, a third of the cost": fitted(method="cascade", max_cost=budget),
    }
    return {name: measure(ensemble, X_new, y_new) for name, ensemble in ensembles.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    warnings.filterwarnings("ignore", "qprune: ")
    with threadpool_limits(1):
        splits = [compare(seed) for seed in range(parser.parse_args().seeds)]
    heading("method", "held-out errors", "models", "µs a row in a batch", "µs for one row")
    for name in splits[0]:
        errors, size, together, alone = np.mean([split[name] for split in splits], 0)
        row(name, f"{errors:.2%}", f"{size:.1f}", f"{together:.1f}", f"{alone:,.0f}")


if __name__ == "__main__":
    main()
