"""The parts of the quality benchmark on few rows, a dominant model, and other people's libraries.

Every answer is the `best` of a whole default job, as a platform would deploy it.

Greedy selection is `forward_selection` with 25 rounds on the metric being scored. For few rows, the
selection halves are cut to a stratified sample and the test halves stay whole.

For a dominant model, each library is cut to its best model and nine random ones from its weaker
half. The best model is chosen on all rows, so `best_single`, which sees only a few, can lose to it.

An outside library with times is split into its earlier and later half, with a gap of the longest
forecast horizon. One with groups is split by group, and the rest at random. flusight_trend drifts,
so its ratios swing with the date of the split.

The outside predictions are from Lago, Marcjasz, De Schutter and Weron (electricity prices, 2021),
the CDC's FluSight hub and its teams, NIST's JARVIS-Leaderboard and its contributors, the M3
competition (Makridakis and Hibon 2000), TIGER-AI-Lab's MMLU-Pro, and Plaut's results on WinoGrande.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from benchmarks.halves import METRICS, balanced_mean, finish, load, loss, predict, splits
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS

FEW_ROWS = (80, 250)
DOMINANT_ROWS = (100, 300)
DOMINANT_SEEDS = range(10)
WEAK_MODELS = 9


def held_out(selection: Library, test: Library, metric: str, **spec) -> tuple[float, int]:
    """The loss and the size of what a job answers."""
    recipe = finish(selection, metric=metric, **spec).best.ensemble
    return loss(metric, predict(recipe, test), test.labels), recipe.size


def against_greedy(cases, metrics) -> dict[tuple, np.ndarray]:
    """By library, task and metric: our mean loss and size, above those of greedy selection."""
    runs = defaultdict(list)
    for name, selection, test in cases:
        for metric in metrics(selection):
            ours = held_out(selection, test, metric)
            greedy = held_out(selection, test, metric, method="forward_selection")
            runs[name, test.task, metric].append([ours, greedy])
    return {key: np.mean(values, 0) for key, values in runs.items()}


def print_few_rows(libraries: dict[str, Library], seeds: list[int]) -> None:
    print("\n| rows | loss, mean | median | wins–losses | members | greedy's members |")
    print("|---" * 6 + "|")
    for rows in FEW_ROWS:
        cases = (
            (name, sample(selection, rows, seed), test)
            for name, library in libraries.items()
            for seed, selection, test in splits(library, seeds)
        )
        means = against_greedy(cases, lambda library: METRICS[library.task])
        ratios = {key: mean[0, 0] / mean[1, 0] for key, mean in means.items()}
        values, sizes = np.array(list(ratios.values())), np.mean(list(means.values()), 0)[:, 1]
        print(
            f"| {rows} | {balanced_mean(ratios):.3f} | {np.median(values):.3f} "
            f"| {np.sum(values < 1)}–{np.sum(values > 1)} | {sizes[0]:.1f} | {sizes[1]:.1f} |"
        )


def sample(library: Library, rows: int, seed: int) -> Library:
    """Some of the rows, with each class in its proportion."""
    order = np.random.default_rng([seed, rows]).permutation(library.rows)
    if library.classes:
        order = order[library.labels[order].argsort(kind="stable")]
    chosen = np.linspace(0, library.rows - 1, min(rows, library.rows)).round().astype(int)
    return library.take(np.sort(order[chosen]))


def print_dominant(libraries: dict[str, Library]) -> None:
    print("\n| rows | answer | loss, mean | the libraries' three highest medians |")
    print("|---" * 4 + "|")
    for rows in DOMINANT_ROWS:
        ratios = defaultdict(lambda: defaultdict(list))
        for name, library in libraries.items():
            metric = TASKS[library.task].loss
            for seed, selection, test in dominated(library, metric):
                few = sample(selection, rows, seed)
                best = loss(metric, test.predictions[0], test.labels)
                for method in ("auto", "best_single"):
                    ours, _ = held_out(few, test, metric, method=method)
                    ratios[method][name].append(ours / best)
        for method, by_library in ratios.items():
            medians = sorted((np.median(r), name) for name, r in by_library.items())
            highest = ", ".join(f"{name} {median:.3f}" for median, name in medians[:-4:-1])
            mean = gmean(np.concatenate(list(by_library.values())))
            print(f"| {rows} | `{method}` | {mean:.3f} | {highest} |")


def dominated(library: Library, metric: str) -> Iterator[tuple[int, Library, Library]]:
    """Halves of the library, cut to its best model on all rows and some from its weaker half."""
    order = np.argsort([loss(metric, p, library.labels) for p in library.predictions])
    for seed in DOMINANT_SEEDS:
        weak = np.random.default_rng(seed).permutation(order[len(order) // 2 :])[:WEAK_MODELS]
        kept = [order[0], *weak]
        names = tuple(library.models[m] for m in kept)
        costs = {name: library.costs[name] for name in names}
        cut = replace(library, models=names, predictions=library.predictions[kept], costs=costs)
        yield from splits(cut, [seed])


def print_outside(folder: Path, seeds: list[int]) -> None:
    def metrics(library: Library) -> tuple[str, ...]:
        hard_labels = library.classes and np.isin(library.predictions, (0, 1)).mean() > 0.8
        return ("accuracy",) if hard_labels else METRICS[library.task]

    means = against_greedy(outside_cases(folder, seeds), metrics)
    print("\n| library | metric | loss | members | greedy's members |")
    print("|---" * 5 + "|")
    ratios = defaultdict(list)
    for (name, _, metric), ((ours, size), (greedy, its_size)) in means.items():
        ratios[name].append(ours / greedy)
        print(f"| {name} | {metric} | {ours / greedy:.3f} | {size:.1f} | {its_size:.1f} |")
    print(f"| mean of the libraries | | {gmean([gmean(r) for r in ratios.values()]):.3f} | | |")


def print_corrections(libraries: dict[str, Library], data: Path | None, seeds: list[int]) -> None:
    """Each multiclass answer's loss, as a ratio to that of its blend without a correction."""
    cases = [(name, *pair) for name, own in libraries.items() for _, *pair in splits(own, seeds)]
    for folder in ("outside", "apis") if data else ():
        cases += outside_cases(data / folder, seeds)
    runs = defaultdict(list)
    for name, selection, test in cases:
        if test.task != "multiclass":
            continue
        for metric in METRICS[test.task]:
            recipe = finish(selection, metric=metric, estimate=False).best.ensemble
            blend = replace(recipe, correction=None)
            ours, plain = (loss(metric, predict(r, test), test.labels) for r in (recipe, blend))
            runs[name, metric].append((ours / plain, recipe != blend))
    print("\n| library | metric | loss | splits with a correction |")
    print("|---" * 4 + "|")
    for (name, metric), own in runs.items():
        ratios, used = zip(*own, strict=True)
        print(f"| {name} | {metric} | {gmean(ratios):.3f} | {sum(used)} of {len(used)} |")


def outside_cases(folder: Path, seeds: list[int]) -> Iterator[tuple[str, Library, Library]]:
    """Each library in halves: by time if it has times, else by group, else at random."""
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            if str(file["task"]) not in METRICS:  # Quantiles have a benchmark of their own.
                continue
            days, weeks_ahead = file.get("time"), file.get("horizon", np.zeros(1))
        library = load(path)
        if days is not None:
            # A label is known only after its horizon, so the test rows start that much later.
            middle = days[library.times < (library.times.max() + 1) // 2].max()
            sides = [(days <= middle, days > middle + 7 * weeks_ahead.max())]
        elif library.groups is not None:
            count = library.groups.max() + 1
            odd = [np.random.default_rng(s).permutation(count)[library.groups] % 2 for s in seeds]
            sides = [(side == 0, side == 1) for side in odd]
        else:
            yield from ((path.stem, *halves) for _, *halves in splits(library, seeds))
            continue
        for pair in sides:
            yield path.stem, *(library.take(np.flatnonzero(side)) for side in pair)
