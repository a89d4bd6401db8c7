"""Record the SQL that the store sends, and have pgbench repeat it as fast as Postgres takes it.

Python cannot saturate Postgres from the same machine: it spends more on a statement than the
server does.
"""

import re
import subprocess

import psycopg
import sqlalchemy as sa


def record(db, operation):
    """The statements of `operation`, with their values and their transactions."""
    lines = []

    def begin(connection):
        if (level := connection.get_execution_options().get("isolation_level")) != "AUTOCOMMIT":
            lines.append(f"BEGIN ISOLATION LEVEL {level or 'READ COMMITTED'}")

    def commit(connection):
        if connection.get_execution_options().get("isolation_level") != "AUTOCOMMIT":
            lines.append("COMMIT")

    def execute(connection, _cursor, statement, values, *_):
        cursor = psycopg.ClientCursor(connection.connection.driver_connection)
        lines.append(cursor.mogrify(statement, values))

    listeners = {
        "begin": begin,
        "before_cursor_execute": execute,
        "commit": commit,
    }
    for event, listener in listeners.items():
        sa.event.listen(db.engine, event, listener)
    operation()
    for event, listener in listeners.items():
        sa.event.remove(db.engine, event, listener)
    return "".join(f"{line};\n" for line in lines)


def replay(postgres, db, script, connections, seconds):
    """How often a second all the connections together got through the script."""
    (file := postgres.folder / "script.sql").write_text(script)
    options = [f"--file={file}", f"--client={connections}", f"--time={seconds}"]
    url = postgres.url(db.engine.url.database)
    command = [postgres.programs / "pgbench", "--no-vacuum", "--protocol=prepared", *options, url]
    return float(re.search(r"tps = ([\d.]+)", subprocess.check_output(command, text=True))[1])
