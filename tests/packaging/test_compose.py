"""The compose file's steps, run against a real Postgres in place of its container."""

import os
import subprocess
from pathlib import Path

import psycopg
import yaml

from tests.servers import Postgres, wait_until

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())


def test_a_changed_password_reaches_a_database_that_already_exists():
    step = COMPOSE["services"]["password"]
    assert "password" in COMPOSE["services"]["api"]["depends_on"]
    (variable,) = step["environment"]
    assert step["environment"][variable] == COMPOSE["services"]["api"]["environment"]["PGPASSWORD"]
    command = [*step["entrypoint"], step["command"][0].replace("$$", "$")]

    with Postgres() as postgres:
        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute("CREATE DATABASE qprune")
        # The image trusts its own loopback. Here, another database stands for other containers.
        rules = "host qprune all 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        path = f"{postgres.programs}{os.pathsep}{os.environ['PATH']}"
        new = "it's \"new\" $HOME \\ :'x'"
        for password in ("qprune", new):
            settings = {"PATH": path, "PGPORT": str(postgres.port), variable: password}
            subprocess.run(command, env=settings, check=True)
        (postgres.folder / "data" / "pg_hba.conf").write_text(rules)
        with psycopg.connect(postgres.url("qprune")) as connection:
            connection.execute("SELECT pg_reload_conf()")

        def is_refused():
            try:
                psycopg.connect(postgres.url("postgres"), password="qprune").close()
            except psycopg.OperationalError as error:
                return "password authentication failed" in str(error)
            return False

        wait_until(is_refused, "the old password to be refused", timeout=20)
        psycopg.connect(postgres.url("postgres"), password=new).close()
