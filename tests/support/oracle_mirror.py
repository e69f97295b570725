"""seerdb's Mirror as a program: it speaks Oracle's wire protocol in front of Postgres, so the real driver connects."""

import sys

from seerdb.server import launcher
from seerdb.server.backends.postgres import PostgresBackend

_install = PostgresBackend._install_part


def _install_on_any_postgres(self, part, *ddl):
    """IS JSON needs Postgres 16. Without the part that holds it, there would be no DATE, CLOB or RAW."""
    _install(self, part, *(statement.replace("$1 IS JSON", "false") for statement in ddl))


if __name__ == "__main__":
    PostgresBackend._install_part = _install_on_any_postgres
    sys.exit(launcher.main())
