"""A throwaway Postgres server on loopback, from the installed binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        raise RuntimeError("Postgres's server programs are missing. scripts/test installs them.")
    return Path(initdb).parent


class Server:
    def __init__(self, folder, settings):
        self.folder, self.port = folder, free_port()
        # Postgres won't run as root.
        self.owner = "nobody" if os.geteuid() == 0 else None
        if self.owner:
            shutil.chown(folder, self.owner)
        self._call("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        wanted = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        with (folder / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in wanted.items())

    def _call(self, program, *arguments):
        command = [binaries() / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.owner, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._call("pg_ctl", "--log=server.log", "--wait", "start")

    def stop(self):
        self._call("pg_ctl", "--mode=immediate", "--wait", "stop")


@contextmanager
def running_server(**settings):
    with tempfile.TemporaryDirectory(prefix="eltkit-postgres-") as folder:
        server = Server(Path(folder), settings)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Database:
    """A new, empty database. Calling it runs SQL and returns the rows."""

    count = 0

    def __init__(self, port):
        Database.count += 1
        self.port, self.name = port, f"test_{Database.count}"
        with self.connect("postgres") as admin:
            admin.execute(f"CREATE DATABASE {self.name}")

    def connect(self, name=None, *, autocommit=True):
        import psycopg

        login = {"host": "127.0.0.1", "port": self.port, "user": "postgres", "options": "-c TimeZone=UTC"}
        return psycopg.connect(**login, dbname=name or self.name, autocommit=autocommit)

    def __call__(self, sql):
        with self.connect() as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def output(self, **settings):
        """Its entry for profiles.yml."""
        login = {"host": "127.0.0.1", "port": self.port, "user": "postgres", "dbname": self.name}
        return {"type": "postgres", **login, **settings}

    def drop(self):
        with self.connect("postgres") as admin:
            admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
