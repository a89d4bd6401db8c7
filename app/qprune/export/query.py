"""A SQL query built in steps, from expressions that mean the same in Postgres and SQLite."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

NEGLIGIBLE = 1e-280
"""Postgres raises an error when a product underflows, so a smaller input counts as 0."""
_NEGLIGIBLE_WEIGHT = 1e-40
_LARGEST_EXPONENT = 640
_TERMS_A_GROUP = 200
"""SQLite limits an expression's depth to 1,000, and each term of a sum adds one."""


@dataclass
class Query:
    """Each step reads the one before it, and passes on the `carried` columns."""

    carried: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    table: str = "predictions"

    def step(self, name: str, expressions: Iterable[str], keep: Iterable[str] = ()) -> list[str]:
        """Compute the expressions, and return their columns. `keep` stays for one more step."""
        table = f"{name}_{len(self.steps) + 1}"
        columns = {f"{table}_{i}": expression for i, expression in enumerate(expressions)}
        passed = dict.fromkeys([*self.carried, *keep])
        selected = [*passed, *(f"{e} AS {column}" for column, e in columns.items())]
        # Merged into one, the steps would repeat each expression wherever its column is used.
        self.steps.append(
            f"  {table} AS MATERIALIZED (\n    SELECT\n      "
            + ",\n      ".join(selected)
            + f"\n    FROM {self.table}\n  )"
        )
        self.table = table
        return list(columns)

    def step_by_member(
        self, name: str, members: Sequence[Sequence[str]], keep: Iterable[str] = ()
    ) -> list[list[str]]:
        """A step whose expressions, and so whose columns, are grouped by member."""
        columns = iter(self.step(name, (e for member in members for e in member), keep))
        return [[next(columns) for _ in member] for member in members]

    def select(self, outputs: Iterable[str]) -> str:
        """The whole query."""
        return (
            "SELECT\n  "
            + ",\n  ".join(outputs)
            + "\nFROM (\n  WITH\n"
            + ",\n".join(self.steps)
            + f"\n  SELECT * FROM {self.table}\n) AS ensemble\n"
        )


def identifier(name: str) -> str:
    """A column's name, quoted."""
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    """A string literal."""
    return "'" + value.replace("'", "''") + "'"


def as_float(expression: str | float) -> str:
    """Without this, Postgres would compute in integers or decimals."""
    return f"CAST({expression} AS DOUBLE PRECISION)"


def count(condition: str) -> str:
    """1 if the condition holds, and else 0."""
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def total(terms: Sequence[str], operator: str = " + ") -> str:
    """The terms joined by an operator, in brackets."""
    if len(terms) > _TERMS_A_GROUP:
        starts = range(0, len(terms), _TERMS_A_GROUP)
        return total([total(terms[i : i + _TERMS_A_GROUP], operator) for i in starts], operator)
    return f"({operator.join(terms)})"


def dot(weights: Iterable[float], values: Iterable[str], intercept: float = 0.0) -> str:
    """The intercept, plus each value times its weight."""
    pairs = zip(weights, values, strict=True)
    terms = [f"{weight} * {value}" for weight, value in pairs if abs(weight) > _NEGLIGIBLE_WEIGHT]
    return total([as_float(intercept), *terms] if intercept or not terms else terms)


def clip(value: str, low: str | float, high: str | float | None = None) -> str:
    """NULL stays NULL. Postgres has no `max` of two values, and SQLite no `GREATEST`."""
    above = "" if high is None else f" WHEN {value} > {high} THEN {high}"
    return f"CASE WHEN {value} < {low} THEN {low}{above} ELSE {value} END"


def exp(value: str) -> str:
    """Postgres raises an error when `exp` overflows or underflows."""
    return f"exp({clip(value, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)})"


def ranked(values: Sequence[str], rank: int) -> str:
    """The value at this position when they are sorted. -1 is the largest."""
    rows = " UNION ALL ".join(f"SELECT {value} AS v" for value in values)
    offset = rank % len(values)
    return f"(SELECT v FROM ({rows}) AS ranked ORDER BY v LIMIT 1 OFFSET {offset})"


def median(values: Sequence[str]) -> str:
    """The median of the values that are not NULL."""
    rows = " UNION ALL ".join(f"SELECT {value} AS v" for value in values)
    places = "v, row_number() OVER (ORDER BY v) AS place, count(*) OVER () AS n"
    ordered = f"SELECT {places} FROM ({rows}) AS pool WHERE v IS NOT NULL"
    middle = "2 * place BETWEEN n AND n + 2"
    return f"(SELECT sum(v) / count(*) FROM ({ordered}) AS ordered WHERE {middle})"


def first_equal(target: str, values: Sequence[str], answers: Iterable[object]) -> str:
    """The answer that goes with the first value that equals the target."""
    cases = " ".join(f"WHEN {v} THEN {answer}" for v, answer in zip(values, answers, strict=True))
    return f"CASE {target} {cases} END"


def normalise(query: Query, expressions: Sequence[str]) -> list[str]:
    """Each expression divided by the sum of all."""
    parts = query.step("part", expressions)
    (whole,) = query.step("sum", [f"NULLIF({total(parts)}, 0)"], keep=parts)
    return [f"{part} / {whole}" for part in parts]


def from_logits(query: Query, expressions: Sequence[str]) -> list[str]:
    """The sigmoid of one expression, or the softmax of several."""
    z = query.step("logit", expressions)
    if len(z) == 1:
        return [f"1 / (1 + {exp(f'-{z[0]}')})"]
    (largest,) = query.step("largest", [ranked(z, -1)], keep=z)
    return normalise(query, [exp(f"{value} - {largest}") for value in z])
