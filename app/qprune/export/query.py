"""A SQL query built in steps, from expressions that mean the same in every dialect."""

import re
from collections.abc import Iterable, Sequence

from qprune.errors import InputError, unknown
from qprune.export.dialects import DIALECTS

NEGLIGIBLE = 1e-280
"""Postgres raises an error when a product underflows, so a smaller input counts as 0."""
_NEGLIGIBLE_WEIGHT = 1e-40
_LARGEST_EXPONENT = 640
_MOST_STEPS = 45
"""SQLite fails at about 60."""
_TERMS_A_GROUP = 8
"""Each term adds 1 to an expression's depth. SQLite allows 1,000 over all the steps."""


class Query:
    """Each column is computed in the first step that can, and passed on until its last use."""

    def __init__(self, dialect: str, id_column: str | None) -> None:
        if dialect not in DIALECTS:
            raise unknown("`dialect`", "dialect", dialect, DIALECTS)
        self.dialect_name, self.dialect, self.id_column = dialect, DIALECTS[dialect], id_column
        self.expressions: dict[str, str] = {}
        self.computed_in: dict[str, int] = {}
        self.last_used_in: dict[str, int] = {}

    def read(self, name: str, expression: str, step: int = 0) -> str:
        """A column from an expression of the table `predictions`, or of the step before `step`."""
        column = f"{name}_{len(self.expressions)}"
        self.expressions[column] = expression
        self.computed_in[column] = self.last_used_in[column] = step
        return column

    def column(self, name: str, expression: str) -> str:
        """A column from an expression of other columns."""
        if expression in self.expressions:
            return expression
        used = self._columns_in(expression)
        step = 1 + max((self.computed_in[column] for column in used), default=0)
        self.last_used_in |= {column: max(step, self.last_used_in[column]) for column in used}
        return self.read(name, expression, step)

    def columns(self, name: str, expressions: Iterable[str]) -> list[str]:
        """A column from each expression."""
        return [self.column(name, expression) for expression in expressions]

    def _columns_in(self, expression: str) -> list[str]:
        return [word for word in re.findall(r"[a-z]+_\d+", expression) if word in self.expressions]

    def select(self, outputs: dict[str, str]) -> str:
        """The whole query, which gives the id and then these expressions under their names."""
        count = 1 + max(self.computed_in.values())
        if count > _MOST_STEPS:
            raise InputError(
                f"The query needs a step for each stand-in, and over {_MOST_STEPS} steps are too "
                "deep for a database. Set `missing` to 'refuse', or export `python`."
            )
        self.last_used_in |= dict.fromkeys(self._columns_in(" ".join(outputs.values())), count)
        steps = ",\n".join(map(self._step, range(count)))
        outputs = outputs if self.id_column is None else {self.id_column: "row_id"} | outputs
        self._check_width(len(outputs))
        named = ",\n  ".join(f"{e} AS {self.identifier(name)}" for name, e in outputs.items())
        last = f"SELECT * FROM step_{count - 1}"
        return f"SELECT\n  {named}\nFROM (\n  WITH\n{steps}\n  {last}\n) AS ensemble\n"

    def _step(self, step: int) -> str:
        new = {c: self.expressions[c] for c, own in self.computed_in.items() if own == step}
        selected = [c for c, own in self.computed_in.items() if own < step < self.last_used_in[c]]
        partition = ""
        if self.id_column is not None:
            row_id = "row_id" if step else self.input(self.id_column)
            selected, partition = [f"{row_id} AS row_id", *selected], f"PARTITION BY {row_id}"
        self._check_width(len(selected) + len(new) + 1)
        # Merged into one, the steps would repeat each expression wherever its column is used.
        # No engine merges across a window or a generator, yet a filter on the id passes both.
        if self.dialect.generator:
            values = ",\n      ".join(new.values())
            selected.append(self.dialect.generator.format(values=values, columns=", ".join(new)))
        else:
            selected += [f"{expression} AS {column}" for column, expression in new.items()]
            selected.append(f"row_number() OVER ({partition}) AS fence")
        listed, table = ",\n      ".join(selected), f"step_{step - 1}" if step else "predictions"
        return f"  step_{step} AS (\n    SELECT\n      {listed}\n    FROM {table}\n  )"

    def _check_width(self, columns: int) -> None:
        if columns > self.dialect.most_columns:
            raise InputError(
                f"The query needs {columns:,} columns at once, and the dialect "
                f"{self.dialect_name!r} allows {self.dialect.most_columns:,}. Choose the dialect "
                "'duckdb' or 'spark', pick a smaller ensemble, or export `python`."
            )

    def input(self, name: str) -> str:
        """Without the table's name, SQLite would read a missing column's name as a string."""
        return f"predictions.{self.identifier(name)}"

    def identifier(self, name: str) -> str:
        """A column's name, quoted."""
        if self.dialect_name == "spark" and "${" in name:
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

    def median(self, values: Iterable[str]) -> str:
        """A column with the median of the values that are not NULL."""
        return self.column("median", self.dialect.median.format(values=self._list(values)))

    def _list(self, values: Iterable[str]) -> str:
        return ", ".join(map(self.dialect.element.format, values))

    def first_at(self, rank: int, values: Sequence[str], answers: Iterable[object]) -> str:
        """The answer that goes with the first of the least values (0), or of the largest (-1)."""
        cases = (f"WHEN {v} THEN {answer}" for v, answer in zip(values, answers, strict=True))
        return f"CASE {self.column('best', self.ranked(values, rank))} {' '.join(cases)} END"

    def normalise(self, expressions: Iterable[str]) -> list[str]:
        """Each expression divided by the sum of all."""
        parts = self.columns("part", expressions)
        whole = self.column("sum", f"NULLIF({total(parts)}, 0)")
        return [f"{part} / {whole}" for part in parts]

    def from_logits(self, expressions: Sequence[str]) -> list[str]:
        """The sigmoid of one expression, or the softmax of several."""
        z = self.columns("logit", expressions)
        if len(z) == 1:
            return [f"1 / (1 + {_exp(f'-{z[0]}')})"]
        largest = self.column("largest", self.ranked(z, -1))
        return self.normalise(_exp(f"{value} - {largest}") for value in z)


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


def _exp(value: str) -> str:
    """Postgres raises an error when `exp` overflows or underflows."""
    return f"exp({clip(value, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)})"
