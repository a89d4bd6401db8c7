"""A selection: a finished job's result, which can also predict and show itself."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from rich.console import Group

from qprune.engine.arrays import Array, Floats
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import models_absent, models_run
from qprune.engine.recipe.file import FilePath
from qprune.engine.recipe.stand_ins import Outcome
from qprune.engine.results import Progress, Result, Snapshot, StopReason
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values
from qprune.formats.report import Report
from qprune.selection import display
from qprune.spec import Spec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Watch: TypeAlias = Callable[[Progress, Snapshot | None], bool | None]
"""Takes the progress and the best so far. True stops the search, which keeps its best."""


class Selection(Result):
    """The fields of `GET /v1/jobs/{id}/result`, with the job's own and the upload's report."""

    spec: Spec
    progress: Progress
    search_seconds: float
    stop_reason: StopReason
    report: Report
    options: Options
    """How the upload was read, so that new predictions are read the same way."""
    job_id: str | None = None
    """None if no server was involved."""

    def predict(self, predictions: Any, pick: str = "best", *, missing: str | None = None) -> Array:
        """Class names, numbers or quantiles [rows, levels] for new rows.

        Only the members' predictions are needed. With `missing="keep"` they may have gaps, and a
        row that has no answer is NaN or None. The default is the recipe's own.
        """
        recipe = self.recipe(pick)
        return recipe.decide(self._apply(recipe, predictions, missing).combined)

    def predict_proba(
        self, predictions: Any, pick: str = "best", *, missing: str | None = None
    ) -> Floats:
        """[rows, classes] for new rows, in the order of the recipe's `classes`."""
        recipe = self.recipe(pick)
        if recipe.classes is None:
            raise InputError(f"A {recipe.task} ensemble has no probabilities. Use `predict`.")
        return recipe.probabilities(self._apply(recipe, predictions, missing).combined)

    def ran(
        self, predictions: Any, pick: str = "best", *, missing: str | None = None
    ) -> list[list[str]]:
        """The models that each new row needs. A cascade reads no other value."""
        recipe = self.recipe(pick)
        ran = self._apply(recipe, predictions, missing).ran
        return [list(names) for names in models_run(recipe, ran)]

    def absent(self, predictions: Any, pick: str = "best") -> list[list[str]]:
        """The models that each new row needs and lacks."""
        recipe = self.recipe(pick)
        absent = self._apply(recipe, predictions, "keep").absent
        return [list(names) for names in models_absent(recipe, absent)]

    def save(self, path: FilePath, pick: str = "best") -> None:
        """Write an ensemble's recipe as JSON, for `Recipe.load`."""
        self.recipe(pick).save(path)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw the score at each size, and the members' weights. With `path`, also save that."""
        from qprune.selection.plot import draw  # matplotlib is slow to import.

        figure = draw(self, str(self.spec.metric))
        if path is not None:
            figure.savefig(path)
        return figure

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle may name the engine's `Spec`, and have the warnings only in its `report`."""
        super().__setstate__(state)
        pickled, self.spec = self.spec, Spec.model_construct()
        self.spec.__setstate__(pickled.__getstate__())
        self.findings = self.findings or list(self.report.findings)

    def __rich__(self) -> Group:
        return display.page(self, str(self.spec.metric))

    def __repr__(self) -> str:
        return display.as_text(self, str(self.spec.metric))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return display.as_html(self, str(self.spec.metric))

    def _apply(self, recipe: Recipe, predictions: Any, missing: str | None) -> Outcome:
        own = {"missing": "keep" if recipe.keeps_gaps(missing) else "refuse"}
        rows = read_new_values(predictions, recipe, self.options.model_copy(update=own))
        for warning in rows.report.warnings:
            warnings.warn(f"qprune: {warning}", UserWarning, stacklevel=3)
        return rows.apply(recipe)
