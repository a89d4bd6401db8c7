"""What both ends agree on about Celery and Redis."""

import os
from urllib.parse import quote

import redis
from celery import Celery

from qprune.settings import Settings
from qprune_worker.broker_url import BrokerUrl, parse_broker_url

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
    url = parse_broker_url(settings.broker_url)
    login = ":".join(quote(part or "", safe="") for part in (url.username, url.password))
    # `broker_use_ssl` turns TLS on, whatever the scheme.
    app = Celery("qprune", broker=f"redis://{login}@{url.address}/{url.db}", set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_acks_late=False,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_use_ssl=url.tls,
        broker_transport_options=url.socket,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return app


def redis_client(settings: Settings) -> redis.Redis:
    """A client that fails fast."""
    return connect(parse_broker_url(settings.broker_url))


def connect(url: BrokerUrl) -> redis.Redis:
    """A client with its own pool, which connects on first use."""
    pool = redis.ConnectionPool(
        redis.SSLConnection if url.tls else redis.Connection,
        host=url.host,
        port=url.port,
        db=url.db,
        username=url.username,
        password=url.password,
        **url.socket,
        **url.tls,
    )
    return redis.Redis.from_pool(pool)
