"""The estimate: what to expect on new rows, from repeating the whole selection in folds."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from qprune.engine.arrays import Array, Ints, row_blocks
from qprune.engine.checkpoint import State
from qprune.engine.journal import Work, work_until
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.run.held_out import Contender, HeldOut
from qprune.engine.run.scaling import ScaledProblem, for_search, unscaled
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.run.verdict import Comparison
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import PerRowSearch, Search, start_search
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise


class CrossValidation:
    """Selects on each fold's training rows and predicts the rest, then scores the predictions.

    `found` is the recipe of the `search`, and `leader` the best single model, all on all rows.
    """

    def __init__(
        self, problem: Problem, search: Search, found: Recipe, leader: int, saved: State
    ) -> None:
        self._problem, self._found, self._leader = problem, found, leader
        self.held_out = held_out = HeldOut(problem, saved.get("held_out", {}))
        self._incumbent = incumbent = find_incumbent(problem)
        keeps_weights = incumbent is not None and incumbent.predicts_as(found)
        self._answer: Contender = "returned" if keeps_weights else "ensemble"
        """The folds select afresh, so they say nothing of an incumbent's decisions or costs."""
        self._fixed = [recipe for recipe, _ in fixed_subsets(problem, search, leader)]
        self._of_fixed: Array = saved.get("of_fixed", held_out.blank(np.float32, len(self._fixed)))
        self._cost: float = saved.get("cost", 0.0)
        """A cascade's, summed over the held-out rows."""

        trainings = [training for training, _ in held_out.folds]
        self._builder = FoldBuilder(problem, trainings, search, saved.get("folds"))
        self.folds_done: int = saved.get("folds_done", 0)
        self.done: bool = saved.get("done", False)
        self._fold: State = saved.get("fold", {})
        """How far the present fold has come, apart from the state of `_search`."""
        self._search: Search | None = None
        self._work = self._run()

    def advance(self, deadline: float) -> None:
        self._deadline = deadline
        work_until(self._work, deadline)

    def _run(self) -> Work[None]:
        if not self.held_out.obstacle:
            for _, held in self.held_out.folds[self.folds_done :]:
                yield from self._run_fold(held)
                self.folds_done, self._fold, self._search = self.folds_done + 1, {}, None
                yield
            yield from self.held_out.score_series()
            yield from self.held_out.resample()
        self.done = True

    def _run_fold(self, held: Ints) -> Work[None]:
        fold, search = yield from self._builder.start(self.folds_done, self._fold.get("search"))
        singles = SingleModelScores(fold, self._fold.get("scores"))
        self._search, refits = search, self._fold.get("refits", 0)
        self._fold = {"scores": singles.scores, "refits": refits}
        for recipe, into in zip(self._fixed[refits:], self._of_fixed[refits:], strict=True):
            own = fold.tuned(recipe) if recipe.combiner == "mean" else _refitted(fold, recipe)
            self.held_out.predict(own, held, into)
            self._fold["refits"] += 1
            yield
        while search.stop_reason is None:
            search.advance(self._deadline)
            yield
        while not singles.done:
            singles.advance(self._deadline)
            yield
        recipes = self._contenders(fold, search, singles.leader)
        for name, recipe in recipes.items():
            self.held_out.record(name, recipe, held)
        if isinstance(search, PerRowSearch):
            answer = recipes[self._answer]
            costed = self._problem.with_costs(answer, held) if answer.stages else answer
            self._cost += len(held) * costed.cost

    def _contenders(self, fold: Problem, search: Search, leader: int) -> dict[Contender, Recipe]:
        """As they are made from a fold's training rows, on which `leader` is the best model."""
        found, baseline, lone = self._found, fold.spec.baseline, self._lone_model
        if lone is None:
            ensemble = _answer_of(fold, search)
        else:  # What the folds gain by combining or recalibrating is no credit to a lone model.
            ensemble = _alone(fold, leader if lone == self._leader else lone)
        recipes: dict[Contender, Recipe] = {"ensemble": ensemble, "single": _alone(fold, leader)}
        if not isinstance(baseline, Recipe):
            model = self._leader if baseline is None else fold.limits.positions[baseline]
            recipes["baseline"] = _alone(fold, model)
        elif fold.spec.refit_baseline:
            is_found = baseline == found
            recipes["baseline"] = ensemble if is_found else baseline
            recipes["baseline_refitted"] = ensemble if is_found else _refitted(fold, baseline)
            recipes["members_refitted"] = _refitted(fold, found)
        else:
            recipes["baseline"] = baseline
        if self._incumbent:
            is_retuned = self._answer == "returned" and found != self._incumbent.recipe
            recipes["returned"] = fold.tuned(found) if is_retuned else found
        return recipes

    @cached_property
    def _lone_model(self) -> int | None:
        """The model that the search's recipe passes on unchanged, if it is no more than that."""
        problem, members = self._problem, self._found.members
        if len(members) > 1 or self._found.stand_ins:
            return None
        (model,) = problem.limits.members_of(self._found)
        alone, change, largest = problem.mean((model,)), 0.0, 0.0
        for rows in row_blocks(problem.predictions.shape[1:]):
            own = problem.combine(alone, rows)
            change = max(change, np.abs(problem.combine(self._found, rows) - own).max())
            largest = max(largest, np.abs(own).max())
        return model if change <= 1e-9 * largest else None

    @cached_property
    def comparison(self) -> Comparison | None:
        """Once it is done: None if it had too few rows, groups or classes."""
        assert self.done
        if self.held_out.obstacle:
            return None
        return Comparison(self.held_out, self._leader, self._answer)

    def front_figures(self) -> dict[Recipe, tuple[float, float]]:
        """Once it is done: the held-out score and mean cost of each fixed subset and the answer."""
        if not self.comparison:
            return {}
        pairs, rows = zip(self._fixed, self._of_fixed, strict=True), self.held_out.rows
        figures = {recipe: (self.held_out.score(own, rows), recipe.cost) for recipe, own in pairs}
        return figures | {self._found: (self.comparison.scores["ensemble"], self._cost / len(rows))}

    def state(self) -> State:
        return {
            "held_out": self.held_out.state,
            "of_fixed": self._of_fixed,
            "cost": self._cost,
            "folds": self._builder.journal.state(),
            "folds_done": self.folds_done,
            "done": self.done,
            "fold": self._fold | ({"search": self._search.state()} if self._search else {}),
        }


def fixed_subsets(problem: Problem, search: Search, leader: int) -> list[tuple[Recipe, float]]:
    """A cascade's rivals, with the best single model if it may be an answer."""
    if not isinstance(search, PerRowSearch):
        return []
    single = [problem.single(leader)] if problem.limits.allow_alone(leader) else []
    return [*map(problem.assess, search.trade_offs()[1]), *single]


def _answer_of(fold: Problem, search: Search) -> Recipe:
    assert search.best is not None
    return fold.tuned(search.recipe(search.best.members))


def _alone(fold: Problem, model: int) -> Recipe:
    return fold.tuned(fold.mean((model,)))


def _refitted(fold: Problem, recipe: Recipe) -> Recipe:
    """A recipe's members, with weights that `auto` fits to a fold's training rows."""
    names = [member.model for member in recipe.members]
    models = sorted(set(fold.limits.members_of(recipe)))
    library = replace(
        unscaled(fold).library,
        models=tuple(fold.library.models[m] for m in models),
        predictions=fold.library.predictions.take(models, axis=0),
        costs={},
        requires={},
    )
    params = {} if COMBINERS[recipe.combiner].recalibrates else {"combiner": "convex"}
    scales, metric = fold.measure.scales, fold.spec.metric
    spec = Spec(include=names, params=params, metric=metric, scale_series=scales is not None)
    summary = summarise(library)
    problem = Problem(library, summary, resolve(spec, summary))
    problem = problem if scales is None else ScaledProblem(problem, scales)
    search = start_search(for_search(problem), None)
    search.advance(math.inf)
    return _answer_of(fold, search)
