"""Reproduce Figures 4 and 5 of Stanescu and Pandey with the parts of `qprune compare`.

Departures from the paper, with whose text we compare, since we read no values off its plots:

- `credit180` is one 60/20/20 split, where the paper rotates five, so its repeats vary only the
  pools and the seed. Its ten bags have 4,000 rows each, about half of a full balanced bag, and 23
  features where the paper counts 24.
- The paper names six of its 18 learners, and the rest follow the authors' `lens-2017`. Ours are
  from Weka 3.6.14, with SPegasos in place of SGD and Logistic without conjugate gradients.
- The other libraries hold scikit-learn and LightGBM models, trained without balanced bags. Each
  repeat halves their 600 to 4,000 rows afresh.
- Fmax is for the class whose name sorts last. Where that is the common class, all are close to 1.
- The paper gives no strength for its logistic penalties. We use C = 1.
"""

import argparse
from pathlib import Path

import numpy as np

from qprune.cli.compare import parse_method, read_libraries
from qprune.cli.output import console, make_folder
from qprune.compare.report import check_unused, print_results, write_results
from qprune.compare.results import Results
from qprune.compare.trials import Protocol, choose_methods, run_trials

EXPLORATIONS = ("random", "cosine", "correlation", "euclidean", "yule", "kappa")
SEARCHES = [f"lattice:exploration={exploration}" for exploration in EXPLORATIONS]
L2 = "stacking:penalty=l2"
METHODS = ["best_single", L2, "stacking:penalty=l1", *SEARCHES]
VALIDATION_ROWS = 6000


def run(libraries, methods, protocol, jobs):
    specs = choose_methods({text: parse_method(text) for text in methods}, "fmax", libraries)
    return run_trials(libraries, specs, protocol, jobs)


def check_credit(credit, jobs):
    """Is each exploration within 0.01 of L2 stacking, with fewer than half the models?"""
    models = len(credit["credit180"].models)
    protocol = Protocol(repeats=5, pool_step=models, selection_rows=VALIDATION_ROWS, pick="policy")
    trials = run(credit, [L2, *SEARCHES], protocol, jobs)
    means = {
        method: np.mean([(t.test_score, t.size) for t in trials if t.method == method], axis=0)
        for method in (L2, *SEARCHES)
    }
    print("credit180, all models, seeds 0 to 4: test Fmax, gap to L2 stacking, members")
    for method, (score, size) in means.items():
        gap = score - means[L2][0]
        verdict = "" if method == L2 else "holds" if gap > -0.01 and size < models / 2 else "FAILS"
        print(f"{method:32} {score:.4f} {gap:+.4f} {size:6.1f}  {verdict}", flush=True)


def areas(curves, method):
    return np.array([own[method].area.value for own in curves.values()])


def print_claims(results):
    """The figures behind the paper's claims that its two plots do not show."""
    outcomes = {
        method: [(t.test_score, t.size) for t in results.trials if t.method == method]
        for method in METHODS
    }
    print("\nMean auEPC, mean auESC, libraries ahead of best_single, trials that end as random's")
    for method in METHODS:
        scores, sizes = areas(results.scores, method), areas(results.sizes, method)
        ahead = scores > areas(results.scores, "best_single")
        same = np.equal(outcomes[method], outcomes[SEARCHES[0]]).all(1).mean()
        score, size = scores.mean(), sizes.mean()
        print(f"{method:32} {score:.4f} {size:.3f} {ahead.sum():3} of {len(ahead)} {same:5.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="has credit180.npz, libraries/")
    parser.add_argument("--out", type=Path, default=Path("comparison"))
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    make_folder(args.out)
    check_unused(args.out)

    paths = [args.data / "credit180.npz", *sorted((args.data / "libraries").glob("*.npz"))]
    libraries = read_libraries(paths)
    credit = {"credit180": libraries.pop("credit180")}
    binary = {name: library for name, library in libraries.items() if library.task == "binary"}
    check_credit(credit, args.jobs)

    protocol = Protocol(repeats=args.repeats, pick="policy")
    trials = run(credit, METHODS, protocol._replace(selection_rows=VALIDATION_ROWS), args.jobs)
    trials += run(binary, METHODS, protocol, args.jobs)
    # Figure 5 ranks the ensembles alone.
    results = Results(trials, unranked=["best_single"])
    write_results(args.out, results)
    print_results(console(), results)
    print_claims(results)


if __name__ == "__main__":
    main()
