"""What the classifier and the regressor share: predict out of fold, select, refit the members."""

import math
import warnings
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import Bunch, check_array, check_random_state, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.spec.methods import METHODS, parse_params
from qprune.engine.spec.metrics import METRICS
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown
from qprune.estimators.folds import Candidate, cv_splits, predict_out_of_fold
from qprune.estimators.named_models import NamedModels
from qprune.formats.assembly.library import Reading, assemble
from qprune.formats.options import Options
from qprune.formats.readers.objects import to_column
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import LibraryPart, Role
from qprune.selection import Selection
from qprune.selection.arguments import parse
from qprune.spec import Spec


@dataclass(repr=False, eq=False)
class EnsembleSelection(NamedModels):
    """A subclass says how to read the targets and each model's output."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": True, "groups": True}

    estimators: list[tuple[str, Any]]
    _: KW_ONLY
    method: str = "auto"
    params: dict[str, Any] | None = None
    metric: str | None = None
    max_members: int | None = None
    max_cost: float | None = None
    cv: Any = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    missing: str | None = None

    @abstractmethod
    def _read_targets(self, y: Array, models: dict[str, Any]) -> tuple[Array, Array, Options]:
        """`y` for the models and for the library, and options that leave nothing to guess."""

    @abstractmethod
    def _predict_one(self, model: Any, X: Any) -> Floats:
        """One fitted model's predictions: [rows], or [rows, classes]."""

    def _checked_operating_point(self) -> Any:
        """Only a classifier has one."""

    def fit(self, X: Any, y: Any, *, groups: Any = None, **fit_params: Any) -> Self:
        """Choose the members on out-of-fold predictions, then fit them alone on every row.

        `X` goes to the models as it is. Rows of one of the `groups` stay in one fold. Among
        `fit_params`, as in stacking, `sample_weight` weighs the models' fits and the selection,
        and the others need metadata routing.
        """
        # Imported here, as neither `predict` nor the `n_jobs` processes need the searches.
        from qprune.local import select_library

        self.__dict__.pop("recipe_", None)  # A failed fit must not pair it with new `classes_`.
        models = self._checked_models()
        if self._prefit:
            for name, model in models.items():
                advice = "Fit it, or give `cv` a number of folds."
                check_is_fitted(model, msg=f"`cv` is 'prefit', but {name!r} is unfitted. {advice}")
        validate_data(self, X, y, skip_check_array=True)
        y, labels, options = self._read_targets(column_or_1d(y, warn=True), models)
        options.missing = "keep" if self.missing == "keep" else "refuse"
        X, y, groups = indexable(X, y, groups)
        spec = self._checked_spec(list(models))
        if (weights := fit_params.pop("sample_weight", None)) is not None:
            weights = fit_params["sample_weight"] = self._checked_weights(weights, y)
        routed = self._route(list(models), groups, fit_params)
        candidates = {
            name: Candidate(name, model, routed[name], self._prefit, spec.seed, self._predict_one)
            for name, model in models.items()
        }

        splits = cv_splits(self.cv, X, y, groups, spec.seed, stratify=is_classifier(self))
        rows, predictions, costs = predict_out_of_fold(candidates, X, y, splits, self.n_jobs)
        # `auto` settles near-ties by cost, and timings differ from run to run. So the search
        # sees them only if it has a limit to keep, or if saving time is its whole purpose.
        if sees_costs := self.max_cost is not None or spec.method == "cascade":
            options.costs = dict(costs)
        by_role: dict[Role, Any] = {"label": labels, "weight": weights, "group": groups}
        reading = _to_library(predictions, by_role, rows, options)
        selection = select_library(reading, spec)

        members = [member.model for member in selection.best.ensemble.lineup]
        fitted = Parallel(self.n_jobs)(delayed(candidates[m].fit)(X, y) for m in members)
        self._keep_members(dict(zip(members, fitted, strict=True)))
        self.costs_ = costs
        self.selection_ = selection if sees_costs else _with_costs(selection, costs)
        self.recipe_ = self.selection_.best.ensemble
        for warning in selection.warnings:
            warnings.warn(f"qprune: {warning}", UserWarning, stacklevel=2)
        return self

    def _keep_members(self, members: dict[str, Any]) -> None:
        self.estimators_ = list(members.values())
        self.named_estimators_ = Bunch(**members)

    @property
    def _prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "prefit"

    def _checked_spec(self, names: list[str]) -> Spec:
        """Refuse a mistyped argument now, and not after every model has been fitted."""
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        arguments = {n: getattr(self, n) for n in ("method", "metric", "max_members", "max_cost")}
        arguments["params"] = {} if self.params is None else self.params
        arguments["operating_point"] = self._checked_operating_point()
        # Without `candidates`, a model named like an AutoML tool's ensemble would be left out.
        spec = parse(Spec, arguments | {"seed": int(seed), "candidates": names})
        if spec.method not in METHODS:
            raise unknown("`method`", "method", spec.method, METHODS)
        if spec.metric is not None and spec.metric not in METRICS:
            raise unknown("`metric`", "metric", spec.metric, METRICS)
        if self.missing not in (None, "refuse", "keep"):
            raise InputError(f"`missing` is 'keep' or 'refuse', and not {self.missing!r}.")
        parse_params(spec)
        return spec

    def _checked_weights(self, given: Any, y: Array) -> Floats:
        weights: Floats = check_array(
            np.full(len(y), given) if np.isscalar(given) else given,
            ensure_2d=False,
            ensure_non_negative=True,
            dtype=[np.float64, np.float32],
            input_name="sample_weight",
        )
        if weights.shape != y.shape:
            raise InputError(
                f"`sample_weight` has the shape {list(weights.shape)}, but there are {len(y):,} "
                "rows. Give one weight per row."
            )
        if not weights.any():
            raise InputError("Every `sample_weight` is zero. Give some rows a positive weight.")
        if is_classifier(self) and len(np.unique(y[weights > 0])) < 2:
            raise InputError("Only one class has a positive `sample_weight`. Weigh another too.")
        return weights

    def _route(self, names: list[str], groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        """What each model's `fit` takes beside the rows."""
        if get_config()["enable_metadata_routing"]:
            params = params if groups is None else params | {"groups": groups}
            routed = process_routing(self, "fit", **params)
            return {name: dict(routed[name]["fit"]) for name in names}
        if others := [name for name in params if name != "sample_weight"]:
            raise InputError(
                f"`fit` got {listing(others)}, but takes only `sample_weight` and `groups`. To "
                "pass more to the models, call `sklearn.set_config(enable_metadata_routing=True)`."
            )
        return dict.fromkeys(names, params)

    def get_metadata_routing(self) -> Any:
        """Let each model request what its `fit` takes."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        fit_to_fit = MethodMapping().add(caller="fit", callee="fit")
        return router.add(**dict(self.estimators), method_mapping=fit_to_fit)

    def _combine(self, X: Any) -> Floats:
        check_is_fitted(self)
        recipe, models = self.recipe_, self.named_estimators_

        def predict(name: str, features: Any) -> Floats:
            return TASKS[recipe.task].from_probabilities(self._predict_one(models[name], features))

        functions = {name: partial(predict, name) for name in models}
        return recipe.apply(functions, (), X, None, self.missing).combined

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "recipe_")


def _to_library(
    predictions: dict[str, Floats], by_role: dict[Role, Any], rows: Ints, options: Options
) -> Reading:
    """The predictions for `rows`, checked as an upload's are. No column's role is guessed."""
    source, caps = "predictions", Caps()
    models = [to_column(source, name, values, caps) for name, values in predictions.items()]
    roles = {
        role: to_column(f"{role}s", "", np.asarray(values)[rows], caps)
        for role, values in by_role.items()
        if values is not None
    }
    options = options.model_copy(update={"keep_columns": list(predictions)})  # all are predictions
    return assemble(LibraryPart(source, models, roles), options, Report(layout="mapping"), caps)


def _with_costs(selection: Selection, costs: dict[str, float]) -> Selection:
    """A selection that was made without costs, with each ensemble costing what its members do."""
    selection = selection.model_copy(deep=True)
    single = selection.baselines.best_single
    for point in (selection.best, selection.policy, single, *selection.front):
        if point is not None and (recipe := point.ensemble) is not None:
            own, size = [costs[member.model] for member in recipe.lineup], len(recipe.members)
            worst = math.fsum(sorted(own)[-size:]) if recipe.stand_ins else None
            point.ensemble = replace(recipe, cost=math.fsum(own[:size]), worst_cost=worst)
    for point in selection.front:
        point.cost = point.ensemble.cost
    single.cost = costs[single.model]
    selection.baselines.all_models.cost = math.fsum(costs.values())
    return selection
