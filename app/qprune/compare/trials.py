"""The experiment: every method on the same splits and the same growing pools."""

from collections.abc import Mapping
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before threads can be limited)
from joblib import Parallel, delayed, parallel_config
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from qprune.compare.splits import Split, holdout_split
from qprune.engine.library import Library
from qprune.engine.scoring.measure import held_out_score
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.metrics import fitting_metrics
from qprune.engine.summary import summarise
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.local import select_library
from qprune.spec import Spec

DEFAULT_METHODS = {
    **{name: Spec(method=name) for name in ("auto", "best_single", "all_models")},
    "stacking:penalty=l2": Spec(method="stacking", params={"penalty": "l2"}),
    "stacking:penalty=l1": Spec(method="stacking", params={"penalty": "l1"}),
    **{name: Spec(method=name) for name in ("forward_selection", "eprl", "lattice")},
}
_DEFAULT_METRICS = ("fmax", "log_loss", "accuracy", "rmse", "pinball")
_MOST_POOLS = 20


class Protocol(NamedTuple):
    """How the trials are drawn. Repeat r takes all its randomness from `seed` + r."""

    repeats: int = 10
    pool_step: int | None = None
    test_share: float = 0.5
    selection_rows: int | None = None
    pick: Literal["best", "policy"] = "best"
    seed: int = 0


class Trial(NamedTuple):
    """One method's ensemble from one pool."""

    library: str
    method: str
    pool: int
    repeat: int
    metric: str
    selection_score: float
    test_score: float
    size: int
    relative_size: float
    cost: float


def choose_methods(
    asked: Mapping[str, Spec], metric: str | None, libraries: Mapping[str, Library]
) -> dict[str, Spec]:
    """The methods asked for, or else the usual ones that fit every library, with one metric."""
    summaries = {name: summarise(library) for name, library in libraries.items()}
    if metric is None:
        common = set.intersection(*(set(fitting_metrics(s)) for s in summaries.values()))
        metric = next((usual for usual in _DEFAULT_METRICS if usual in common), None)
    if metric is None:
        raise InputError("no metric fits every library's task. Compare each task separately.")
    shared = {"metric": metric, "estimate": False}
    specs = {m: spec.model_copy(update=shared) for m, spec in (asked or DEFAULT_METHODS).items()}
    misfits: dict[str, str] = {}
    for method, name in product(specs, summaries):
        try:
            specs[method].resolved(summaries[name])
        except InputError as error:
            misfits.setdefault(method, f"method {method!r} does not fit {name!r}: {error}")
    if misfits and (asked or len(misfits) == len(specs)):
        raise InputError(next(iter(misfits.values())))
    return {method: spec for method, spec in specs.items() if method not in misfits}


def pool_sizes(models: int, step: int | None) -> list[int]:
    """Multiples of the step, and then all the models. By default tens, or a multiple of ten."""
    step = step or 10 * -(-models // (10 * _MOST_POOLS))
    return [*range(step, models, step), models]


def run_trials(
    libraries: Mapping[str, Library], methods: Mapping[str, Spec], protocol: Protocol, jobs: int = 1
) -> list[Trial]:
    """The trials by library, repeat, pool and method, the same for any number of `jobs`."""
    tasks = []
    for name, library in libraries.items():
        candidates = [model for model in library.models if model not in library.withheld]
        for repeat in range(protocol.repeats):
            seed = protocol.seed + repeat
            try:
                rows = holdout_split(library, protocol.test_share, protocol.selection_rows, seed)
            except InputError as error:
                raise InputError(f"library {name!r}: {error}") from None
            order = np.random.default_rng([seed, 1]).permutation(len(candidates))
            for size in pool_sizes(len(candidates), protocol.pool_step):
                pool = [candidates[model] for model in order[:size]]
                drawn = {"candidates": pool, "seed": seed, "estimate": False}
                specs = {method: spec.model_copy(update=drawn) for method, spec in methods.items()}
                tasks.append(delayed(_try_pool)(name, library, rows, specs, repeat, protocol.pick))

    with parallel_config("loky", inner_max_num_threads=1), threadpool_limits(1):
        pools = Parallel(min(jobs, len(tasks)), return_as="generator", batch_size=1)(tasks)
        pools = track(pools, "Trials", len(tasks), console=Console(stderr=True))
        return [trial for trials in pools for trial in trials]


def _try_pool(
    name: str, library: Library, rows: Split, specs: Mapping[str, Spec], repeat: int, pick: str
) -> list[Trial]:
    selection, test = map(library.take, rows)
    summary = summarise(selection)
    trials = []
    for method, spec in specs.items():
        try:
            result = select_library(Reading(selection, Report(), Options()), spec)
        except InputError as error:
            raise InputError(f"method {method!r} on {name!r}: {error}") from None
        answer = result.policy if pick == "policy" and result.policy else result.best
        recipe, metric, pool = answer.ensemble, str(result.spec.metric), len(spec.candidates or ())
        scores = answer.score, held_out_score(recipe, test, metric)
        # A stacked model's inputs count in both sizes, so the ratio stays within 1.
        limits = Limits(summary, result.spec)
        sizes = recipe.size, recipe.size / limits.size(limits.candidates)
        trials.append(Trial(name, method, pool, repeat, metric, *scores, *sizes, recipe.cost))
    return trials
