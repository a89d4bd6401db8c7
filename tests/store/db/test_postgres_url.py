"""The forms of a Postgres URL: libpq's, and those of SQLAlchemy that the first release took."""

import pytest
from psycopg.conninfo import conninfo_to_dict

from qprune.store.db.postgres_url import connection_parameters
from qprune.store.errors import UnusableDatabaseError


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "me:p%40ss@db/jobs?sslmode=require",
        "me:pw@a:5432,b:5433/jobs?target_session_attrs=any",
        "me@a,b:5433,[::1]/jobs",
        "[::1]:5432,[::2]:5433",
        "me:pw@%2Fvar%2Frun%2Fpostgresql/jobs",
        "me@%2Ftmp:5433,db:5432/jobs",
        "me@:5433/jobs?host=/cloudsql/project:region:name",
        "/jobs?host=a,b&port=5433",
        "[::1]:5432,b/jobs?user=me@corp",
        "db:5432/jobs?user=me@corp&password=a@b",
    ],
)
def test_a_url_means_what_it_means_to_libpq(rest):
    url = f"postgresql://{rest}"
    assert connection_parameters(url) == conninfo_to_dict(url)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("me@corp:a/b%c?@db", {"user": "me@corp", "password": "a/b%c?", "host": "db"}),
        ("me:a?b=c@db", {"user": "me", "password": "a?b=c", "host": "db"}),
        ("[fe80::1%eth0]:5433", {"host": "fe80::1%eth0", "port": "5433"}),
        ("?host=a:1&host=b:2", {"host": "a,b", "port": "1,2"}),
        ("?host=a:1", {"host": "a", "port": "1"}),
    ],
)
def test_a_url_of_the_first_release_keeps_its_meaning(rest, expected):
    assert connection_parameters(f"postgresql+psycopg://{rest}") == expected


@pytest.mark.parametrize(
    "rest", ["me:secret@db:x", "me:top@secret@db", "me:secret", "me:secret@[::1"]
)
def test_a_malformed_url_is_refused_without_its_password(rest):
    with pytest.raises(UnusableDatabaseError, match="must have the form") as refused:
        connection_parameters(f"postgresql://{rest}")
    assert "secret" not in str(refused.value)
