"""`cascade`: learn, for each price of cost, which models a row needs, and keep the best policy.

It starts from `auto`'s answer under the same limits, which a policy has to beat.
"""

import math
from functools import partial

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.journal import Journal, Work
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.folds import folds
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.guide import LogLinear
from qprune.engine.searches.auto.search import Auto
from qprune.engine.searches.cascade import policies
from qprune.engine.searches.cascade.learning import mask_of
from qprune.engine.searches.cascade.policies import Candidate
from qprune.engine.searches.cascade.pool import Pool, once
from qprune.engine.searches.search import Found, Search
from qprune.engine.spec.params import AutoParams, CascadeParams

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
_FRONT_POINTS = 6


class Cascade(Search):
    """It is also a `PerRowSearch`.

    After `auto`, the work is one generator. A checkpoint holds the result of each of its steps, so
    that it can be run again from its start, quickly, up to the first step that is new.
    """

    def __init__(self, problem: Problem, params: CascadeParams, state: State | None) -> None:
        self._problem, self._params, state = problem, params, state or {}
        self._limits, self._has_budget = problem.limits, problem.spec.max_cost is not None
        of_auto = AutoParams(price=params.price)
        for_auto = problem.changed(method="auto", params=of_auto.model_dump(), incumbent=None)
        self._auto = Auto(for_auto, of_auto, state.get("auto"), corrects=False)
        self._journal = Journal(state.get("journal"), problem.threads)
        self._pool = Pool(problem, self._auto, self._journal)
        self._candidates: list[Candidate] = []
        self._cascades: dict[tuple[Members, float, float | None], Recipe] = {}
        self._episodes, self._converged = 0, False

        incumbent = find_incumbent(problem)
        self._incumbent = incumbent if incumbent and not incumbent.obstacle else None
        self._first = self._incumbent.recipe if self._incumbent else self._unfitted(problem.start)
        self._best = Found(self._incumbent.survivors if self._incumbent else problem.start, 0.0, 0)
        self._chosen: Candidate | None = None
        """What `best` is, once the first answer has been beaten."""

        self._work = self._search()
        if self._journal.state()["results"]:
            next(self._work, None)

    def _step(self, deadline: float) -> None:
        if self._auto.stop_reason:
            next(self._work, None)
        else:
            self._auto.advance(deadline)

    def _search(self) -> Work[None]:
        limits, pool = self._limits, self._pool
        unit = limits.max_cost if self._has_budget else limits.cost(self._auto.best.members)
        self._cost_unit = unit or 1.0
        yield from pool.choose(self._best.members if self._incumbent else (), self._cost_unit)
        yield from self._begin_with_auto()
        for mask in range(1 << len(pool.models)):
            if (members := pool.members(mask)) and limits.size(members) <= limits.max_members:
                regret, cost = (yield from pool.add(mask)), limits.cost(members)
                self._offer(Candidate(members, regret, cost, cost))
        yield from self._try_prices()
        self._converged = True

    def _begin_with_auto(self) -> Work[None]:
        """Weigh the first answer and `auto`'s, whose regret sets the scale."""
        of_auto = self._auto.best.members
        auto = self._measured(of_auto, (yield from self._pool.fit(of_auto)))
        self._most_regret = auto.regret + self._params.price
        first = self._measured(self._best.members, self._first)
        if self._incumbent:
            saving = 0 if self._has_budget else _SWITCH_SAVING
            regret = first.regret - self._params.switch_price
            first = first._replace(regret=regret, cost=(1 - saving) * first.cost)
        self._first_penalty = self._penalty(first)
        self._offer(auto)

    def _measured(self, members: Members, recipe: Recipe) -> Candidate:
        sample = self._pool.sample
        regret = float(sample.regrets(self._problem.combine(recipe, sample.rows)).mean())
        return Candidate(members, regret, recipe.cost, recipe.cost)

    def _try_prices(self) -> Work[None]:
        """Each episode learns a policy at one price of cost."""
        tried: dict[float, bool] = {}
        learned: dict[float, Candidate] = {}
        while self._episodes < self._params.episodes and self._pool.models:
            if (cost_price := _next_price(tried)) is None:
                break
            allowed, proven = set(range(len(self._pool.models))), set[int]()
            if self._has_budget and (around := _around(cost_price, learned)):
                if around[1].regret - around[0].regret < self._params.price / 4:
                    break  # there is too little to gain between them
                below, above = (set(policy.rarest_first) for policy in around)
                allowed, proven = below | above, below & above
            policy = yield from self._learn_policy(allowed, proven, cost_price / self._cost_unit)
            learned[cost_price] = policy
            if self._has_budget and policy.cost <= self._limits.max_cost:
                policy = yield from self._costed_on_all_rows(policy)
            self._episodes += 1
            self._offer(policy)
            if self._has_budget:
                yield from self._spend_budget(policy)
                tried[cost_price] = policy.cost_bound <= self._limits.max_cost
            else:
                tried[cost_price] = policy.regret > self._most_regret

    def _spend_budget(self, policy: Candidate) -> Work[None]:
        """Offer a policy again, with as many rows going on from its first stage as fit."""
        limits, budget, journal = self._limits, self._limits.max_cost, self._journal
        has_choice = len(policy.members) > max(1, len(limits.include))
        if not has_choice or limits.size(policy.members) > limits.max_members:
            return  # a policy that is far over the budget has not been pruned
        for _ in range(2):  # all rows may cost more than the sample
            found = yield from once(journal, partial(policies.spending, self._pool, policy, budget))
            if found is None:
                return
            sampled = Candidate(policy.members, *found[1:])
            if self._first_penalty - self._penalty(sampled) <= self._best.objective:
                return
            moved = yield from self._costed_on_all_rows(sampled)
            if moved.cost_bound <= limits.max_cost:
                if (yield from once(journal, partial(self._wins_on_later_rows, moved))):
                    self._offer(moved)
                return
            budget -= moved.cost - sampled.cost + (moved.cost_bound - limits.max_cost) / 2

    def _wins_on_later_rows(self, candidate: Candidate) -> bool:
        """Whether it beats `best` on the forward folds, and on the newest. True without times.

        A regret is against a reference for all times, so it cannot show that a model has faded.
        """
        problem, library = self._problem, self._problem.library
        pairs = [] if library.times is None else folds(library, problem.spec.seed)
        if not (later := [own for _, own in pairs]):
            return True
        rivals = self._as_cascade(candidate), self.recipe(self._best.members)
        recipes = [problem.tuned(recipe) for recipe in rivals]
        for rows in np.concatenate(later), later[-1]:
            if np.ptp(library.labels[rows]):  # some metrics need two classes
                measure = Measure(library.labelled(rows), problem.metric.name)
                new, old = (measure.score_recipe(r, problem.combine(r, rows)) for r in recipes)
                if not problem.metric.gain(new, old) > 0:
                    return False
        return True

    def _learn_policy(self, allowed: set[int], needed: set[int], price: float) -> Work[Candidate]:
        """Learn over some of the pool, then drop the models that do not earn their deployment."""
        limits, member_price = self._limits, self._params.price / 2

        def penalty(candidate: Candidate) -> float:
            size = limits.size(candidate.members)
            return candidate.regret + price * candidate.cost + member_price * size

        best = yield from self._learn(mask_of(allowed), price)
        while len(best.members) > 1 and best.cost <= _FAR_OVER_BUDGET * limits.max_cost:
            used, fewer = mask_of(best.rarest_first), {}
            may_stay = limits.size(best.members) <= limits.max_members
            for position in (p for p in best.rarest_first if p not in needed or not may_stay):
                fewer[position] = yield from self._learn(used ^ 1 << position, price)
                if may_stay and penalty(fewer[position]) <= penalty(best):
                    break
            if may_stay:
                # A model that earns its place still will when others have gone.
                needed |= {p for p, without in fewer.items() if penalty(without) > penalty(best)}
                if fewer.keys() <= needed:
                    break
            best = min(fewer.values(), key=penalty)
        return best

    def _learn(self, mask: int, cost_price: float) -> Work[Candidate]:
        learning = partial(policies.greedy_policy, self._pool, mask, cost_price)
        found = yield from once(self._journal, learning)
        return Candidate(tuple(found[0]), *found[1:])  # a checkpoint gives lists back

    def _costed_on_all_rows(self, policy: Candidate) -> Work[Candidate]:
        """The cost that its recipe states, with the margin that it had on the sample."""
        if len(self._pool.sample.rows) == self._problem.library.rows:
            return policy
        cost = yield from once(self._journal, lambda: self._as_cascade(policy).cost)
        return policy._replace(cost=cost, cost_bound=cost + (policy.cost_bound - policy.cost))

    def _penalty(self, candidate: Candidate) -> float:
        """With a budget, the regret. Without one, the cost, once the regret is near `auto`'s."""
        size, cost = self._limits.size(candidate.members), candidate.cost / self._cost_unit
        if self._has_budget:
            return candidate.regret + self._params.price / 2 * size + _LEAST_COST_PRICE * cost
        if candidate.regret > self._most_regret:
            return candidate.regret - self._most_regret
        return -1 / (1 + cost + _SIZE_PREMIUM * size + candidate.regret / 1000)

    def _offer(self, candidate: Candidate) -> None:
        if candidate.cost_bound > self._limits.max_cost:
            return
        self._candidates.append(candidate)
        objective = self._first_penalty - self._penalty(candidate)
        if objective > self._best.objective + 1e-9:
            self._chosen = candidate
            self._best = Found(candidate.members, objective, self._episodes)

    @property
    def stop_reason(self) -> StopReason | None:
        if not self._converged:
            return None
        return "budget" if self._episodes >= self._params.episodes else "converged"

    @property
    def progress(self) -> Progress:
        subsets, episodes = self._pool.subsets, self._episodes
        fitted = len(subsets) / 2 ** len(self._pool.models)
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
        return self._as_cascade(self._chosen) if self._chosen else self._first

    def trade_offs(self) -> tuple[list[Recipe], list[Recipe]]:
        per_row = _efficient([c for c in self._candidates if c.cost_bound > c.cost])
        fixed = _efficient([c for c in self._candidates if not c.cost_price])
        return list(map(self._as_cascade, per_row)), [self._pool.answers[c.members] for c in fixed]

    def _as_cascade(self, candidate: Candidate) -> Recipe:
        problem, key = self._problem, (candidate.members, candidate.cost_price, candidate.threshold)
        if key not in self._cascades:
            stages = policies.led_up_to(policies.stages(self._pool, candidate))
            recipe = problem.cascade(stages, self._auto.features.clip, self._pool.sample.doubt_peak)
            rows = problem.library.rows if candidate.cost_price else 1  # or all go the same way
            self._cascades[key] = problem.with_costs(recipe, np.arange(rows))
        return self._cascades[key]

    def _unfitted(self, members: Members) -> Recipe:
        fixed = LogLinear.unfitted(self._problem, self._auto.features, members)
        assert fixed.clip is not None
        recipe = self._problem.cascade(policies.led_up_to([policies.stage_of(fixed)]), fixed.clip)
        return self._problem.with_costs(recipe, np.arange(1))

    def state(self) -> State:
        auto = {key: value for key, value in self._auto.state().items() if key != "q"}
        state: State = {"auto": auto, "journal": self._journal.state()}
        if learned := [candidate for candidate in self._candidates if candidate.cost_price]:
            table = min(learned, key=self._penalty).table(self._pool)
            state["q"] = vars(policies.q_table(self._pool, table))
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


def _around(price: float, learned: dict[float, Candidate]) -> list[Candidate]:
    """The policies at the nearest prices, if there is one on each side."""
    below, above = [p for p in learned if p < price], [p for p in learned if p > price]
    return [learned[max(below)], learned[min(above)]] if below and above else []


def _efficient(candidates: list[Candidate]) -> list[Candidate]:
    """An even spread of those that nothing cheaper beats, in rising order of cost."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: (c.cost, c.regret)):
        if not kept or candidate.regret < kept[-1].regret:
            kept.append(candidate)
    spread = np.linspace(len(kept) - 1, 0, min(len(kept), _FRONT_POINTS)).round().astype(int)
    return [kept[position] for position in spread[::-1]]
