"""A spec's limits: which models may join an ensemble, and what must run when they do."""

import math
from collections.abc import Iterable

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.recipe import Recipe
from qprune.engine.spec import Spec
from qprune.engine.spec.stacks import Stacks
from qprune.engine.summary import Summary
from qprune.errors import InputError, listing, unknown

_ROUNDING = 1e-12
"""Costs of 0.1 and 0.2 fit a `max_cost` of 0.3."""


class Limits:
    """Size and cost count each model that must run once, the inputs of stacked models too."""

    def __init__(self, summary: Summary, spec: Spec, stopped: Iterable[int] = ()) -> None:
        self.names = [model.name for model in summary.models]
        self._spec = spec
        self.positions = {name: m for m, name in enumerate(self.names)}
        self._costs = [model.cost for model in summary.models]
        self.costs = np.array(self._costs, np.float64)
        self.inputs = {
            m: [self.positions[name] for name in model.requires]
            for m, model in enumerate(summary.models)
            if model.requires
        }
        """The direct inputs of each stacked model."""
        self._stacks = Stacks(self.inputs, self._costs)
        self.max_members = min(spec.max_members or len(self.names), len(self.names))
        self.max_cost = math.inf if spec.max_cost is None else spec.max_cost * (1 + _ROUNDING)

        self.include: Members = self.find("include", spec.include)
        """The members of every ensemble."""
        excluded = set(self.find("exclude", spec.exclude))
        if clash := excluded & self.running(self.include):
            raise InputError(
                f"`include` needs {self._list(clash)}, which `exclude` forbids. "
                "Change `include` or `exclude`."
            )
        benched = {m for m, model in enumerate(summary.models) if model.benched}
        if spec.candidates is None:
            chosen = {m for m, model in enumerate(summary.models) if model.candidate} | benched
        else:
            chosen = set(self.find("candidates", spec.candidates))
        if isinstance(spec.baseline, str):
            chosen -= set(self.find("baseline", [spec.baseline]))
        # With no other choice the job runs all the same, and its answer is held.
        if self.include or chosen - benched - excluded:
            chosen -= benched
        self.barred = self._stacks.needing(excluded)
        """The models in `exclude`, and those that need one."""
        chosen = chosen.union(self.include) - self.barred
        self.stopped = chosen & self._stacks.needing(set(stopped)) - set(self.include)
        """The models that are no candidates because they, or their inputs, lack the newest rows."""
        if not (self.include or self._fitting(tuple(chosen - self.stopped), ())):
            self.stopped = set()
        chosen -= self.stopped
        self.candidates: Members = tuple(sorted(chosen))
        """The models that the spec offers, whatever they cost."""
        self.pool: Members = tuple(self._fitting(self.candidates, self.include))
        """The candidates that fit beside `include`: the ones that a search decides on."""
        self._check_feasible()

    def find(self, field: str, names: Iterable[str]) -> Members:
        """The positions of the models that a field of the spec names."""
        for name in names:
            if name not in self.positions:
                raise unknown(f"`{field}`", "model", name, self.names)
        return tuple(sorted({self.positions[name] for name in names}))

    def members_of(self, recipe: Recipe) -> Members:
        """The positions of a recipe's members, in its order."""
        return tuple(self.positions[member.model] for member in recipe.members)

    def inputs_of(self, members: Members) -> tuple[str, ...]:
        """The names of the other models that must run for the members."""
        return tuple(self.names[m] for m in sorted(self.running(members) - set(members)))

    def running(self, members: Iterable[int]) -> set[int]:
        """The members and every model whose predictions they need."""
        return set(self._stacks.running(tuple(members)))

    def size(self, members: Members) -> int:
        return len(self._stacks.running(members)) if self.inputs else len(members)

    def cost(self, members: Members) -> float:
        running = self._stacks.running(members) if self.inputs else members
        cost = math.fsum(map(self._costs.__getitem__, running))
        limit = self._spec.max_cost
        return limit if limit is not None and limit < cost <= self.max_cost else cost

    def with_each(self, members: Members) -> tuple[list[int], list[float]]:
        """For every model, the size and the cost of the members together with it."""
        size, cost = self.size(members), self.cost(members)
        sizes, costs = self._stacks.additions(members)
        return [size + added for added in sizes], [cost + added for added in costs]

    def allow(self, members: Members) -> bool:
        return self.size(members) <= self.max_members and (
            self.max_cost == math.inf or self.cost(members) <= self.max_cost
        )

    def allow_alone(self, model: int) -> bool:
        """Whether a model of the pool may be the only member."""
        return set(self.include) <= {model}

    def open(self, members: Members) -> list[int]:
        """The models of the pool that can still join."""
        return self._fitting(self.pool, members)

    def _fitting(self, models: Members, members: Members) -> list[int]:
        taken = set(members)
        others = [m for m in models if m not in taken]
        if self.inputs:
            if self.max_members == len(self.names) and self.max_cost == math.inf:
                return others
            sizes, costs = self.with_each(members)
            return [m for m in others if sizes[m] <= self.max_members and costs[m] <= self.max_cost]
        if len(members) >= self.max_members:
            return []
        if self.max_cost == math.inf:
            return others
        spent = self.cost(members)
        return [m for m in others if spent + self._costs[m] <= self.max_cost]

    def _list(self, models: Iterable[int]) -> str:
        return listing(self.names[m] for m in sorted(models))

    def _check_feasible(self) -> None:
        if not self.candidates:
            raise InputError(
                "No model is left to choose from. Name some in `candidates`, or take some out of "
                "`exclude` or `baseline`. A tool's own ensembles and stacked models count only if "
                "`candidates` or `include` names them."
            )
        if self.include:
            smallest, what = self.include, f"`include` ({self._list(self.include)})"
        elif self.pool:
            return
        else:
            sizes, costs = self.with_each(())
            few = [m for m in self.candidates if sizes[m] <= self.max_members]
            smallest = (min(few or self.candidates, key=(costs if few else sizes).__getitem__),)
            what = f"the {'cheapest' if few else 'smallest'} candidate ({self._list(smallest)})"
        if (size := self.size(smallest)) > self.max_members:
            raise InputError(
                f"`max_members` is {self.max_members}, but {what} runs {size} models. "
                f"Raise it to {size} or more."
            )
        if (cost := self.cost(smallest)) > self.max_cost:
            raise InputError(
                f"`max_cost` is {self._spec.max_cost}, but {what} costs {cost}. Raise it to that "
                "or more. A model with no entry in the dataset's `costs` costs 1."
            )
