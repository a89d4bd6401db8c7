"""The one reading of QPRUNE_BROKER_URL, which kombu and redis-py would each read differently."""

import ssl
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from qprune.errors import InputError, unknown

# No message repeats a value, which may be a password or a part of one.
_MALFORMED = (
    "QPRUNE_BROKER_URL must have the form redis://user:password@host:port/database, with a number "
    "for the port and for the database. In a password, write / ? # [ ] as %2F %3F %23 %5B %5D."
)
_VERIFY_MODES = {
    "required": ssl.CERT_REQUIRED,
    "optional": ssl.CERT_OPTIONAL,
    "none": ssl.CERT_NONE,
}


class _Options(BaseModel):
    """What the URL may set besides the host and port, under redis-py's names."""

    model_config = ConfigDict(allow_inf_nan=False)

    db: int = Field(0, ge=0)
    username: str | None = None
    password: str | None = None

    socket_connect_timeout: float = Field(1, gt=0)
    socket_timeout: float = Field(3, gt=0)
    socket_keepalive: bool | None = None
    health_check_interval: int | None = Field(None, ge=0)
    retry_on_timeout: bool | None = None

    # Celery's manual writes CERT_REQUIRED, and redis-py's writes required.
    ssl_cert_reqs: Annotated[
        Literal["required", "optional", "none"],
        BeforeValidator(lambda text: text.lower().removeprefix("cert_")),
    ] = "required"
    ssl_check_hostname: bool = True
    ssl_ca_certs: str | None = None
    ssl_ca_path: str | None = None
    ssl_ca_data: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None
    ssl_ciphers: str | None = None


@dataclass(frozen=True, repr=False)
class BrokerUrl:
    """A connection to Redis. The dictionaries hold arguments of redis-py's connections."""

    host: str
    port: int
    db: int
    username: str | None
    password: str | None
    socket: dict[str, Any]
    tls: dict[str, Any]
    """Empty for `redis://`."""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_broker_url(url: str | None) -> BrokerUrl:
    """Raises `InputError` for anything in the URL that would be ignored or misread."""
    if url is None:
        raise InputError(
            "Celery workers need QPRUNE_BROKER_URL and QPRUNE_DATABASE_URL. Without them, "
            "`qprune serve` runs its own workers."
        )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise InputError(_MALFORMED) from None
    database = parts.path.strip("/")
    if parts.fragment or (database and not database.isdecimal()):
        raise InputError(_MALFORMED)

    before_query = {"db": database, "username": parts.username, "password": parts.password}
    given = {name: unquote(value) for name, value in before_query.items() if value}
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if name not in _Options.model_fields:
            if "@" in parts.query:
                raise InputError(_MALFORMED)
            raise unknown("QPRUNE_BROKER_URL", "option", name, list(_Options.model_fields))
        if name.startswith("ssl_") and parts.scheme != "rediss":
            raise InputError(
                f"QPRUNE_BROKER_URL sets {name}, but redis:// does not use TLS. "
                "Start it with rediss://, or leave the option out."
            )
        if value and given.setdefault(name, value) != value:
            raise InputError(f"QPRUNE_BROKER_URL gives two values for {name}. Keep one.")
    try:
        options = _Options.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise InputError(f"QPRUNE_BROKER_URL: {problem['loc'][0]}: {problem['msg']}.") from None

    tls = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
    tls["ssl_check_hostname"] &= tls["ssl_cert_reqs"] != "none"
    tls["ssl_cert_reqs"] = _VERIFY_MODES[tls["ssl_cert_reqs"]]
    return BrokerUrl(
        host=unquote(parts.hostname or "localhost"),
        port=port or 6379,
        db=options.pop("db"),
        username=options.pop("username", None),
        password=options.pop("password", None),
        socket=options,
        tls=tls if parts.scheme == "rediss" else {},
    )
