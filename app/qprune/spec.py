"""A job's spec: the engine's, with the fields that only the service reads."""

from typing import Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from qprune.engine.picklable import Picklable
from qprune.engine.recipe import Recipe
from qprune.engine.spec import Spec as EngineSpec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import Summary


class Spec(EngineSpec, Picklable):
    """A method, its parameters and its limits. What is left out takes its default."""

    continue_from: str | None = Field(
        None, description="The id of an ended job whose search this job resumes."
    )
    name: str | None = Field(None, max_length=1000)
    incumbent: str | Recipe | None = Field(  # type: ignore[assignment]
        None, description="What is deployed now, as a job's id or a recipe. Default: the project's."
    )
    incumbent_recipe: SkipJsonSchema[Recipe | None] = Field(None, exclude=True)
    """The `best` of the job that `incumbent` names, which the server looks up at submission."""
    project: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$",
        description="The project to join. Its current job is the incumbent, and its method, "
        "metric, limits and operating point apply unless they are set here. Null clears one.",
    )
    callback_url: str | None = Field(
        None, max_length=2000, description="Gets a signed POST with the job when it ends."
    )

    @property
    def for_engine(self) -> EngineSpec:
        """The engine's fields alone, with the incumbent as a recipe however it was given."""
        fields = {name: getattr(self, name) for name in EngineSpec.model_fields}
        if not isinstance(self.incumbent, Recipe):
            fields["incumbent"] = self.incumbent_recipe
        return EngineSpec.model_construct(self.model_fields_set & fields.keys(), **fields)

    def resolved(self, summary: Summary) -> Self:
        """With every default filled in. Raises `InputError` if it cannot run on this library."""
        filled = resolve(self.for_engine, summary)
        names = filled.model_fields_set - {"incumbent"}
        return self.model_copy(update={name: getattr(filled, name) for name in names})
