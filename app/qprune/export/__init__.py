"""A recipe as something to deploy without qprune: a Python file, a SQL query, or its JSON."""

from typing import Literal, NamedTuple, TypeAlias

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import to_json
from qprune.errors import InputError, unknown
from qprune.export.python import to_python
from qprune.export.sql import to_sql

FormatName: TypeAlias = Literal["python", "sql", "json"]
DialectName: TypeAlias = Literal["postgres", "sqlite", "duckdb", "spark"]


class Format(NamedTuple):
    media_type: str
    file_name: str


FORMATS = {
    "python": Format("text/x-python", "ensemble.py"),
    "sql": Format("application/sql", "ensemble.sql"),
    "json": Format("application/json", "ensemble.json"),
}


def to_source(
    recipe: Recipe, format: str, *, id_column: str | None = None, dialect: str | None = None
) -> str:
    """The text of a file that applies the recipe. `sql` can also return the rows' `id_column`."""
    if format not in FORMATS:
        raise unknown("`format`", "format", format, FORMATS)
    recipe.check_usable()
    if format == "sql":
        return to_sql(recipe, id_column, "postgres" if dialect is None else dialect)
    for name, value in (("id_column", id_column), ("dialect", dialect)):
        if value is not None:
            raise InputError(f"Only the format 'sql' takes `{name}`. Leave it out.")
    return to_python(recipe) if format == "python" else to_json(recipe)
