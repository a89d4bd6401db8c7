"""What differs between the databases that run an exported query."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Dialect:
    """The templates take `values`, which is a list with commas."""

    most_columns: float = inf
    quote: str = '"'
    escapes: tuple[tuple[str, str], ...] = (("'", "''"),)
    float_type: str = "DOUBLE PRECISION"
    text_type: str = "TEXT"
    element: str = "({})"
    ranked: str = (
        "(WITH pool(v) AS (VALUES {values}) SELECT v FROM pool ORDER BY v LIMIT 1 OFFSET {rank})"
    )
    median: str = (
        "(WITH pool(v) AS (VALUES {values}) SELECT sum(v) / count(*) FROM ("
        "SELECT v, row_number() OVER (ORDER BY v) AS place, count(*) OVER () AS n "
        "FROM pool WHERE v IS NOT NULL) AS ordered WHERE 2 * place BETWEEN n AND n + 2)"
    )
    generator: str | None = None
    """What keeps the steps apart, where a window does not."""


DIALECTS = {
    # It keeps to SQLite's limits too, so that the default query runs on both.
    "postgres": Dialect(most_columns=1600),
    "sqlite": Dialect(most_columns=1990),
    "duckdb": Dialect(
        element="{}", ranked="list_sort([{values}])[{rank} + 1]", median="list_median([{values}])"
    ),
    "spark": Dialect(
        quote="`",
        escapes=(("\\", "\\\\"), ("'", "\\'"), ("${", "$\\{")),
        float_type="DOUBLE",
        text_type="STRING",
        element="{}",
        ranked="sort_array(array({values}))[{rank}]",
        median="transform(array(sort_array(array_compact(array({values})))), s -> "
        "(get(s, shiftright(size(s) - 1, 1)) + get(s, shiftright(size(s), 1))) / 2)[0]",
        generator="stack(1, {values}) AS ({columns})",
    ),
}
