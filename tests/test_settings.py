"""Settings from the environment."""

import pytest

from qprune.settings import Settings


@pytest.mark.parametrize("scheme", ["postgres", "postgresql"])
def test_any_spelling_of_postgres_uses_psycopg(monkeypatch, scheme):
    monkeypatch.setenv("QPRUNE_DATABASE_URL", f"{scheme}://me:p%40ss@db/qprune")
    assert Settings().effective_database_url == f"{scheme}://me:p%40ss@db/qprune"


def test_an_empty_variable_is_unset(monkeypatch, tmp_path):
    monkeypatch.setenv("QPRUNE_DATABASE_URL", "")
    assert Settings(data_dir=tmp_path).effective_database_url == f"sqlite:///{tmp_path}/qprune.db"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"broker_url": "redis://:secret@cache"}, "need Postgres"),
        ({"broker_url": "amqp://me:secret@rabbit"}, "redis://"),
        ({"database_url": "mysql://me:secret@db"}, "postgresql://"),
        ({"database_url": "sqlite:///:memory:"}, "must name a file"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(values, message):
    with pytest.raises(ValueError, match=message) as error:
        Settings(**values)
    assert "secret" not in str(error.value)
