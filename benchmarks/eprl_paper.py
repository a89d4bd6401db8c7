"""Table 2 and the anytime figure of Partalas et al. (2006), on Weka's predictions in `uci/`.

Departures from the paper:

- The predictions come from Weka 3.6.14 with other folds. The paper names no version or seed.
- It does not say what its rewards are measured on. We use an inner 10-fold cross-validation.
- Learners have Weka's defaults, but for the paper's Laplace smoothing and kernel estimator. To save
  time, the perceptron has 5 inner folds on colic and soybean, and 100 epochs on soybean, where the
  RBF network has 5 inner folds and 50 iterations. Probabilities are rounded to four decimals.
- Wine is the usual set of 3 classes. The paper's Table 1 repeats zoo's row for it.
- The tie-break of a vote, the t-tests of EV and the trees of SMT are qprune's own.
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from qprune.engine.library import Library
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise

PAPER = {
    "hepatitis": (0.8379, 0.8383, 0.8383, 0.8614),
    "heart-c": (0.8300, 0.8442, 0.8172, 0.8170),
    "colic": (0.8290, 0.8452, 0.8535, 0.8481),
    "iris": (0.9533, 0.9533, 0.9467, 0.9533),
    "labor": (0.9100, 0.9433, 0.9267, 0.9667),
    "ionosphere": (0.9402, 0.9147, 0.9232, 0.9203),
    "diabetes": (0.7603, 0.7720, 0.7681, 0.7759),
    "soybean": (0.9254, 0.9254, 0.9444, 0.9415),
    "vote": (0.9586, 0.9518, 0.9563, 0.9542),
    "wine": (0.9663, 0.9722, 0.9889, 0.9722),
    "zoo": (0.9509, 0.9409, 0.9609, 0.9609),
}
PAPER_COLUMNS = ("SMT", "ES", "EV", "EPRL policy")
COLUMNS = (*PAPER_COLUMNS, "EPRL best", "vote of all")
EPISODES = range(250, 2001, 250)
FOLDS = 10


def load(path: Path, part: str, fold: int) -> Library:
    with np.load(path) as file:
        p, classes = file[f"{part}_{fold}"], tuple(file["classes"].tolist())
        return Library(
            task="binary" if len(classes) == 2 else "multiclass",
            models=tuple(file["models"].tolist()),
            classes=classes,
            predictions=np.ascontiguousarray(p[..., 1] if len(classes) == 2 else p),
            labels=file[f"{part}_labels_{fold}"],
            values="probabilities",
        )


def one_fold(path: Path, fold: int, seeds: int) -> dict[str | int, np.ndarray]:
    """[seeds, (test accuracy, size)] for each column, and for the policy by episodes."""
    library, test = load(path, "val", fold), load(path, "test", fold)
    summary = summarise(library)

    def finished(method, seed=0, checkpoint=None, **params):
        spec = resolve(Spec(method=method, params=params, metric="accuracy", seed=seed), summary)
        run = Run(library, spec, summary=summary, checkpoint=checkpoint)
        while not run.done:
            run.advance()
        return run

    def tested(snapshot):
        recipe = snapshot.ensemble
        combined = recipe.combine(dict(zip(test.models, test.predictions, strict=True)))
        right = recipe.decide(combined) == np.array(test.classes)[test.labels]
        return right.mean(), recipe.size

    found = {
        "SMT": [tested(finished("model_tree_stacking").result().best)] * seeds,
        "ES": [tested(finished("best_single").result().best)] * seeds,
        "EV": [tested(finished("effective_voting", seed).result().best) for seed in range(seeds)],
        "vote of all": [tested(finished("all_models", combiner="vote").result().best)] * seeds,
    }
    for seed in range(seeds):
        checkpoint = None
        for episodes in EPISODES:
            run = finished("eprl", seed, checkpoint, episodes=episodes)
            checkpoint, result = run.checkpoint(), run.result()
            found.setdefault(episodes, []).append(tested(result.policy))
        found.setdefault("EPRL best", []).append(tested(result.best))
    found["EPRL policy"] = found[EPISODES[-1]]
    return {key: np.array(values) for key, values in found.items()}


def geometric_mean(values):
    return np.exp(np.log(values).mean(0))


def print_table(accuracy, sizes) -> None:
    def row(name, cells):
        print(f"| {name} | {' | '.join(cells)} |")

    def beside(name, ours, theirs):
        cells = [f"{value:.4f}" for value in ours]
        row(name, [f"{c} ({t:.4f})" for c, t in zip(cells, theirs, strict=False)] + cells[4:])

    row("set", COLUMNS)
    row("---", ["---"] * len(COLUMNS))
    for i, (name, theirs) in enumerate(PAPER.items()):
        beside(name, [accuracy[column][i].mean() for column in COLUMNS], theirs)
    means = [geometric_mean(accuracy[column]) for column in COLUMNS]
    beside("**geometric mean**", np.mean(means, 1), geometric_mean(list(PAPER.values())))
    row("range over seeds", [f"{m.min():.4f}–{m.max():.4f}" if np.ptp(m) else "" for m in means])
    row("members", [f"{sizes[column].mean():.1f}" for column in COLUMNS])
    curve = (f"{n}: {accuracy[n].mean():.4f}" for n in EPISODES)
    print("\nThe policy's mean accuracy by episodes:", ", ".join(curve))


def draw(accuracy, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    curves = np.array([accuracy[episodes].mean(0) for episodes in EPISODES])
    axes.fill_between(EPISODES, curves.min(1), curves.max(1), alpha=0.15, label="range over seeds")
    axes.plot(EPISODES, curves.mean(1), "o-", label="EPRL policy")
    for i, column in enumerate(("vote of all", "EV", "SMT", "ES")):
        style = ("-", "--", "-.", ":")[i]
        axes.axhline(accuracy[column].mean(), color=f"C{i + 1}", linestyle=style, label=column)
    axes.set(xlabel="episodes", ylabel="mean test accuracy over 11 sets", xticks=EPISODES)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds uci/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--images", type=Path, default=Path(__file__).parents[1] / "docs/images")
    args = parser.parse_args()
    paths = [args.data / "uci" / f"{name}.npz" for name in PAPER]
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"--data lacks {', '.join(missing)}")

    folds = Parallel(args.jobs)(
        delayed(one_fold)(path, fold, args.seeds) for path in paths for fold in range(FOLDS)
    )
    accuracy, sizes = {}, {}  # each [sets, seeds]
    for key in folds[0]:
        by_set = np.reshape([fold[key] for fold in folds], (len(paths), FOLDS, -1, 2)).mean(1)
        accuracy[key], sizes[key] = by_set[..., 0], by_set[..., 1]
    print_table(accuracy, sizes)
    draw(accuracy, args.images / "eprl-anytime.png")
    if geometric_mean(accuracy["EPRL policy"]).mean() <= geometric_mean(accuracy["ES"]).mean():
        raise SystemExit("The policy is not ahead of the best single model.")


if __name__ == "__main__":
    main()
