"""The table of methods, and the check of a spec against it. Nothing here loads a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.spec import Spec, params
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.metrics import METRICS, Metric, fitting_metrics
from qprune.engine.spec.operating_point import check_operating_point
from qprune.engine.spec.params import Params
from qprune.engine.spec.recipes import check_recipes
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS, Task
from qprune.errors import InputError, listing, unknown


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
    description: str
    metrics: Callable[[Task], list[str]] = lambda task: [task.loss, task.decision_metric]
    """Its default is the first of these that fits the library."""
    learns: bool = False
    """False for a baseline, which has one answer and no Q-table to go on from."""
    check_limits: Callable[[Spec, Limits], None] | None = None
    """Refuses the limits that the method cannot honour."""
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
        params.AutoParams,
        "Q-learning that finds a few models to reproduce a regularised blend of all the models.",
        learns=True,
        reads_codes=True,
        estimates=True,
        weighs_every_model=True,
        takes_gaps=True,
    ),
    "cascade": Method(
        "cascade.search:Cascade",
        params.CascadeParams,
        "Q-learning of a policy that runs more models on a row only while the answer is in doubt.",
        estimates=True,
        learns=True,
        combiner="cascade",
    ),
    "eprl": Method(
        "eprl:Eprl",
        params.EprlParams,
        "Q-learning that includes or excludes each model in turn (Partalas et al. 2006).",
        metrics=lambda task: [task.decision_metric],
        learns=True,
    ),
    "lattice": Method(
        "lattice:Lattice",
        params.LatticeParams,
        "Q-learning that adds models to a subset, guided by diversity (Stanescu and Pandey).",
        metrics=lambda task: ["fmax", task.loss, task.decision_metric],
        learns=True,
    ),
    "best_single": Method(
        "baselines.best_single:BestSingle",
        Params,
        "The one model with the best score.",
        check_limits=_one_model,
        takes_gaps=True,
    ),
    "all_models": Method(
        "baselines.all_models:all_models",
        params.AllModelsParams,
        "Every candidate, with no pruning.",
        check_limits=_every_candidate,
        takes_gaps=True,
    ),
    "stacking": Method(
        "baselines.stacking:stacking",
        params.StackingParams,
        "Logistic or linear regression on every candidate, with an L2 or L1 penalty.",
        check_limits=_every_candidate,
        combiner="logistic",
    ),
    "effective_voting": Method(
        "baselines.effective_voting:EffectiveVoting",
        params.EffectiveVotingParams,
        "A vote among the best model and those that are not significantly worse.",
    ),
    "model_tree_stacking": Method(
        "baselines.model_tree_stacking:ModelTreeStacking",
        Params,
        "Regression trees with linear leaves, fitted to every candidate's predictions.",
        check_limits=_every_candidate,
        combiner="model_tree",
    ),
    "forward_selection": Method(
        "baselines.forward_selection:ForwardSelection",
        params.ForwardSelectionParams,
        "Greedy selection with replacement (Caruana et al. 2004), as in AutoGluon.",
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
    given, fitting = parse_params(spec), fitting_metrics(summary)
    defaults = (name for name in method.metrics(TASKS[summary.task]) if name in fitting)
    metric = next(defaults) if spec.metric is None else spec.metric
    if metric not in METRICS:
        raise unknown("`metric`", "metric", metric, fitting)
    if data := METRICS[metric].misfit(summary):
        raise InputError(
            f"`metric`: {metric!r} does not fit {data}. Use one of {listing(fitting)}."
        )
    if spec.scale_series and summary.classes:
        raise InputError(
            f"`scale_series` is for regression and quantiles, and this is a {summary.task} task. "
            "Leave it out. To make the groups count equally, give the rows weights."
        )
    if spec.scale_series and not summary.has_groups:
        raise InputError(
            "`scale_series` needs series, and the dataset has no groups. Upload it with the "
            "series' column as `group_column`, or leave `scale_series` out."
        )
    estimate = method.estimates if spec.estimate is None else spec.estimate
    spec = spec.model_copy(update={"metric": metric, "estimate": estimate})
    filled = given.model_dump() | given.resolve(summary, spec)
    limits = Limits(summary, spec)
    if method.check_limits is not None:
        method.check_limits(spec, limits)
    check_recipes(spec.baseline, spec.incumbent, summary)
    if spec.operating_point is not None:
        check_operating_point(spec.operating_point, summary)
    return spec.model_copy(update={"params": filled})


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
    methods = [
        MethodEntry(name=name, description=m.description, params=m.params.model_json_schema())
        for name, m in METHODS.items()
    ]
    return Catalogue(default=Spec().method, methods=methods, metrics=list(METRICS.values()))
