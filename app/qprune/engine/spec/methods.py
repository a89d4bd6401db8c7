"""The table of methods, and the check of a spec against it. Nothing here loads a kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.spec import Spec, working_memory
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.metrics import METRICS, Metric, fitting_metrics
from qprune.engine.spec.operating_point import check_operating_point
from qprune.engine.spec.params import (
    AllModelsParams,
    AutoParams,
    CascadeParams,
    EffectiveVotingParams,
    EprlParams,
    ForwardSelectionParams,
    LatticeParams,
    Params,
    StackingParams,
    for_scaled_series,
)
from qprune.engine.spec.recipes import check_recipes
from qprune.engine.spec.working_memory import Shape
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing, unknown


def _decision_metric(summary: Summary) -> str:
    return TASKS[summary.task].decision_metric


def _smooth_loss(summary: Summary) -> str:
    loss = TASKS[summary.task].loss
    return loss if loss in fitting_metrics(summary) else _decision_metric(summary)


def _fmax(summary: Summary) -> str:
    return "fmax" if "fmax" in fitting_metrics(summary) else _smooth_loss(summary)


def _one_model(spec: Spec, limits: Limits) -> None:
    if len(limits.include) > 1:
        raise InputError(
            f"`include` names {len(limits.include)} models, but {spec.method!r} keeps one. "
            "Name them in `candidates`, or use another method."
        )


def _every_candidate(spec: Spec, limits: Limits) -> None:
    size, cost = limits.size(limits.candidates), limits.cost(limits.candidates)
    if size > limits.max_members:
        limit, need = "max_members", f"run {size} models"
    elif cost > limits.max_cost:
        limit, need = "max_cost", f"cost {cost}"
    else:
        return
    raise InputError(
        f"`{limit}` is {getattr(spec, limit)}, but {spec.method!r} may keep every candidate, and "
        f"together they {need}. Raise the limit, name fewer `candidates`, or use a method that "
        "keeps to a limit, such as 'forward_selection'."
    )


@dataclass(frozen=True)
class Method:
    """A row of the table."""

    search: str
    """`module:name` of its maker under `qprune.engine.searches`, imported when a run needs it."""
    params: type[Params]
    default_metric: Callable[[Summary], str]
    description: str
    learns: bool = True
    """False for a baseline, which has one answer and no Q-table to go on from."""
    check_limits: Callable[[Spec, Limits], None] | None = None
    """Refuses the limits that the method cannot honour."""
    working_bytes: Callable[[Shape], float] = field(kw_only=True)
    """For the memory estimate: the most that it holds beyond what every job does."""
    reads_codes: bool = False
    """Whether it works on multiclass hard labels without expanding them to rows × classes."""
    estimates: bool = False
    """Whether a job makes the estimate unless its spec says otherwise."""
    weighs_every_model: bool = False
    """Whether a finished search has worked out what each model that it left out would add."""
    takes_gaps: bool = False
    """Whether it has a meaning where models lack rows."""
    combiner: str | None = None
    """Its recipes' combiner, if no parameter and no task can change it."""

    def misfit(self, summary: Summary) -> str | None:
        """Why it has no meaning for a library, if it has none."""
        misfit = COMBINERS[self.combiner].misfit(TASKS[summary.task]) if self.combiner else None
        if misfit and self.is_per_row:
            return f"needs classes, and a {summary.task} task has none"
        if summary.has_gaps and not self.takes_gaps:
            return misfit or "needs every model's prediction on every row, and the dataset has gaps"
        return misfit

    @property
    def is_per_row(self) -> bool:
        """Whether each row runs only the models that it needs, so that a cost is a mean."""
        return self.combiner == "cascade"


METHODS = {
    "auto": Method(
        "auto.gaps:start",
        AutoParams,
        _smooth_loss,
        "Q-learning that finds a few models to reproduce a regularised blend of all the models.",
        working_bytes=working_memory.auto,
        reads_codes=True,
        estimates=True,
        weighs_every_model=True,
        takes_gaps=True,
    ),
    "cascade": Method(
        "cascade.search:Cascade",
        CascadeParams,
        _smooth_loss,
        "Q-learning of a policy that runs more models on a row only while the answer is in doubt.",
        working_bytes=working_memory.cascade,
        estimates=True,
        combiner="cascade",
    ),
    "eprl": Method(
        "eprl:Eprl",
        EprlParams,
        _decision_metric,
        "Q-learning that includes or excludes each model in turn (Partalas et al. 2006).",
        working_bytes=working_memory.eprl,
    ),
    "lattice": Method(
        "lattice:Lattice",
        LatticeParams,
        _fmax,
        "Q-learning that adds models to a subset, guided by diversity (Stanescu and Pandey).",
        working_bytes=working_memory.lattice,
    ),
    "best_single": Method(
        "baselines.best_single:BestSingle",
        Params,
        _smooth_loss,
        "The one model with the best score.",
        learns=False,
        check_limits=_one_model,
        takes_gaps=True,
        working_bytes=working_memory.nothing,
    ),
    "all_models": Method(
        "baselines.all_models:all_models",
        AllModelsParams,
        _smooth_loss,
        "Every candidate, with no pruning.",
        learns=False,
        check_limits=_every_candidate,
        working_bytes=working_memory.all_models,
        takes_gaps=True,
    ),
    "stacking": Method(
        "baselines.stacking:Stacking",
        StackingParams,
        _smooth_loss,
        "Logistic or linear regression on every candidate, with an L2 or L1 penalty.",
        learns=False,
        check_limits=_every_candidate,
        working_bytes=working_memory.stacking,
        combiner="logistic",
    ),
    "effective_voting": Method(
        "baselines.effective_voting:EffectiveVoting",
        EffectiveVotingParams,
        _smooth_loss,
        "A vote among the best model and those that are not significantly worse.",
        learns=False,
        working_bytes=working_memory.effective_voting,
    ),
    "model_tree_stacking": Method(
        "baselines.model_tree_stacking:ModelTreeStacking",
        Params,
        _smooth_loss,
        "Regression trees with linear leaves, fitted to every candidate's predictions.",
        learns=False,
        check_limits=_every_candidate,
        working_bytes=working_memory.model_trees,
        combiner="model_tree",
    ),
    "forward_selection": Method(
        "baselines.forward_selection:ForwardSelection",
        ForwardSelectionParams,
        _smooth_loss,
        "Greedy selection with replacement (Caruana et al. 2004), as in AutoGluon.",
        learns=False,
        working_bytes=working_memory.nothing,
    ),
}


def resolve(spec: Spec, summary: Summary) -> Spec:
    """Fill in every default, or say why the spec cannot run on this library."""
    if spec.method not in METHODS:
        raise unknown("`method`", "method", spec.method, METHODS)
    method = METHODS[spec.method]
    if misfit := method.misfit(summary):
        others = [name for name, other in METHODS.items() if not other.misfit(summary)]
        raise InputError(f"`method`: {spec.method!r} {misfit}. Use one of {listing(others)}.")
    params = parse_params(spec).resolve(summary)

    metric = method.default_metric(summary) if spec.metric is None else spec.metric
    fitting = fitting_metrics(summary)
    if metric not in METRICS:
        raise unknown("`metric`", "metric", metric, fitting)
    if data := METRICS[metric].misfit(summary):
        raise InputError(
            f"`metric`: {metric!r} does not fit {data}. Use one of {listing(fitting)}."
        )

    if spec.scale_series:
        params = for_scaled_series(params, spec, summary, METRICS[metric])

    limits = Limits(summary, spec)
    if method.check_limits is not None:
        method.check_limits(spec, limits)
    check_recipes(spec.baseline, spec.incumbent, summary)
    if spec.operating_point is not None:
        check_operating_point(spec.operating_point, summary)
    estimate = method.estimates if spec.estimate is None else spec.estimate
    filled = {"params": params.model_dump(), "metric": metric, "estimate": estimate}
    return spec.model_copy(update=filled)


def parse_params(spec: Spec) -> Params:
    """A spec's `params` as its method's own type."""
    schema = METHODS[spec.method].params
    for name in spec.params:
        if name not in schema.model_fields:
            raise unknown(f"`params` of {spec.method!r}", "parameter", name, schema.model_fields)
    try:
        return schema.model_validate(spec.params)
    except ValidationError as error:
        raise InputError.of(error, "params") from None


class MethodEntry(BaseModel):
    """A method that a spec can name."""

    name: str
    description: str
    params: dict[str, Any] = Field(description="The JSON Schema of its parameters.")


class Catalogue(BaseModel):
    """What a spec can ask for."""

    default: str = Field(description="The method of a spec that names none.")
    methods: list[MethodEntry]
    metrics: list[Metric]


def catalogue() -> Catalogue:
    return Catalogue(
        default=Spec().method,
        methods=[
            MethodEntry(name=name, description=m.description, params=m.params.model_json_schema())
            for name, m in METHODS.items()
        ],
        metrics=list(METRICS.values()),
    )
