"""A Postgres URL as libpq's connection parameters."""

import re

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from qprune.store.errors import UnusableDatabaseError

# An @ that follows hosts and then "?name=" is part of a parameter, and does not end a password.
_HOSTS_TO_QUERY = r"(?:\[[^]@]*]|[^:/?@[]|:\d*(?=[,/?]))*(?:/[^@?]*)?\?\w+="
_PARTS = re.compile(rf"(.*?://(?:(?!{_HOSTS_TO_QUERY})[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
_BARE_ZONE = re.compile(r"%(?!25)(?=[^[,]*])")
_HOST_AND_PORT = re.compile(r"[\w.-]*:\d*")
# It repeats no part of the URL: in a malformed one, any part may be the password.
_MALFORMED = (
    "QPRUNE_DATABASE_URL must have the form postgresql://user:password@host:port/database. "
    "Separate several hosts with commas. Write an @ in the password as %40, and each / in a "
    "socket's folder as %2F."
)


def connection_parameters(url: str) -> dict[str, str]:
    """libpq reads the hosts. SQLAlchemy, which allows a bare / in a password, reads the rest."""
    before, hosts, after = _PARTS.findall(url)[0]
    rest = sa.make_url(before + after)
    query = {name: ",".join(values) for name, values in rest.normalized_query.items()}
    if any(map(_HOST_AND_PORT.fullmatch, rest.normalized_query.get("host", ()))):
        hosts = query.pop("host")  # SQLAlchemy's own form: ?host=a:5432&host=b:5433
    hosts = _BARE_ZONE.sub("%25", hosts)  # SQLAlchemy takes [fe80::1%eth0] unescaped.
    try:
        servers = conninfo_to_dict(f"postgresql://{hosts}")
    except (psycopg.ProgrammingError, UnicodeError):
        raise UnusableDatabaseError(_MALFORMED) from None
    given = rest.translate_connect_args(username="user", database="dbname") | servers | query
    if "@" in hosts or not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
        raise UnusableDatabaseError(_MALFORMED)
    return {name: str(value) for name, value in given.items()}
