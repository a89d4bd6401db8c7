"""Each method's parameters, with their defaults and bounds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.spec import Spec
from qprune.engine.spec.metrics import METRICS
from qprune.engine.summary import Summary
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing

QUANTILE_PRICE = 0.0005
"""Lower than for other tasks, so that there are enough members to outvote a wild one."""
_FOR_SUBSETS = tuple(name for name, combiner in COMBINERS.items() if combiner.fitter)
_FOR_AUTO = tuple(name for name, combiner in COMBINERS.items() if combiner.projection)
if TYPE_CHECKING:
    CombinerName: TypeAlias = str
    AutoCombinerName: TypeAlias = str
else:
    CombinerName, AutoCombinerName = Literal[_FOR_SUBSETS], Literal[_FOR_AUTO]


class Params(BaseModel):
    """The parameters of a method that has none."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    def resolve(self, summary: Summary, spec: Spec) -> dict[str, Any]:
        """The values that depend on the data. It refuses those that do not fit."""
        return {}

    def _combiner(self, name: str, summary: Summary, choices: Sequence[str] = _FOR_SUBSETS) -> str:
        """A plain average replaces a default that does not fit the task. A choice must fit."""
        task = TASKS[summary.task]
        if not (misfit := COMBINERS[name].misfit(task)):
            return name
        if "combiner" not in self.model_fields_set:
            return "mean" if "mean" in choices else "convex"
        others = [other for other in choices if not COMBINERS[other].misfit(task)]
        raise InputError(f"`params.combiner`: {name!r} {misfit}. Use one of {listing(others)}.")


class AutoParams(Params):
    """Parameters of `auto`."""

    price: float = Field(
        0.004,
        ge=0,
        description="The share of the loss that a model must remove to be a member. For quantiles "
        f"the default is {QUANTILE_PRICE}.",
    )
    episodes: int = Field(300, ge=1, description="How many subsets to build in total.")
    combiner: AutoCombinerName = Field(
        "log_linear",
        description="How to combine the members. `convex` is a plain weighted average, and is the "
        "default for quantiles and scaled series.",
    )
    switch_price: float = Field(
        0.005, ge=0, description="The share of the loss that a change to the incumbent must remove."
    )

    def resolve(self, summary: Summary, spec: Spec) -> dict[str, Any]:
        combiner, given = self._combiner(self.combiner, summary, _FOR_AUTO), self.model_fields_set
        if spec.scale_series and "combiner" not in given:
            combiner = "convex"  # one intercept cannot suit series of every size
        metric = METRICS[str(spec.metric)]
        if spec.scale_series and metric.error_power == 1 and COMBINERS[combiner].recalibrates:
            raise InputError(
                f"`params.combiner`: {combiner!r} cannot be fitted to scaled series under "
                f"{metric.name!r}. Leave it out for a weighted average, or leave out "
                "`scale_series`."
            )
        price = QUANTILE_PRICE if summary.quantiles and "price" not in given else self.price
        return {"combiner": combiner, "price": price}


class CascadeParams(Params):
    """Parameters of `cascade`."""

    price: float = Field(
        0.004,
        ge=0,
        description="Without `max_cost`, the share of the loss to give up against `auto`. A model "
        "must remove half of it to be deployed.",
    )
    episodes: int = Field(
        8,
        ge=1,
        le=100,
        description="How many trade-offs between loss and cost to learn a policy for.",
    )
    # Higher than `auto`'s, because a policy fits the rows that it learned from more closely.
    switch_price: float = Field(
        0.02, ge=0, description="The share of the loss that a change to the incumbent must remove."
    )


class EprlParams(Params):
    """Parameters of `eprl`."""

    episodes: int = Field(2000, ge=1, description="How many subsets to build in total.")
    temperature: float = Field(1000.0, gt=0, description="The softmax's initial temperature.")
    cooling: float = Field(
        0.02, ge=0, le=1, description="The share by which the temperature falls each episode."
    )
    gamma: float = Field(0.9, ge=0, le=1, description="The discount of later rewards.")
    combiner: CombinerName | None = Field(
        None, description="Default: `vote`, or `mean` for a task without classes."
    )

    def resolve(self, summary: Summary, spec: Spec) -> dict[str, Any]:
        default = "vote" if summary.classes else "mean"
        return {"combiner": self._combiner(self.combiner or default, summary)}


class LatticeParams(Params):
    """Parameters of `lattice`."""

    strategy: Literal["pessimistic", "backtrack", "greedy"] = Field(
        "pessimistic",
        description="When a step lowers the score, `pessimistic` starts again, `backtrack` steps "
        "back, and `greedy` goes on.",
    )
    exploration: Literal["random", "cosine", "correlation", "euclidean", "yule", "kappa"] = Field(
        "random",
        description="Explore by adding a random model, or the one that changes the predictions "
        "most by this measure.",
    )
    epsilon: float = Field(0.01, ge=0, le=1, description="The share of steps that explore.")
    alpha: float = Field(0.1, gt=0, le=1, description="The learning rate.")
    gamma: float = Field(0.9, ge=0, le=1, description="The discount of later rewards.")
    patience: int | None = Field(
        10,
        ge=1,
        description="Stop once the policy's subset has been the same for this many episodes. Null "
        "means never.",
    )
    steps: int = Field(500_000, ge=1, description="Stop after this many steps in total.")
    combiner: CombinerName = Field("logistic", description="For quantiles the default is `mean`.")

    def resolve(self, summary: Summary, spec: Spec) -> dict[str, Any]:
        if self.exploration in ("yule", "kappa") and not summary.classes:
            raise InputError(
                f"`params.exploration`: {self.exploration!r} counts the rows that an ensemble gets "
                "right, which has no meaning in regression. Use 'random', 'cosine', 'correlation' "
                "or 'euclidean'."
            )
        return {"combiner": self._combiner(self.combiner, summary)}


class AllModelsParams(Params):
    """Parameters of `all_models`."""

    combiner: CombinerName = "mean"

    def resolve(self, summary: Summary, spec: Spec) -> dict[str, Any]:
        combiner = self._combiner(self.combiner, summary)
        if summary.has_gaps and not COMBINERS[combiner].takes_gaps:
            raise InputError(
                f"`params.combiner`: {self.combiner!r} is fitted to every model's prediction on "
                "every row, and the dataset has gaps. Use 'mean' or 'median', or the method 'auto'."
            )
        return {}


class StackingParams(Params):
    """Parameters of `stacking`."""

    penalty: Literal["l2", "l1"] = Field(
        "l2", description="`l1` drops the models whose weight it sets to zero."
    )


class EffectiveVotingParams(Params):
    """Parameters of `effective_voting`."""

    folds: int = Field(10, ge=2, le=100, description="How many folds the t-tests use.")
    significance: float = Field(0.05, gt=0, lt=1, description="The level of each two-sided test.")


class ForwardSelectionParams(Params):
    """Parameters of `forward_selection`."""

    rounds: int = Field(25, ge=1, description="How many times to add a model, repeats included.")
