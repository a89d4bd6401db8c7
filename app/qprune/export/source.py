"""A recipe's `source`: the job and the dataset that it came from, and how inputs were read."""

from dataclasses import dataclass, replace
from typing import Any

from qprune.engine.recipe import Recipe
from qprune.engine.results import Baselines, FrontPoint, Result, SingleBaseline, Snapshot
from qprune.formats.options import Options

_NOT_ABOUT_READING = {"name", "costs", "requires", "metadata", "retire_models", "keep_rows"}
_NOT_ABOUT_READING |= {"column_pattern", "column_pattern_by_model"}  # A recipe takes whole models.
_LEFT_OUT = _NOT_ABOUT_READING | {"values_by_model", "class_by_model"}


@dataclass(frozen=True)
class Source:
    """Where a run's recipes come from. A local run has no ids."""

    options: Options
    job_id: str | None = None
    dataset_id: str | None = None

    def attach(self, recipe: Recipe) -> Recipe:
        """The recipe with its `source`, which names only the models that must run."""
        models = [*(member.model for member in recipe.lineup), *recipe.requires]
        scales, metadata = self.options.values_by_model, self.options.metadata
        options = self.options.model_dump(mode="json", exclude=_LEFT_OUT, exclude_defaults=True)
        options["values_by_model"] = {model: scales[model] for model in models if model in scales}
        if named := self._classes_of(recipe):
            options["class_by_model"] = named
        source: dict[str, Any] = {
            "job_id": self.job_id,
            "dataset_id": self.dataset_id,
            "options": options,
            "models": {model: metadata[model] for model in models if model in metadata},
        }
        if stacked := [model for model in models if self.options.requires.get(model)]:
            source["stacked"] = stacked
        return replace(recipe, source=source)

    def _classes_of(self, recipe: Recipe) -> dict[str, str]:
        named = self.options.class_by_model
        return {m.model: named[m.model] for m in recipe.lineup if m.model in named}

    def stamp(self, holder: Any) -> Any:
        """A snapshot or a result whose recipes have a `source` where they need one.

        They do if the dataset has `metadata`, or a member has a class of its own. Otherwise they
        have none, not even an incumbent's, so that equal jobs give equal recipes.
        """
        if isinstance(holder, Recipe):
            needed = self.options.metadata or self._classes_of(holder)
            return self.attach(holder) if needed else replace(holder, source=None)
        if isinstance(holder, Result | Snapshot | Baselines | SingleBaseline | FrontPoint):
            return holder.model_copy(update={name: self.stamp(value) for name, value in holder})
        return [self.stamp(item) for item in holder] if isinstance(holder, list) else holder
