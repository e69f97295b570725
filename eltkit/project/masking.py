"""Keeping a project's secrets out of what is shown."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from urllib.parse import quote

from eltkit.errors import ProjectError
from eltkit.project.project import Project

MASK = "***"
_SECRET_NAME = re.compile(
    r"PASS(WORD|WD|PHRASE)?($|_)|_PWD$|SECRET|TOKEN($|_)|CREDENTIAL|WEBHOOK|SALT$"
    r"|(API|ACCESS|PRIVATE|ACCOUNT|ENCRYPTION|HMAC|SIGNING|LICEN[CS]E)_?KEY",
    re.I,
)
_URL_PASSWORD = r"(://[^\s:/@,;]*:)[^\s/,;]+(?=@)"


class Mask:
    """Hides the given secrets, those in the environment, and the password of any URL.

    The secrets are gathered when the first text is masked, since most runs have no message to show.
    """

    def __init__(self, secrets: Callable[[], Iterable[str]] = tuple) -> None:
        self._secrets = secrets

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        known = {spelling for secret in (*self._secrets(), *_named(os.environ)) for spelling in _spellings(secret)} - {
            ""
        }
        # A short password is also a part of ordinary words. A long one may have been folded to one case, as a name.
        words = [
            rf"(?<!\w){re.escape(word)}(?!\w)" if len(word) < 8 else f"(?i:{re.escape(word)})"
            for word in sorted(known, key=len, reverse=True)
        ]
        return re.compile("|".join([_URL_PASSWORD, *words]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: (found[1] or "") + MASK, text)

    def also(self, secrets: Iterable[str]) -> "Mask":
        more = list(secrets)
        return Mask(lambda: [*self._secrets(), *more])


def _named(variables: Mapping[str, object]) -> Iterator[str]:
    """The values whose names say that they are secrets."""
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _named(value)
        elif _SECRET_NAME.search(str(name)) and isinstance(value, str) and len(value) >= 6:
            yield value


def _spellings(secret: str) -> list[str]:
    """A secret as it is, and as it shows in a URL, in SQL, in JSON and in a message that was put on one line."""
    quoted = quote(secret, safe="", errors="replace")
    return [secret, quoted, secret.replace("'", "''"), json.dumps(secret)[1:-1], " ".join(secret.split())]


def mask_for(project: Project) -> Mask:
    def secrets() -> Iterator[str]:
        yield from (*project.profile.secrets(), *_named(project.scope.vars))
        for node in project.graph.nodes.values():
            operations = node.operations
            cells = {"notify": ";".join([*operations.notify, *operations.escalate]), "reply": operations.reply or ""}
            yield from secrets_of_row(cells | {"inbox": getattr(node, "inbox", "")})

    return Mask(secrets)


def secrets_of_row(cells: Mapping[str, str]) -> Iterator[str]:
    """What the addresses among a feed's settings give away. All of a webhook's path is its key."""
    for column in ("inbox", "reply"):
        for password, query in re.findall(r"://(?:[^:/@]*:(.*)@)?[^?]*\??(.*)", cells.get(column, "")):
            yield from (part for part in (password, query) if "{{" not in part)
    for column in ("notify", "escalate"):
        yield from (
            path for path in re.findall(r"https?://[^/;]*/([^;]{8,})", cells.get(column, "")) if "{{" not in path
        )


def unmasked(given: str, shown: str, real: str, what: str) -> str:
    """What is meant by `given`, typed over `shown`, which stood for `real`. The mask itself must never be saved."""
    if given == shown:
        return real
    if shown != real and MASK in given:
        raise ProjectError(f"{what} holds a secret, shown as {MASK}. To change it, type the secret in again too.")
    return given
