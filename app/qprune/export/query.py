"""A SQL query built in steps, from expressions that mean the same in every dialect."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from qprune.errors import InputError
from qprune.export.dialects import Dialect

NEGLIGIBLE = 1e-280
"""Postgres raises an error when a product underflows, so a smaller input counts as 0."""
_NEGLIGIBLE_WEIGHT = 1e-40
_LARGEST_EXPONENT = 640
_MOST_STEPS = 45
"""SQLite fails at about 60."""
_TERMS_A_GROUP = 8
"""Each term adds 1 to an expression's depth. SQLite allows 1,000 over all the steps."""


@dataclass
class Query:
    """Each step reads the one before it, and passes on the `carried` columns."""

    dialect: Dialect
    carried: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    table: str = "predictions"

    def step(
        self,
        name: str,
        expressions: Iterable[str],
        keep: Iterable[str] = (),
        carry: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Compute the expressions, and return their columns.

        The columns among `keep` stay for one more step. `carry` defines columns that stay for all.
        """
        table, carry = f"{name}_{len(self.steps) + 1}", carry or {}
        columns = {f"{table}_{i}": expression for i, expression in enumerate(expressions)}
        passed = [c for c in dict.fromkeys([*self.carried, *keep]) if c.isidentifier()]
        passed = [column for column in passed if column not in carry]
        self._check_size(len(passed) + len(carry) + len(columns) + 1)
        # Merged into one, the steps would repeat each expression wherever its column is used.
        # No engine merges across a window or a generator, yet a filter on the id passes both.
        computed = [f"{e} AS {column}" for column, e in columns.items()]
        if self.dialect.generator:
            values = ",\n      ".join(columns.values())
            computed = [self.dialect.generator.format(values=values, columns=", ".join(columns))]
        else:
            row_id = carry.get("row_id", "row_id" if "row_id" in passed else "")
            computed.append(f"row_number() OVER ({row_id and f'PARTITION BY {row_id}'}) AS fence")
        selected = [*passed, *(f"{e} AS {column}" for column, e in carry.items()), *computed]
        self.steps.append(
            f"  {table} AS (\n    SELECT\n      "
            + ",\n      ".join(selected)
            + f"\n    FROM {self.table}\n  )"
        )
        self.table = table
        self.carried = list(dict.fromkeys([*self.carried, *carry]))
        return list(columns)

    def step_by_member(
        self, name: str, members: Sequence[Sequence[str]], carry: Mapping[str, str] | None = None
    ) -> list[list[str]]:
        """A step whose expressions, and so whose columns, are grouped by member."""
        columns = iter(self.step(name, (e for member in members for e in member), carry=carry))
        return [[next(columns) for _ in member] for member in members]

    def select(self, outputs: Sequence[str]) -> str:
        """The whole query."""
        self._check_size(len(outputs))
        return (
            "SELECT\n  "
            + ",\n  ".join(outputs)
            + "\nFROM (\n  WITH\n"
            + ",\n".join(self.steps)
            + f"\n  SELECT * FROM {self.table}\n) AS ensemble\n"
        )

    def _check_size(self, columns: int) -> None:
        if columns > self.dialect.most_columns:
            raise InputError(
                f"The query needs {columns:,} columns at once, and the dialect "
                f"{self.dialect.name!r} allows {self.dialect.most_columns:,}. Choose the dialect "
                "'duckdb' or 'spark', pick a smaller ensemble, or export `python`."
            )
        if len(self.steps) > _MOST_STEPS:
            raise InputError(
                f"The query needs a step for each stand-in, and over {_MOST_STEPS} steps are too "
                "deep for a database. Set `missing` to 'refuse', or export `python`."
            )

    def identifier(self, name: str) -> str:
        """A column's name, quoted."""
        if self.dialect.name == "spark" and "${" in name:
            raise InputError(
                f"Spark would read a variable in {name!r}. Rename it, or export `python`."
            )
        quote = self.dialect.quote
        return quote + name.replace(quote, 2 * quote) + quote

    def text(self, value: str) -> str:
        """A string literal."""
        for plain, escaped in self.dialect.escapes:
            value = value.replace(plain, escaped)
        return f"'{value}'"

    def as_text(self, expression: str) -> str:
        """A value of any type, as a string."""
        return f"CAST({expression} AS {self.dialect.text_type})"

    def as_float(self, expression: str | float) -> str:
        """Without this, Postgres would compute in integers or decimals."""
        return f"CAST({expression} AS {self.dialect.float_type})"

    def dot(self, weights: Iterable[float], values: Iterable[str], intercept: float = 0.0) -> str:
        """The intercept, plus each value times its weight."""
        pairs = zip(weights, values, strict=True)
        terms = [f"{w} * {value}" for w, value in pairs if abs(w) > _NEGLIGIBLE_WEIGHT]
        return total([self.as_float(intercept), *terms] if intercept or not terms else terms)

    def ranked(self, values: Sequence[str], rank: int) -> str:
        """The value at this position when they are sorted. -1 is the largest."""
        return self.dialect.ranked.format(values=self._list(values), rank=rank % len(values))

    def median(self, values: Sequence[str]) -> str:
        """The median of the values that are not NULL."""
        return self.dialect.median.format(values=self._list(values))

    def _list(self, values: Sequence[str]) -> str:
        return ", ".join(map(self.dialect.element.format, values))


def count(condition: str) -> str:
    """1 if the condition holds, and else 0."""
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def total(terms: Sequence[str], operator: str = " + ") -> str:
    """The terms joined by an operator, in brackets."""
    if len(terms) > _TERMS_A_GROUP:
        starts = range(0, len(terms), _TERMS_A_GROUP)
        return total([total(terms[i : i + _TERMS_A_GROUP], operator) for i in starts], operator)
    return f"({operator.join(terms)})"


def clip(value: str, low: str | float, high: str | float | None = None) -> str:
    """NULL stays NULL. Postgres has no `max` of two values, and SQLite no `GREATEST`."""
    above = "" if high is None else f" WHEN {value} > {high} THEN {high}"
    return f"CASE WHEN {value} < {low} THEN {low}{above} ELSE {value} END"


def exp(value: str) -> str:
    """Postgres raises an error when `exp` overflows or underflows."""
    return f"exp({clip(value, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)})"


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
    (largest,) = query.step("largest", [query.ranked(z, -1)], keep=z)
    return normalise(query, [exp(f"{value} - {largest}") for value in z])
