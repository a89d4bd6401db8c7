"""Running exported Python and SQL."""

from types import SimpleNamespace

import numpy as np
import pytest

from qprune.export import to_source


def load(source):
    assert "import qprune" not in source
    assert "from qprune" not in source
    names = {}
    exec(source, names)
    return SimpleNamespace(**names)


def columns_of(predictions, classes):
    """The table `predictions`, by column."""
    columns = {}
    for model, given in predictions.items():
        values = np.asarray(given)
        if values.ndim == 1:
            columns[model] = values.tolist()
        else:
            columns |= {f"{model}_{c}": values[:, k].tolist() for k, c in enumerate(classes)}
    return columns


def query_for(connection, recipe, **options):
    """The default query, but DuckDB's own dialect for DuckDB."""
    dialect = "duckdb" if "duckdb" in type(connection).__module__ else None
    return to_source(recipe, "sql", dialect=dialect, **options)


def run_sql(connection, query, columns):
    kinds = {int: "INTEGER", float: "DOUBLE PRECISION", str: "TEXT"}
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in columns}
    declared = ", ".join(f"{quoted[name]} {kinds[type(v[-1])]}" for name, v in columns.items())
    marks = ", ".join(["%s" if type(connection).__module__ == "psycopg" else "?"] * len(columns))
    cursor = connection.cursor()
    cursor.execute("DROP TABLE IF EXISTS predictions")
    cursor.execute(f"CREATE TABLE predictions ({declared})")
    rows = list(zip(*columns.values(), strict=True))
    cursor.executemany(f"INSERT INTO predictions VALUES ({marks})", rows)
    return cursor.execute(query).fetchall()


def assert_answers(actual, expected):
    """Each is the predictions with the probabilities, which regression lacks."""
    if expected[1] is None:
        assert np.array(actual[0]) == pytest.approx(np.array(expected[0]), rel=1e-12, abs=1e-9)
    else:
        assert np.array(actual[1]) == pytest.approx(np.array(expected[1]), rel=0, abs=1e-9)
        assert list(actual[0]) == list(expected[0])
