"""`auto` on quantile forecasts, against greedy selection, the best single model and the mean.

Each method chooses on the first half of a hub's cutoffs. The next three are left out, and it is
scored on the rest. The other splits choose on the first 30, 40, 60 and 70%. The hubs are the CDC's
FluSight and COVID-19 hubs, and the defaults were chosen with them in view.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import gmean, norm
from sklearn.metrics import mean_pinball_loss
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.halves import finish, load, predict
from qprune.engine.library import Library

HUBS = ("flusight_2425", "covidhub_2526")
GAP = 3
"""Weekly cutoffs that are left out after the selection rows, whose last targets fall in them."""
OTHER_SHARES = (0.3, 0.4, 0.6, 0.7)
METHODS = ("forward_selection", "auto", "best_single", "all_models")
KINDS = ("even", "one dominates", "some are wild", "many models", "few rows")
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)

Split = tuple[Library, Library]


def forward(library: Library, share: float) -> Split:
    """The first cutoffs to select on, and those after the gap to test on."""
    end = round(share * (library.times.max() + 1))
    selection, test = library.times < end, library.times >= end + GAP
    return library.take(np.flatnonzero(selection)), library.take(np.flatnonzero(test))


def simulated(kind: str, seed: int, many: int = 60) -> Split:
    """Series of very different sizes, and models whose errors persist and are partly shared."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    models, series = many if kind == "many models" else 12, 5 if kind == "few rows" else 40
    shape = (models, 100, series)
    skill = random.uniform(0.4, 1.5, (models, 1, 1))
    if kind == "one dominates":
        skill += 1
        skill[0] = 0.1
    families = random.normal(size=(4, *shape[1:]))[random.integers(4, size=models)]
    by_cutoff = random.normal(size=(*shape[:2], 1))
    by_series = random.normal(size=(models, 1, series))
    errors = skill * (0.6 * (families + random.normal(size=shape)) + 0.4 * (by_cutoff + by_series))
    spreads = np.hypot(1, skill) * random.lognormal(0, 0.3, skill.shape)
    predictions = errors[..., None] + spreads[..., None] * norm.ppf(LEVELS)
    if kind == "some are wild":
        predictions[:3] *= np.where(random.random((3, *shape[1:], 1)) < 0.02, 1e4, 1)
    sizes = random.lognormal(0, 1, series)
    library = Library(
        task="quantile",
        models=tuple(f"m{m}" for m in range(models)),
        classes=(),
        predictions=((10 + predictions) * sizes[:, None]).reshape(models, -1, len(LEVELS)),
        labels=((10 + 0.8 * random.standard_t(5, shape[1:])) * sizes).ravel(),
        times=np.arange(shape[1]).repeat(series),
        groups=np.tile(np.arange(series), shape[1]),
        quantiles=LEVELS,
    )
    return forward(library, 0.15)


def pinball(predicted: np.ndarray, test: Library) -> float:
    by_level = zip(predicted.T, test.quantiles, strict=True)
    return float(np.mean([mean_pinball_loss(test.labels, p, alpha=a) for p, a in by_level]))


def cases(data: Path | None, seeds: int) -> Iterator[tuple[str, list[Split]]]:
    if data is not None:
        hubs = {name: load(data / "outside" / f"{name}.npz") for name in HUBS}
        yield from ((name, [forward(hub, 0.5)]) for name, hub in hubs.items())
        for name, hub in hubs.items():
            yield f"{name}, other splits", [forward(hub, share) for share in OTHER_SHARES]
    for kind in KINDS:
        yield f"simulated: {kind}", [simulated(kind, seed) for seed in range(seeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"has outside/, with {' and '.join(HUBS)}")
    parser.add_argument("--seeds", type=int, default=5, help="simulated libraries of each kind")
    parser.add_argument("--no-estimate", action="store_true", help="quicker, and never falls back")
    arguments = parser.parse_args()
    estimate = False if arguments.no_estimate else None
    print("Test pinball loss (members). After the first method, as a ratio to its loss.\n")
    print("| library |", " | ".join(METHODS), "|\n|---|" + "---|" * len(METHODS))
    for name, splits in cases(arguments.data, arguments.seeds):
        losses, sizes = np.empty((2, len(METHODS), len(splits)))
        for i, method in enumerate(METHODS):
            for j, (selection, test) in enumerate(splits):
                recipe = finish(selection, method=method, estimate=estimate).best.ensemble
                losses[i, j], sizes[i, j] = pinball(predict(recipe, test), test), recipe.size
        greedy, *others = gmean(losses, axis=1)
        figures = [f"{greedy:.4f}", *(f"{loss / greedy:.3f}" for loss in others)]
        cells = (f"{x} ({size:.3g})" for x, size in zip(figures, sizes.mean(1), strict=True))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
