"""How often the members change from one week to the next, with an incumbent and without."""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.halves import finish, libraries, loss, predict, splits
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.tasks import TASKS

TURNOVER, LEAST_CUT = 0.1, 0.1
SHARES_OF_TRUTH = (0.1, 0.2, 0.3)


def members(recipe: Recipe) -> set[str]:
    return {member.model for member in recipe.members}


def with_new_model(library: Library, base: np.ndarray, share: float) -> Library:
    """A simulated better model: `base`, moved towards the labels by `share`."""
    truth = TASKS[library.task].targets(library.labels, len(library.classes))
    new = ((1 - share) * base + share * truth).astype(library.predictions.dtype)
    return replace(
        library,
        models=(*library.models, "new"),
        predictions=np.concatenate([library.predictions, new[None]]),
        costs={**library.costs, "new": float(np.mean(list(library.costs.values())))},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with libraries/*.npz")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the splits")
    parser.add_argument("--switch-price", type=float, help="default: that of `auto`")
    parser.add_argument("--no-estimate", action="store_true", help="quicker, and never falls back")
    arguments = parser.parse_args()
    spec = {"estimate": not arguments.no_estimate}
    price = {} if arguments.switch_price is None else {"switch_price": arguments.switch_price}
    changes, ratios, actions, switched = np.zeros(2, int), [], [], []
    for library in libraries(arguments.data).values():
        metric = TASKS[library.task].loss
        for seed, selection, test in splits(library, arguments.seeds):
            order = np.random.default_rng(seed).permutation(selection.rows)
            leaving = round(selection.rows * TURNOVER / (1 + TURNOVER))
            before, after = (
                selection.take(np.sort(r)) for r in (order[:-leaving], order[leaving:])
            )
            old, fresh = (finish(week, **spec).best.ensemble for week in (before, after))
            result = finish(after, incumbent=old, params=price, **spec)
            kept = result.best.ensemble
            changes += [members(recipe) != members(old) for recipe in (fresh, kept)]
            losses = [loss(metric, predict(r, test), test.labels) for r in (kept, fresh, old)]
            ratios.append(losses[0] / losses[1])
            actions.append(result.decision.action)
            for share in SHARES_OF_TRUTH:  # the weakest that cuts the incumbent's loss by enough
                tested = with_new_model(test, predict(old, test), share)
                if loss(metric, tested.predictions[-1], test.labels) <= (1 - LEAST_CUT) * losses[2]:
                    grown = with_new_model(after, predict(old, after), share)
                    decision = finish(grown, incumbent=old, params=price, **spec).decision
                    switched.append(decision.action == "switch" and "new" in decision.added)
                    break
    print(f"Of {len(ratios)} runs, the members changed in {changes[0]} without an incumbent")
    print(f"and in {changes[1]} with one: {dict(Counter(actions))}")
    print(f"Held-out loss with ÷ without: {gmean(ratios):.4f}, at most {max(ratios):.3f}")
    print(f"A model that cuts the loss by a tenth was taken in {sum(switched)} of {len(switched)}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
