"""What a run reports: its progress, its snapshots and its result."""

from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, Field, SkipValidation

from qprune.engine.findings import WithFindings
from qprune.engine.picklable import Picklable
from qprune.engine.recipe import Member, Recipe
from qprune.errors import unknown

# These are not validated, so that a client can read a value that a newer server has added.
StopReason: TypeAlias = SkipValidation[Literal["converged", "budget", "time_limit", "cancelled"]]
Verdict: TypeAlias = SkipValidation[Literal["better", "unclear", "worse"]]


class Progress(Picklable):
    """A search's counters."""

    episodes: int = 0
    steps: int = 0
    states: int = 0
    fraction: float = 0.0


class Snapshot(Picklable):
    """The best ensemble at one moment."""

    seq: int
    episode: int
    elapsed: float
    objective: float = Field(description="What the search maximises. It never falls.")
    score: float = Field(description="The job's metric on the uploaded rows.")
    ensemble: Recipe


class Baseline(Picklable):
    """A simple answer to compare the ensemble with."""

    score: float
    size: int
    cost: float


class SingleBaseline(Baseline):
    """The best model on its own."""

    model: str
    ensemble: Recipe


class Baselines(Picklable):
    """The two extremes: the best single model, and the mean of all models."""

    best_single: SingleBaseline
    all_models: Baseline


class FrontPoint(Picklable):
    """The best ensemble found at one size or cost."""

    id: str
    size: int
    cost: float
    score: float
    ensemble: Recipe
    held_out_score: float | None = Field(
        None,
        description="The score on held-out rows. Only for the answer and the fixed subsets of "
        "`cascade` with an estimate.",
    )
    held_out_cost: float | None = Field(
        None, description="The mean cost of a held-out row. Null whenever `held_out_score` is."
    )

    @classmethod
    def of(cls, name: str, recipe: Recipe, score: float) -> Self:
        return cls(id=name, size=recipe.size, cost=recipe.cost, score=score, ensemble=recipe)


class Achieved(Picklable):
    """What a recipe's decisions achieve at the spec's `operating_point`."""

    precision: float | None = Field(
        None, description="Null unless the task is binary and some row is called positive."
    )
    recall: float | None = None
    alert_rate: float | None = Field(
        None, description="The share of rows that are called positive."
    )
    cost: float | None = Field(None, description="The mean cost of a row, under `error_costs`.")
    supported: bool = Field(
        description="False if the decisions miss the target, or too few rows confirm it."
    )


class Coverage(Picklable):
    """How often the label is at or below the predicted quantile of one level."""

    level: float
    share: float = Field(
        description="The weighted share of held-out labels at or below it. Ideally this is `level`."
    )


class SeriesScore(Picklable):
    """The job's metric on the held-out rows of one series."""

    name: str | None = Field(
        description="Null if the dataset was stored without its groups' names."
    )
    score: float
    baseline_score: float


class SeriesComparison(Picklable):
    """The estimate's `score` against its `baseline_score`, series by series."""

    count: int = Field(description="How many series (groups) have held-out rows.")
    better: int = Field(description="On how many of them the ensemble beats the baseline.")
    worst: SeriesScore = Field(
        description="The series with the highest ratio of the ensemble's loss to the baseline's."
    )


class Estimate(Picklable):
    """What to expect on new rows, from cross-validating the whole selection."""

    score: float = Field(description="The job's metric on held-out rows.")
    baseline: str = Field(description="A model's name, `recipe` or `best_single`.")
    baseline_score: float = Field(description="The baseline's score on the same rows.")
    interval: tuple[float, float] = Field(
        description="The 95% interval of the gain over the baseline, in the metric's units. "
        "Above 0 is better."
    )
    verdict: Verdict
    fell_back: bool = Field(
        False,
        description="True if the search's ensemble was worse than the best single model, "
        "which is therefore `best`.",
    )
    operating_point: Achieved | None = Field(
        None, description="What the decisions of `best` achieve on held-out rows."
    )
    coverage: list[Coverage] | None = Field(
        None, description="The held-out coverage of `best` at each level of a quantile task."
    )
    series: SeriesComparison | None = Field(
        None, description="Null unless a regression or quantile task has groups."
    )


class ModelReason(Picklable):
    """What a member adds, or why a model was left out."""

    model: str
    selected: bool
    score: float | None = Field(
        description="The model's score on its own. Null if a cancel left no time to measure it."
    )
    reason: str
    score_if_down: float | None = Field(
        None,
        description="For a member: the score of `best` on the uploaded rows if this model gives no "
        'answer, as under `missing: "keep"`. Null after a cancel, and with more than 20 members.',
    )


class Decision(Picklable):
    """What to do about the incumbent. Deploy `best`, unless a project says to `hold`."""

    action: SkipValidation[Literal["keep", "reweight", "switch", "hold"]]
    added: list[str] = Field(description="Members of `best` that the incumbent lacks.")
    removed: list[str] = Field(description="Members of the incumbent that `best` lacks.")
    reason: str


def change_of(old: Recipe | None, new: Recipe, reason: str) -> Decision:
    """How one ensemble differs from another, without a look at any rows."""
    before, after = ([m.model for m in own.members] if own else [] for own in (old, new))
    added, removed = [m for m in after if m not in before], [m for m in before if m not in after]
    if old is None or added or removed:
        return Decision(action="switch", added=added, removed=removed, reason=reason)
    facts = {name: getattr(new, name) for name in ("size", "cost", "worst_cost", "requires")}
    if old.stages and before == after:  # its shares and costs are measured afresh
        facts["members"] = new.members
    is_same = replace(old, **facts) == new
    return Decision(action="keep" if is_same else "reweight", added=[], removed=[], reason=reason)


class BatchScores(BaseModel):
    """How a deployed ensemble did on rows that it had never seen."""

    score: float | None = Field(
        None, description="Null until a worker has measured it, or if the batch cannot give one."
    )
    best_single_score: float | None = Field(None, description="The score of `best_single`.")
    operating_point: Achieved | None = Field(None, description="What its decisions achieved.")


class CascadePath(Picklable):
    """The members that some rows run in a cascade before they stop."""

    models: list[str] = Field(description="In the order in which they run.")
    share: float = Field(description="The share of the uploaded rows that take this path.")


class ClassChange(Picklable):
    """The rows that a recipe's `correction` moves from one class to another."""

    before: str
    after: str
    share: float = Field(description="The weighted share of the uploaded rows.")


class Result(WithFindings):
    """The answer of a job that has ended, with the evidence for it."""

    best: Snapshot
    policy: Snapshot | None
    baselines: Baselines
    front: list[FrontPoint] = Field(default_factory=list)
    estimate: Estimate | None = None
    models: list[ModelReason] = Field(default_factory=list)
    decision: Decision | None = Field(None, description="Null if the job had no incumbent.")
    conclusion: str = Field("", description="The answer and the verdict, in plain words.")
    paths: list[CascadePath] | None = Field(
        None,
        description="The paths that rows take through `best`, the most common first. "
        "Null unless it is a cascade and the job succeeded.",
    )
    corrections: list[ClassChange] | None = Field(
        None,
        description="The ten most common changes of class that the `correction` of `best` makes. "
        "Null if it has none.",
    )

    def recipe(self, pick: str = "best") -> Recipe:
        """The ensemble that is `best`, `policy`, `best_single`, or this `id` on the front."""
        points = {"best": self.best, "policy": self.policy, **{p.id: p for p in self.front}}
        recipes = {name: point.ensemble for name, point in points.items() if point is not None}
        recipes["best_single"] = self.baselines.best_single.ensemble
        if pick not in recipes:
            raise unknown("`pick`", "ensemble", pick, recipes)
        return recipes[pick]

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle may name its best single model without holding its recipe."""
        super().__setstate__(state)
        single, best = self.baselines.best_single, self.best.ensemble
        if not isinstance(single.ensemble, Recipe):
            single.ensemble = Recipe(
                task=best.task,
                classes=best.classes,
                combiner="mean",
                members=(Member(model=single.model, weight=1.0),),
                size=single.size,
                cost=single.cost,
            )


class QEntry(BaseModel):
    """One value of a Q-table."""

    members: list[str]
    step: int | None = Field(description="How many models `eprl` has decided on; otherwise null.")
    doubt: tuple[float, float] | None = Field(
        None,
        description="For `cascade`: the state's range of doubt, which includes only its upper end.",
    )
    action: str = Field(description="`include <model>`, `exclude <model>` or `stop`.")
    model: str | None = Field(description="The model that the action names.")
    value: float
