"""What both ends agree on about Celery and Redis."""

import os
from urllib.parse import quote

import redis
from celery import Celery

from qprune.settings import Settings
from qprune_worker.broker_url import SOCKET_OPTIONS, TLS_OPTIONS, address, parse_broker_url

TASK = "qprune.run_jobs"
QUEUE = "qprune"
PRESENCE_PREFIX = "qprune:worker:"
"""Each Celery worker keeps an expiring key, whose value is its number of processes."""


def celery_app(settings: Settings) -> Celery:
    """A message is only a ring, so nothing is spent on keeping it or its result."""
    # These belong to another application. Celery looks CELERY_BROKER_URL and its like up at each
    # use and prefers them to any configuration, so they must leave this process's environment.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    url = parse_broker_url(str(settings.broker_url))
    login = ":".join(quote(url.get(part, ""), safe="") for part in ("username", "password"))
    # `broker_use_ssl` turns TLS on, whatever the scheme.
    broker = f"redis://{login}@{address(url)}/{url['db']}"
    app = Celery("qprune", broker=broker, set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_acks_late=False,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_use_ssl={name: url[name] for name in TLS_OPTIONS if name in url},
        broker_transport_options={name: url[name] for name in SOCKET_OPTIONS if name in url},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return app


def redis_client(settings: Settings) -> redis.Redis:
    """A client that fails fast, and connects on first use."""
    return redis.Redis.from_pool(redis.ConnectionPool(**parse_broker_url(str(settings.broker_url))))
