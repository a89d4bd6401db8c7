"""A guide: all that `auto` learns from the rows, so that its search knows nothing of them.

There is a kind for each of `auto`'s combiners, and one for quantiles.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Self

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members, stored
from qprune.engine.checkpoint import State
from qprune.engine.journal import Journal, Work, complete
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS, median_with_centre
from qprune.engine.row_metrics import PROBABILITY_FLOOR
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import Blend, Features, Targets, Teacher, gram
from qprune.engine.searches.auto.gains import Gains, convex_gains
from qprune.engine.searches.auto.losses import Mixture, Quantiles, Values
from qprune.engine.searches.auto.newton import Goal, Quadratic, fit, hessians, quadratic
from qprune.engine.searches.auto.reference import WILD, Reference, shortlist
from qprune.engine.spec.limits import Limits

RIDGE = 2.0
QUANTILE_RIDGE = 0.5
_TRIMS = (4.0, 10.0, 30.0, 100.0)
_TRIM_PRICE = 0.002
"""The share of the loss on these rows to give up for safety from a wild member on new ones."""


class Guide(ABC):
    """Values subsets of the shortlisted `models` by how near to the reference they come."""

    gains: Gains
    shortlist_size: int

    def __init__(self, reference: Reference, limits: Limits, wanted: Members = ()) -> None:
        self.reference, self.features = reference, reference.features
        self.models = models = shortlist(limits, reference, self.shortlist_size, wanted)
        self._positions = {model: position for position, model in enumerate(models.tolist())}
        self._ridge = RIDGE * reference.ridge_scale

    @classmethod
    def prepare(cls, guides: Sequence[Self], at: Reference, journal: Journal) -> Work[None]:
        """Give these guides their `gains`. `at` is the reference on all rows."""
        for guide in guides:
            assert isinstance(guide, Convex)
            yield from guide.measure(journal)

    @staticmethod
    def unfitted(problem: Problem, features: Features, members: Members) -> Recipe:
        """The members with equal weights, which needs no reference."""
        return problem.recipe("convex", members, [1 / len(members)] * len(members))

    @abstractmethod
    def refit(self, problem: Problem, members: Members) -> Recipe:
        """The members fitted to the reference's predictions."""

    def positions(self, members: Members) -> Ints:
        """On the shortlist, of those members that are on it."""
        return np.array([self._positions[m] for m in members if m in self._positions], np.int64)

    def distance(self, recipe: Recipe) -> float:
        """Any recipe's loss against the reference's predictions, in shares of the reference's.

        Labels play no part, so an incumbent gains nothing from having been chosen on these rows.
        """
        reference, features, total = self.reference, self.features.for_projection(), 0.0
        for block, rows in enumerate(features.blocks):
            f = features.problem.combine(recipe, rows)
            if features.problem.task.has_classes:
                f = np.atleast_2d(features.problem.task.to_link(f, PROBABILITY_FLOOR).T)[None]
            else:
                f = features.convert(f[None], rows)
            losses = features.loss(block, f, reference.mean(block))[0]
            total += float(losses[0] @ reference.row_weights[rows])
        return total / reference.unit

    def _fit(self, features: Features, start: Blend, centre: Floats, mean: Targets) -> Blend:
        features = features.for_projection(Teacher(self.reference.blend, mean))
        weights, every = self.reference.row_weights[None], np.ones(start.weights.shape, bool)
        goal = Goal(features, weights, np.array([self._ridge]), centre[None], every)
        return complete(fit(goal, start, Journal()))[0]

    def _centre(self, models: Ints) -> Floats:
        return self.reference.centre[self.reference.positions(models)]


def guide_type(problem: Problem, combiner: str) -> type[Guide]:
    named: type[Guide] = resolve_name(f"{__package__}.{COMBINERS[combiner].projection}")
    return ConvexQuantiles if problem.task.has_levels else named


class LogLinear(Guide):
    """Members add up on the features' scale, with free weights and intercepts."""

    shortlist_size = 96
    _expansion: Quadratic

    @classmethod
    def prepare(cls, guides: Sequence[Self], at: Reference, journal: Journal) -> Work[None]:
        expansions = yield from journal.once(_expansions(guides, at, journal))
        for guide, saved in zip(guides, expansions.values(), strict=True):
            guide._expansion = a, slope, floor, _, _ = Quadratic(**saved)
            c = 2 * guide._ridge * (1 + guide._centre(guide.models)) - slope
            unit = guide.reference.unit
            guide.gains = Gains(a / unit, c / unit, floor / unit)

    def expanded(self, members: Members) -> Blend:
        """The members fitted to the expansion, which takes no pass over the rows."""
        weights = self.gains.weights(at := self.positions(members))
        intercepts = self._expansion.own_move - self._expansion.shift[:, at] @ weights
        return Blend(np.array(members), weights[None], intercepts[None])

    def fitted(self, members: Members) -> Blend:
        """The members fitted to the reference's predictions."""
        start = self.expanded(members)
        if isinstance(self.features, Values):  # the expansion of a squared error is exact
            return start
        return self._fit(self.features, start, self._centre(start.models), self.reference.mean)

    def refit(self, problem: Problem, members: Members) -> Recipe:
        return blend_recipe(problem, self.features, self.fitted(members))

    @staticmethod
    def unfitted(problem: Problem, features: Features, members: Members) -> Recipe:
        n = len(members)
        equal, zeros = np.full((1, n), 1 / n), np.zeros((1, features.intercepts))
        recipe = blend_recipe(problem, features, Blend(np.array(members), equal, zeros))
        if recipe.clip and n == 1 and problem.library.values != "labels":
            return replace(recipe, clip=PROBABILITY_FLOOR)  # the model exactly as it is
        return recipe


def blend_recipe(problem: Problem, features: Features, blend: Blend) -> Recipe:
    """The `log_linear` recipe of one fit."""
    members, (weights,), (b,) = tuple(blend.models.tolist()), blend.weights, blend.intercepts
    numbers: dict[str, object] = {"clip": features.clip, "intercepts": tuple(b.tolist())}
    if isinstance(features, Values):
        centre = features.centre
        values = problem.predictions[list(members)].compress(problem.fitting_weights > 0, 1)
        numbers = {
            "intercepts": (float(centre * (1 - weights.sum()) + features.scale * b[0]),),
            "centre": centre,
            # On new rows a member may stray from the others twice as far as any has yet.
            "reach": 2 * float(np.abs(values - median_with_centre(values, centre)).max()),
        }
    return problem.recipe("log_linear", members, weights.tolist(), **numbers)


def _expansions(guides: Sequence[Guide], at: Reference, journal: Journal) -> Work[State]:
    """Each guide's loss against its reference's predictions, to second order around them."""
    features, needed = at.features.for_projection(), np.zeros(len(at.blend.models), bool)
    for guide in guides:
        needed |= guide.reference.blend.weights[0] > 0
        needed[at.positions(guide.models)] = True
    models, weights = at.blend.models[needed], np.array([g.reference.row_weights for g in guides])
    of_guides = yield from hessians(features, at.blend, models, weights, journal)
    expansions = {}
    for number, (guide, hessian) in enumerate(zip(guides, of_guides, strict=True)):
        blend, ridge = guide.reference.blend, RIDGE * guide.reference.ridge_scale
        slopes_at_zero = -hessian @ np.append(blend.weights[0, needed], blend.intercepts)
        own = np.append(np.searchsorted(models, guide.models), np.arange(len(models), len(hessian)))
        expansion = quadratic(features, hessian[own][:, own], slopes_at_zero[own], ridge)
        expansions[str(number)] = expansion._asdict()
    return expansions


class Convex(Guide):
    """A plain weighted average, whose distance from the reference is Hellinger's (or Euclid's)."""

    shortlist_size = 192
    """The reference is on another scale, and says less of what suits an average."""

    def measure(self, journal: Journal) -> Work[None]:
        problem, unit = self.features.problem, self.reference.unit
        if problem.task.has_classes:
            self._mixture = Mixture(problem)
        distances = yield from journal.total(self._gram, len(self.features.blocks))
        # A constant can pull an average towards the base rate, but is no model to deploy.
        useful = [m in problem.start or _varies(problem, m) for m in self.models.tolist()]
        centre = self._centre(self.models)
        self.gains = convex_gains(distances / unit, self._ridge / unit, centre, np.array(useful))

    def _gram(self, block: int) -> Floats:
        root = np.sqrt(self.reference.row_weights[self.features.blocks[block]])
        if not self.features.problem.task.has_classes:
            return gram((self.features.of(block, self.models) - self.reference.mean(block)) * root)
        gaps = np.sqrt(self._mixture.of(block, self.models))
        gaps -= np.sqrt(self._probabilities(block))
        gaps *= 2 * root
        return gram(gaps)

    def _probabilities(self, block: int) -> Floats:
        """The reference's, of every class."""
        mean = self.reference.mean(block)
        return np.vstack([1 - mean, mean]) if len(mean) == 1 else mean

    def refit(self, problem: Problem, members: Members) -> Recipe:
        """With classes, minimise the log loss against the reference, from the Hellinger answer.

        That answer gives a weak model too much weight beside one that is nearly certain.
        """
        weights = self.gains.weights(self.positions(members))
        weights = weights / weights.sum() if weights.any() else weights + 1 / len(members)
        if problem.task.has_classes and len(members) > 1:
            start = Blend(np.array(members), weights[None], np.zeros((1, 0)))
            weights = self._fit(self._mixture, start, weights, self._probabilities).weights[0]
        return problem.recipe("convex", members, weights.tolist())


def _varies(problem: Problem, model: int) -> bool:
    p = stored(problem.predictions)[model]
    return bool((p[:64] != p[0]).any() or (p != p[0]).any())


class ConvexQuantiles(Convex):
    """A model has one weight for all of its levels. Distances are squared, and weighed by level."""

    features: Quantiles

    def measure(self, journal: Journal) -> Work[None]:
        reference, limits = self.reference, self.features.problem.limits
        sums = yield from journal.total(self._densities, len(self.features.blocks))
        self._curvatures = (sums[:-2] * sums[-2] / sums[-1] / reference.rows**2).astype(np.float32)
        """[levels]: what turns a squared distance from the reference into a share of the loss."""
        distances = yield from journal.total(self._gram, len(self.features.blocks))
        own = reference.own_losses
        best_allowed = max(own[list(limits.include or limits.pool)].min(), self.features.scale)
        centre = reference.blend.weights[0, reference.positions(self.models)]
        useful = own[self.models] <= WILD * best_allowed
        self.gains = convex_gains(distances, QUANTILE_RIDGE / reference.rows, centre, useful)

    def refit(self, problem: Problem, members: Members) -> Recipe:
        """With the tightest `trim` that spares a member that is right to differ from the others.

        Of two members, nothing says which is the wild one.
        """
        recipe = super().refit(problem, members)
        if len(members) < 3:
            return recipe
        most = (1 + _TRIM_PRICE) * problem.assess(recipe)[1]
        trimmed = (replace(recipe, trim=trim) for trim in _TRIMS)
        return next((own for own in trimmed if problem.assess(own)[1] <= most), recipe)

    def _densities(self, block: int) -> Floats:
        """A row whose typical loss is t has a density of k / t, and squared distances near t²."""
        weights = self.reference.row_weights[self.features.blocks[block]]
        t = self.features.typical_losses(block)
        density = self.features.density(block, self.reference.mean(block), bandwidth=1.0)
        return np.append(density @ (weights * t), [weights @ t, weights @ t**2])

    def _root(self, block: int) -> Floats:
        weights = self.reference.row_weights[self.features.blocks[block]]
        return np.asarray(np.sqrt(self._curvatures[:, None] * weights))

    def _gram(self, block: int) -> Floats:
        gaps = self.features.of(block, self.models) - self.reference.mean(block)
        gaps *= self._root(block)
        return gram(gaps)

    def distance(self, recipe: Recipe) -> float:
        features, total = self.features, 0.0
        for block, rows in enumerate(features.blocks):
            errors = features.convert(features.problem.combine(recipe, rows)[None], rows)
            gaps = errors - np.sort(self.reference.mean(block), 0)
            total += gram(gaps * self._root(block)).item() / 2
        return total
