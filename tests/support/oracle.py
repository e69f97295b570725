"""A stand-in for Oracle: seerdb's Mirror speaks Oracle's wire protocol in front of Postgres.

The real driver connects. That tests its calls and their order, and little of the dialect, so each statement
is also logged for checking.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.postgres import Database, free_port

_LACKING = """
CREATE FUNCTION sys_extract_utc(ora_tstz) RETURNS timestamp LANGUAGE sql
AS $$SELECT $1::timestamptz AT TIME ZONE 'UTC'$$;
CREATE OR REPLACE FUNCTION dbms_lob.compare(anyelement, anyelement) RETURNS integer LANGUAGE sql STRICT
AS 'SELECT ($1::text <> $2::text)::integer'
"""


class Oracle:
    def __init__(self, port, log, database):
        self.port, self.log, self.database = port, log, database

    def output(self, **settings):
        login = {"host": "127.0.0.1", "port": self.port, "service": "FREEPDB1", "user": "scott", "password": "tiger"}
        return {"type": "oracle", **login, **settings}

    @property
    def statements(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@contextmanager
def running_oracle(server_port, folder):
    database, port, log = Database(server_port), free_port(), folder / "statements.jsonl"
    database("CREATE EXTENSION orafce")
    log.touch()
    backend = f"host=127.0.0.1 port={server_port} user=postgres dbname={database.name}"
    options = ["--host", "127.0.0.1", "--port", str(port), "--encryption", "accepted", "postgres", backend]
    environment = os.environ | {"MIRROR_USERS": "scott:tiger", "STATEMENT_LOG": str(log)}
    command, repository = [sys.executable, "-m", __name__, *options], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=repository, env=environment, stderr=subprocess.DEVNULL) as mirror:
        try:
            while mirror.poll() is None and not _listening(port):
                time.sleep(0.05)
            import oracledb

            # The first login installs the Mirror's own schemas.
            oracledb.connect(user="scott", password="tiger", dsn=f"127.0.0.1:{port}/FREEPDB1").close()
            database(_LACKING)
            yield Oracle(port, log, database)
        finally:
            mirror.kill()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve():
    from seerdb.server import launcher
    from seerdb.server.backends.postgres import PostgresBackend

    def install(self, part, *ddl, original=PostgresBackend._install_part):
        # IS JSON needs Postgres 16. Without the part that holds it, there would be no DATE, CLOB or RAW.
        original(self, part, *(statement.replace("$1 IS JSON", "false") for statement in ddl))

    def logged(method):
        def call(self, *arguments):
            with Path(os.environ["STATEMENT_LOG"]).open("a") as log:
                print(json.dumps(arguments[0] if arguments else method.__name__.upper()), file=log)
            return method(self, *arguments)

        return call

    PostgresBackend._install_part = install
    for name in ("execute", "execute_many", "commit", "rollback"):
        setattr(PostgresBackend, name, logged(getattr(PostgresBackend, name)))
    launcher.main()


if __name__ == "__main__":
    _serve()
