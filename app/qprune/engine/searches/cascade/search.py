"""`cascade`: learn, for each price of cost, which models a row needs, and keep the best policy.

It starts from `auto`'s answer under the same limits, which a policy has to beat.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.journal import Journal, Work
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import doubt
from qprune.engine.results import Progress, StopReason
from qprune.engine.row_metrics import PROBABILITY_FLOOR
from qprune.engine.scoring.folds import folds
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.correction_trial import corrected
from qprune.engine.searches.auto.guide import LogLinear
from qprune.engine.searches.auto.reference import shortlist
from qprune.engine.searches.auto.search import Auto
from qprune.engine.searches.cascade.learning import BINS, learn, play, positions, subset_of
from qprune.engine.searches.cascade.pool import ranked_models
from qprune.engine.searches.cascade.regret import Sample
from qprune.engine.searches.cascade.tables import Lattice, leading_to, stage_of
from qprune.engine.searches.cascade.threshold import lowest_threshold, with_threshold
from qprune.engine.searches.search import Found, Search
from qprune.engine.spec.params import AutoParams, CascadeParams

_POOL = 7
"""Models in the pool. Without a budget there is one more, beside those of `auto`."""
_MOST_FITTED_EXACTLY = 2
"""So few models are far from the reference, where its expansion is poor."""
_COST_PRICES = (0.03, 0.25, 0.004)
"""The first to try, in shares of the loss for a whole budget. Later ones bisect between them."""
_LEAST_COST_PRICE = 0.0005
_CLOSE_PRICES = 1.05
_FAR_OVER_BUDGET = 1.25
"""Such a policy only bounds the price, so it is not worth pruning."""
_SIZE_PREMIUM = 0.02
"""Without a budget, a further model to deploy must save this share of `auto`'s cost."""
_SWITCH_SAVING = 0.1
"""Without a budget, the share of the incumbent's cost that a change must save."""
_LEAST_LOSS = 20.0
"""In nats over all rows: a smaller loss of the reference is mostly noise, and counts as this."""
_FRONT_POINTS = 6

Plan: TypeAlias = tuple[int, float]
"""The mask and the price of cost that `learn` makes a policy from."""


class Candidate(NamedTuple):
    """A policy or a fixed subset, and how it fares on the sample."""

    members: Members
    regret: float
    cost: float
    cost_bound: float
    plan: Plan | None = None
    """None for a fixed subset."""
    rarest_first: tuple[int, ...] = ()
    """The plan's positions in the pool, by how many rows run them."""
    threshold: float | None = None
    """If set, this doubt and not the plan says which rows stop after the first stage."""


class Cascade(Search):
    """It is also a `PerRowSearch`.

    After `auto`, the work is one generator. A checkpoint holds the result of each of its steps, so
    that it can be run again from its start, quickly, up to the first step that is new.
    """

    def __init__(self, problem: Problem, params: CascadeParams, state: State | None) -> None:
        self._problem, self._params, state = problem, params, state or {}
        self._has_budget = problem.spec.max_cost is not None
        of_auto = AutoParams(price=params.price)
        for_auto = problem.changed(method="auto", params=of_auto.model_dump(), incumbent=None)
        self._auto = Auto(for_auto, of_auto, state.get("auto"), corrects=False)
        self._features = self._auto.features
        self._journal = Journal(state.get("journal"), problem.threads)
        self._episodes = 0
        self._lattice = Lattice(problem.library.models, problem.limits.include)
        self._fixed: dict[Members, Recipe] = {}
        self._candidates: list[Candidate] = []
        self._cascades: dict[tuple[Members, Plan | None, float | None], Recipe] = {}
        self._converged = self._corrects = False

        self._incumbent = find_incumbent(problem)
        self._recipe: Recipe | None = None
        """That of `_best`, once it has been made."""
        if self._incumbent and not self._incumbent.obstacle:
            self._recipe, first = self._incumbent.recipe, self._incumbent.survivors
        else:
            self._incumbent, first = None, problem.start
            self._recipe = self._unfitted(first)
        self._best = Found(first, 0.0, 0)
        self._chosen: Candidate | None = None
        self._first_penalty = math.inf

        self._work = self._search()
        if self._journal.state()["results"]:
            next(self._work, None)

    def _step(self, deadline: float) -> None:
        if self._auto.stop_reason:
            next(self._work, None)
        else:
            self._auto.advance(deadline)

    def _once(self, compute: Callable[[], list[float]]) -> Work[list[float]]:
        """One step of the work, unless the checkpoint has its result."""

        def step() -> Work[list[float]]:
            yield
            return compute()

        return self._journal.once(step())

    def _search(self) -> Work[None]:
        self._auto_members = self._auto.best.members
        limits = self._problem.limits
        unit = limits.max_cost if self._has_budget else limits.cost(self._auto_members)
        self._cost_unit = unit or 1.0
        yield from self._widen_shortlist()
        self._lattice.pool = self._choose_pool()
        yield from self._choose_reference()
        yield from self._begin_with_auto()
        yield from self._fit_subsets()
        tried: dict[float, bool] = {}
        policies: dict[float, Candidate] = {}
        while self._episodes < self._params.episodes and self._lattice.pool:
            if (cost_price := _next_price(tried)) is None:
                break
            allowed, proven = set(range(len(self._lattice.pool))), set[int]()
            if self._has_budget and (around := _around(cost_price, policies)):
                if around[1].regret - around[0].regret < self._params.price / 4:
                    break  # there is too little to gain between them
                below, above = (set(policy.rarest_first) for policy in around)
                allowed, proven = below | above, below & above
            candidate = yield from self._learn_policy(allowed, proven, cost_price / self._cost_unit)
            policies[cost_price] = candidate
            may_fit = self._has_budget and candidate.cost <= self._problem.limits.max_cost
            if may_fit and len(self._sample.rows) < self._problem.library.rows:
                candidate = yield from self._costed_on_all_rows(candidate)
            self._episodes += 1
            self._offer(candidate)
            if self._has_budget:
                yield from self._spend_budget(candidate)
                tried[cost_price] = candidate.cost_bound <= self._problem.limits.max_cost
            else:
                tried[cost_price] = candidate.regret > self._most_regret
        self._converged = True

    def _spend_budget(self, policy: Candidate) -> Work[None]:
        """Offer a policy again, with as many rows going on from its first stage as fit."""
        subsets, sample, limits = self._lattice.subsets, self._sample, self._problem.limits
        has_choice = len(policy.members) > max(1, len(limits.include))
        if not has_choice or limits.size(policy.members) > limits.max_members:
            return  # a policy that is far over the budget has not been pruned

        def figures(budget: float) -> list[float]:
            assert policy.plan is not None
            table = learn(subsets, *policy.plan)
            threshold = lowest_threshold(subsets, table, lambda c: sample.cost_bound(c) <= budget)
            if threshold is None:
                return []
            regret, costs, used, _ = play(*with_threshold(subsets, table, threshold))
            if used != policy.plan[0]:
                return []
            return [threshold, regret, float(costs.mean()), sample.cost_bound(costs)]

        budget = limits.max_cost
        for _ in range(2):  # all rows may cost more than the sample
            if not (found := (yield from self._once(partial(figures, budget)))):
                return
            threshold, regret, cost, bound = found
            moved = policy._replace(threshold=threshold, regret=regret, cost=cost, cost_bound=bound)
            if self._first_penalty - self._penalty(moved) <= self._best.objective:
                return
            if len(sample.rows) < self._problem.library.rows:
                moved = yield from self._costed_on_all_rows(moved)
            if moved.cost_bound <= limits.max_cost:
                if all((yield from self._once(partial(self._wins_on_later_rows, moved)))):
                    self._offer(moved)
                return
            budget -= moved.cost - cost + (moved.cost_bound - limits.max_cost) / 2

    def _wins_on_later_rows(self, candidate: Candidate) -> list[float]:
        """Whether it beats `best` on the forward folds, and on the newest. Empty without times.

        A regret is against a reference for all times, so it cannot show that a model has faded.
        """
        problem, library = self._problem, self._problem.library
        pairs = [] if library.times is None else folds(library, problem.spec.seed)
        if not (later := [own for _, own in pairs]):
            return []
        rivals = self._as_cascade(candidate), self.recipe(self._best.members)
        recipes, wins = [problem.tuned(recipe) for recipe in rivals], []
        for rows in np.concatenate(later), later[-1]:
            if np.ptp(library.labels[rows]):  # some metrics need two classes
                measure = Measure(library.labelled(rows), problem.metric.name)
                new, old = (measure.score_recipe(r, problem.combine(r, rows)) for r in recipes)
                wins.append(float(problem.metric.gain(new, old) > 0))
        return wins

    def _widen_shortlist(self) -> Work[None]:
        """A model that costs more than the budget can still run on a few rows."""
        reference = self._auto.guide.reference
        wanted = tuple(self._auto.guide.models.tolist())
        if self._incumbent:
            wanted += self._incumbent.survivors
        limits = self._problem.changed(max_cost=None).limits
        models = shortlist(limits, reference, 2 * LogLinear.shortlist_size, wanted)
        self._guide = LogLinear(reference, models)
        yield from LogLinear.prepare([self._guide], reference, self._journal)

    def _choose_reference(self) -> Work[None]:
        """`auto`'s, or the corrected blend of the models in question if a correction pays."""
        problem, reference = self._problem, self._guide.reference
        candidates, (weights,), (intercepts,) = reference.blend
        used = weights > 0
        used[weights.argmax()] = True
        recipe = self._fixed_recipe(tuple(candidates[used].tolist()), weights[used], intercepts)
        models = (*problem.limits.include, *self._lattice.pool, *self._auto_members)
        if self._incumbent:
            models += self._incumbent.survivors
        if problem.task.sums_to_one:
            blend = yield from self._blend(tuple(dict.fromkeys(models)))
            trial = yield from corrected(problem, blend, self._journal)
            if trial.recipe.correction:
                recipe, self._corrects = trial.recipe, True
        unit = max(reference.loss, _LEAST_LOSS) / reference.rows
        self._sample = Sample(problem, problem.tuned(recipe), unit)

    def _fixed_recipe(self, members: Members, *numbers: Floats) -> Recipe:
        return LogLinear.recipe(self._problem, self._features, members, *numbers)

    def _begin_with_auto(self) -> Work[None]:
        """Weigh the first answer and `auto`'s, whose regret sets the scale."""
        first = self.recipe(self._best.members)
        yield from self._fit(self._auto_members)
        auto = self._measured(self._auto_members, self._fixed[self._auto_members])
        self._most_regret = auto.regret + self._params.price
        candidate = self._measured(self._best.members, first)
        if self._incumbent:
            saving = 0 if self._has_budget else _SWITCH_SAVING
            regret = candidate.regret - self._params.switch_price
            candidate = candidate._replace(regret=regret, cost=(1 - saving) * candidate.cost)
        self._first_penalty = self._penalty(candidate)
        self._offer(auto)

    def _measured(self, members: Members, recipe: Recipe) -> Candidate:
        regret = float(self._sample.regrets(self._sample.answer(recipe)).mean())
        return Candidate(members, regret, recipe.cost, recipe.cost)

    def _fit(self, members: Members) -> Work[None]:
        fixed = yield from self._blend(members)
        if self._corrects:
            numbers = yield from self._once(partial(self._sample.correction, fixed))
            matrix = np.reshape(numbers, (-1, *fixed.row_shape))
            fixed = replace(fixed, correction=tuple(map(tuple, matrix.tolist())))
        self._fixed[members] = fixed

    def _blend(self, members: Members) -> Work[Recipe]:
        """Fit a subset to the reference's predictions."""
        is_exact = len(members) <= _MOST_FITTED_EXACTLY or members == self._auto_members
        fit = self._guide.fitted if is_exact else self._guide.expanded
        numbers = yield from self._once(lambda: np.hstack(fit(members)[1:])[0].tolist())
        return self._fixed_recipe(members, *np.split(np.array(numbers), [len(members)]))

    def _choose_pool(self) -> Members:
        limits = self._problem.limits
        ranked = ranked_models(self._guide.gains, self._guide.models, limits, self._cost_unit)
        most = _POOL
        if not self._has_budget:  # it has to come near `auto`, and so needs its models
            ranked, most = (*self._auto_members[: _POOL - 1], *ranked), _POOL + 1
        most = min(most, max(1, (self._problem.max_states // BINS).bit_length() - 1))
        return tuple(model for model in dict.fromkeys(ranked) if model not in limits.include)[:most]

    def _fit_subsets(self) -> Work[None]:
        lattice, sample, limits = self._lattice, self._sample, self._problem.limits
        for mask in range(1 << len(lattice.pool)):
            if not (members := lattice.members(mask)):
                lattice.subsets[mask] = subset_of(0.0, np.zeros(len(sample.rows)), None)
            elif limits.size(members) <= limits.max_members:
                yield from self._fit(members)
                lattice.fixed[mask] = fixed = self._fixed[members]
                answer = sample.pool_answer(fixed)
                regrets = sample.regrets(answer)
                doubts = doubt(self._problem.task, answer, sample.doubt_peak)
                lattice.subsets[mask] = subset_of(fixed.cost, doubts, regrets)
                self._offer(Candidate(members, float(regrets.mean()), fixed.cost, fixed.cost))

    def _learn_policy(
        self, allowed: set[int], needed: set[int], cost_price: float
    ) -> Work[Candidate]:
        """Learn over some of the pool, then drop the models that do not earn their deployment."""
        limits, member_price = self._problem.limits, self._params.price / 2

        def penalty(candidate: Candidate) -> float:
            size = limits.size(candidate.members)
            return candidate.regret + cost_price * candidate.cost + member_price * size

        best = yield from self._learn(_mask(allowed), cost_price)
        while len(best.members) > 1 and best.cost <= _FAR_OVER_BUDGET * limits.max_cost:
            assert best.plan is not None
            used, fewer = best.plan[0], {}
            may_stay = limits.size(best.members) <= limits.max_members
            for position in (p for p in best.rarest_first if p not in needed or not may_stay):
                fewer[position] = yield from self._learn(used ^ 1 << position, cost_price)
                if may_stay and penalty(fewer[position]) <= penalty(best):
                    break
            if may_stay:
                # A model that earns its place still will when others have gone.
                needed |= {p for p, without in fewer.items() if penalty(without) > penalty(best)}
                if fewer.keys() <= needed:
                    break
            best = min(fewer.values(), key=penalty)
        return best

    def _learn(self, allowed: int, cost_price: float) -> Work[Candidate]:
        """The greedy policy over some of the pool, less the models that no row reaches."""
        subsets = self._lattice.subsets

        def figures() -> list[float]:
            mask = allowed
            while (episodes := play(subsets, learn(subsets, mask, cost_price))).used != mask:
                mask = episodes.used
            costs, order = episodes.costs, sorted(positions(mask), key=episodes.runs.__getitem__)
            return [episodes.regret, float(costs.mean()), self._sample.cost_bound(costs), *order]

        regret, cost, bound, *rest = yield from self._once(figures)
        order = tuple(map(int, rest))
        members = self._lattice.members(used := _mask(order))
        return Candidate(members, regret, cost, bound, (used, cost_price), order)

    def _costed_on_all_rows(self, candidate: Candidate) -> Work[Candidate]:
        """The cost that its recipe states, with the margin that it had on the sample."""
        (cost,) = yield from self._once(lambda: [self._as_cascade(candidate).cost])
        margin = candidate.cost_bound - candidate.cost
        return candidate._replace(cost=cost, cost_bound=cost + margin)

    def _penalty(self, candidate: Candidate) -> float:
        """With a budget, the regret. Without one, the cost, once the regret is near `auto`'s."""
        size, cost = self._problem.limits.size(candidate.members), candidate.cost / self._cost_unit
        if self._has_budget:
            return candidate.regret + self._params.price / 2 * size + _LEAST_COST_PRICE * cost
        if candidate.regret > self._most_regret:
            return candidate.regret - self._most_regret
        return -1 / (1 + cost + _SIZE_PREMIUM * size + candidate.regret / 1000)

    def _offer(self, candidate: Candidate) -> None:
        if candidate.cost_bound > self._problem.limits.max_cost:
            return
        self._candidates.append(candidate)
        objective = self._first_penalty - self._penalty(candidate)
        if objective > self._best.objective + 1e-9:
            self._chosen, self._recipe = candidate, None
            self._best = Found(candidate.members, objective, self._episodes)

    @property
    def stop_reason(self) -> StopReason | None:
        if not self._converged:
            return None
        return "budget" if self._episodes >= self._params.episodes else "converged"

    @property
    def progress(self) -> Progress:
        subsets, episodes = self._lattice.subsets, self._episodes
        fitted = len(subsets) / 2 ** len(self._lattice.pool)
        return Progress(
            episodes=episodes,
            steps=self._journal.steps,
            states=sum(len(subset.bounds) for subset in subsets.values()),
            fraction=(fitted + episodes / self._params.episodes) / 2,
        )

    @property
    def best(self) -> Found:
        return self._best

    def recipe(self, members: Members) -> Recipe:
        """That of `best`. The other policies are in `trade_offs`."""
        if self._recipe is None:
            assert self._chosen is not None
            self._recipe = self._as_cascade(self._chosen)
        return self._recipe

    def trade_offs(self) -> tuple[list[Recipe], list[Recipe]]:
        policies = _efficient([c for c in self._candidates if c.plan and c.cost_bound > c.cost])
        fixed = _efficient([c for c in self._candidates if not c.plan])
        return [self._as_cascade(c) for c in policies], [self._fixed[c.members] for c in fixed]

    def _as_cascade(self, candidate: Candidate) -> Recipe:
        problem, key = self._problem, (candidate.members, candidate.plan, candidate.threshold)
        if key in self._cascades:
            return self._cascades[key]
        if candidate.plan is None:  # every row goes the way of the first
            last = stage_of(self._fixed[candidate.members])
            stages, rows = [*leading_to(last), last], 1
        else:
            table = learn(self._lattice.subsets, *candidate.plan)
            stages = self._lattice.stages(table, candidate.threshold)
            rows = problem.library.rows
        recipe = problem.cascade(stages, self._features.clip, self._sample.doubt_peak)
        self._cascades[key] = problem.with_costs(recipe, np.arange(rows))
        return self._cascades[key]

    def _unfitted(self, members: Members) -> Recipe:
        """Equal weights, and so a lone model exactly as it is."""
        is_exact = len(members) == 1 and self._problem.library.values != "labels"
        last = stage_of(self._fixed_recipe(members, np.full(len(members), 1 / len(members))))
        recipe = self._problem.cascade([*leading_to(last), last], self._features.clip)
        recipe = self._problem.with_costs(recipe, np.arange(1))
        return replace(recipe, clip=PROBABILITY_FLOOR) if is_exact else recipe

    def state(self) -> State:
        auto = {key: value for key, value in self._auto.state().items() if key != "q"}
        state: State = {"auto": auto, "journal": self._journal.state()}
        if policies := [candidate for candidate in self._candidates if candidate.plan]:
            plan = min(policies, key=self._penalty).plan
            assert plan is not None
            state["q"] = vars(self._lattice.q_table(learn(self._lattice.subsets, *plan)))
        return state


def _next_price(tried: dict[float, bool]) -> float | None:
    """`tried` says of each price of cost whether it is above the one that is sought."""
    if len(tried) < len(_COST_PRICES):
        return _COST_PRICES[len(tried)]
    high = min((price for price, is_high in tried.items() if is_high), default=math.inf)
    if high == math.inf:
        return 8 * max(tried)
    low = max((price for price in tried if price < high), default=_LEAST_COST_PRICE / 4)
    return math.sqrt(low * high) if high > _CLOSE_PRICES * low else None


def _around(price: float, policies: dict[float, Candidate]) -> list[Candidate]:
    """The policies at the nearest prices, if there is one on each side."""
    below, above = [p for p in policies if p < price], [p for p in policies if p > price]
    return [policies[max(below)], policies[min(above)]] if below and above else []


def _mask(chosen: Iterable[int]) -> int:
    return sum(1 << position for position in chosen)


def _efficient(candidates: list[Candidate]) -> list[Candidate]:
    """An even spread of those that nothing cheaper beats, in rising order of cost."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: (c.cost, c.regret)):
        if not kept or candidate.regret < kept[-1].regret:
            kept.append(candidate)
    spread = np.linspace(len(kept) - 1, 0, min(len(kept), _FRONT_POINTS)).round().astype(int)
    return [kept[position] for position in spread[::-1]]
