# The distributed deployment: docker compose up --build --scale worker=4
#
# Only the API is published, and only to this machine. To serve others, set QPRUNE_API_KEYS and
# QPRUNE_BIND in .env, where every other setting goes too: see docs/operations.md.
name: qprune

x-qprune: &qprune
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Time for requests to end, and for a worker to checkpoint a large Q-table.
  stop_grace_period: 60s
  # Further QPRUNE_* settings.
  env_file:
    - path: .env
      required: false
  environment: &environment
    QPRUNE_DATABASE_URL: postgresql://qprune@postgres/qprune
    QPRUNE_BROKER_URL: redis://redis:6379/0
    # Apart from the URL, so that the password needs no escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:-qprune}
  depends_on:
    password: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  api:
    <<: *qprune
    # The last flag wins, so a port that is published beyond loopback needs keys.
    command: serve --host 0.0.0.0 --port 8000 --allow-remote ${QPRUNE_BIND:+--no-allow-remote}
    environment:
      <<: *environment
      QPRUNE_API_KEYS: ${QPRUNE_API_KEYS:-}
      # Other containers, such as Prometheus, call it by this name.
      QPRUNE_ALLOWED_HOSTS: api,${QPRUNE_ALLOWED_HOSTS:-}
    ports: ["${QPRUNE_BIND:-127.0.0.1}:${QPRUNE_PORT:-8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get("http://127.0.0.1:8000/readyz", trust_env=False).raise_for_status()
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *qprune
    command: [worker, --concurrency, "${QPRUNE_CONCURRENCY:-2}"]
    healthcheck:
      # A worker that consumes from Redis keeps renewing a key named after its host.
      test:
        - CMD
        - python
        - -c
        - |
          import socket
          from qprune.settings import Settings
          from qprune_worker.broker import PRESENCE_PREFIX, redis_client
          assert redis_client(Settings()).keys(f"{PRESENCE_PREFIX}{socket.gethostname()}-*")
      interval: 15s
      timeout: 10s
      start_period: 30s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: qprune
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, qprune]
      interval: 5s
      start_period: 30s

  # Postgres's image sets the password only in an empty volume, so this sets it at each start.
  # It shares Postgres's loopback, from which the image asks for none.
  password:
    image: postgres:15
    network_mode: service:postgres
    environment:
      NEW_PASSWORD: *password
    entrypoint: [sh, -c]
    command:
      - >-
        echo "ALTER ROLE qprune PASSWORD :'password'" |
        psql --host 127.0.0.1 --username qprune --set ON_ERROR_STOP=1 --set password="$$NEW_PASSWORD"
    depends_on:
      postgres: {condition: service_healthy}

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    # A message only wakes a worker, so nothing here needs to survive a restart.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  postgres:
