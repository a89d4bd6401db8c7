"""The service's settings, read from QPRUNE_* environment variables."""

import base64
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

# The settings that are lists with commas: an entry's pattern, and that pattern in words.
_LISTS = {
    "api_keys": (
        r"[^:]+: *[!-~]+",
        "tenant:key. Separate the pairs with commas, and write each key in ASCII, without spaces.",
    ),
    "allowed_hosts": (
        r"\*|[A-Za-z0-9_.-]+",
        "a host name such as qprune.example.com, without a scheme or a port, or * for any.",
    ),
    "webhook_hosts": (
        r"[A-Za-z0-9_.-]+|\[?([0-9A-Fa-f]*:){2,}[0-9A-Fa-f.]*]?",
        "a host such as hooks.example.com, in ASCII, without a scheme, a port or a wildcard.",
    ),
    "webhook_secret": (
        r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3})?=*",
        "whsec_ and at least 24 bytes in base64. Make one: echo whsec_$(openssl rand -base64 32)",
    ),
}
_OWN_PATHS = (
    r"/v1|/(v1/(jobs|datasets|projects|methods|callback-secrets)|assets|docs"
    r"|static-offline-docs|openapi\.json|healthz|readyz|metrics)(/.*)?"
)


class Settings(BaseSettings):
    """Each field is the variable of the same name, in capitals, after QPRUNE_."""

    # A URL may hold a password, so an error never repeats the input.
    model_config = SettingsConfigDict(
        env_prefix="QPRUNE_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    data_dir: Path = Field(Path("qprune-data"), description="Holds the SQLite file and the cache.")
    database_url: str | None = Field(None, repr=False, description="Default: SQLite in data_dir.")
    broker_url: str | None = Field(None, repr=False, description="Redis, for Celery workers.")

    api_keys: str | None = Field(None, repr=False, description="`tenant:key` pairs, with commas.")
    allowed_hosts: str = Field("", description="Without keys: more `Host` names, with commas.")
    path_prefix: str = Field("", description="The path under which a proxy shows the service.")
    keep_alive_seconds: int = Field(75, gt=0, description="How long an idle connection stays open.")
    log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="`auto` is text on a terminal and JSON lines elsewhere."
    )
    log_level: Literal["info", "warning"] = Field(
        "info", description="`warning` leaves out requests and jobs' steps."
    )
    retention_days: float | None = Field(None, gt=0, description="How long ended jobs are kept.")

    webhook_hosts: str = Field("", description="The hosts that callbacks may go to, with commas.")
    webhook_secret: str | None = Field(None, repr=False, description="Secrets, with commas.")
    webhook_timeout_seconds: float = Field(15, gt=0, description="The longest wait for a receiver.")

    max_unfinished_jobs: int = Field(1000, gt=0, description="Queued and running, for a tenant.")
    max_stored_bytes: int | None = Field(None, gt=0, description="All that a tenant stores.")
    max_search_seconds: float = Field(3600, gt=0, description="The time limit of every job.")
    max_job_bytes: int = Field(16 * 2**30, gt=0, description="A job's estimated memory.")
    max_parallel_uploads: int = Field(4, gt=0, description="Large bodies that are read at once.")
    max_upload_bytes: int = Field(4 * 2**30, gt=0, description="The largest request body.")
    max_unpacked_bytes: int = Field(16 * 2**30, gt=0, description="A request's files, unpacked.")
    max_files: int = Field(200_000, gt=0, description="A request's files, archived ones included.")
    max_nesting: int = Field(4, ge=0, description="Layers of archives and compression.")
    max_models: int = Field(20_000, gt=0, description="The most models in a dataset.")
    max_rows: int = Field(20_000_000, gt=0, description="The most rows in a table.")
    max_classes: int = Field(2_000, gt=0, description="The most classes in a dataset.")
    max_cells: int = Field(1_000_000_000, gt=0, description="The most values in a request.")
    max_name_length: int = Field(500, gt=0, description="The longest name of a model or class.")
    max_states: int = Field(5_000_000, gt=0, description="The most states in a job's Q-table.")
    cache_bytes: int = Field(8 * 2**30, ge=0, description="The workers' disk cache of datasets.")
    worker_threads: int = Field(1, ge=1, description="The threads that one job may use.")

    slice_seconds: float = Field(2, ge=0, description="How long a job runs while others wait.")
    lease_seconds: float = Field(15, gt=0, description="How long a silent worker keeps its job.")
    stall_seconds: float = Field(600, gt=0, description="How long a job may make no progress.")
    max_crashes: int = Field(3, ge=1, description="Crashes or refusals in a row that fail a job.")
    reconcile_seconds: float = Field(2, gt=0, description="How often to look for lost jobs.")

    @field_validator("path_prefix")
    @classmethod
    def _require_a_plain_path(cls, path: str) -> str:
        prefix = f"/{path.strip('/')}".rstrip("/")
        if not re.fullmatch(r"(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)*", prefix):
            raise ValueError(
                "QPRUNE_PATH_PREFIX must be a path such as /ml/qprune, without a scheme or a host, "
                "made of letters, digits and _ . ~ -"
            )
        # A request may come with or without the prefix, so the two must not look alike.
        if re.fullmatch(_OWN_PATHS, prefix):
            raise ValueError(
                f"QPRUNE_PATH_PREFIX: {prefix} is one of the service's own paths. "
                "Choose another, such as /qprune."
            )
        return prefix

    @model_validator(mode="after")
    def _check_urls(self) -> Self:
        url = self.effective_database_url
        if url in ("sqlite:///", "sqlite:///:memory:"):
            raise ValueError(
                "QPRUNE_DATABASE_URL must name a file, as in sqlite:///qprune.db, because "
                "the workers cannot share a database in memory."
            )
        if not url.startswith(("sqlite:///", "postgres://", "postgresql://")):
            raise ValueError(
                "QPRUNE_DATABASE_URL must be postgresql://user:password@host/database or "
                "sqlite:///file. Leave it unset for SQLite in the data folder."
            )
        if self.broker_url and not self.broker_url.startswith(("redis://", "rediss://")):
            raise ValueError("QPRUNE_BROKER_URL must start with redis:// or rediss://.")
        if self.broker_url and not url.startswith("postgres"):
            raise ValueError(
                "QPRUNE_BROKER_URL is set, but Celery workers need Postgres. Set "
                "QPRUNE_DATABASE_URL to a postgresql:// URL, or unset QPRUNE_BROKER_URL."
            )
        return self

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        # An error gives only the position: in a malformed entry, any part may be a key.
        for name, (pattern, fault) in _LISTS.items():
            for position, entry in enumerate(_entries(getattr(self, name)), 1):
                if not (re.fullmatch(pattern, entry) and entry.isprintable()):
                    raise ValueError(f"QPRUNE_{name.upper()}: entry {position} is not {fault}")
        # Reading the tenants also refuses a key that two of them share.
        if self.api_keys is not None and not self.tenants_by_key:
            raise ValueError(f"QPRUNE_API_KEYS: entry 1 is not {_LISTS['api_keys'][1]}")
        if self.callback_hosts and not self.webhook_secrets:
            raise ValueError(f"Callbacks need QPRUNE_WEBHOOK_SECRET: {_LISTS['webhook_secret'][1]}")
        return self

    @property
    def callback_hosts(self) -> set[str]:
        return {host.lower().strip("[]").removesuffix(".") for host in _entries(self.webhook_hosts)}

    @property
    def webhook_secrets(self) -> list[str]:
        return [secret.removeprefix("whsec_") for secret in _entries(self.webhook_secret)]

    @property
    def webhook_keys(self) -> list[bytes]:
        return [base64.b64decode(f"{secret}==") for secret in self.webhook_secrets]

    @property
    def tenants_by_key(self) -> dict[str, str]:
        tenants: dict[str, str] = {}
        for position, pair in enumerate(_entries(self.api_keys), 1):
            tenant, key = map(str.strip, pair.split(":", 1))
            if tenants.setdefault(key, tenant) != tenant:
                raise ValueError(
                    f"QPRUNE_API_KEYS: entry {position} repeats another tenant's key. "
                    "Give each tenant its own."
                )
        return tenants

    @property
    def host_names(self) -> set[str]:
        return {name.lower().removesuffix(".") for name in _entries(self.allowed_hosts)}

    @property
    def effective_database_url(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir.absolute() / 'qprune.db'}"

    @property
    def cache_dir(self) -> Path:
        return self.data_dir / "cache"


def _entries(text: str | None) -> list[str]:
    return [entry.strip() for entry in (text or "").split(",") if entry.strip()]
