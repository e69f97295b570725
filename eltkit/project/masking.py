"""Keeping a project's secrets out of what is shown."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from eltkit.errors import ProjectError
from eltkit.project.project import Project

MASK = "***"
_SECRET_NAME = re.compile(
    r"PASS(WORD|WD|PHRASE)?($|_)|SECRET|TOKEN($|_)|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)_?KEY", re.I
)
_URL_PASSWORD = r"(://[^\s:/@,;]*:)[^\s/,;]+(?=@)"


class Mask:
    """Hides the given secrets, those in the environment, and the password of any URL."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 6)
        self._known = sorted({*secrets, *named} - {""}, key=len, reverse=True)
        # A short password is also a part of ordinary words.
        words = [rf"(?<!\w){re.escape(word)}(?!\w)" if len(word) < 8 else re.escape(word) for word in self._known]
        self._pattern = re.compile("|".join([_URL_PASSWORD, *words]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: (found[1] or "") + MASK, text)

    def also(self, secrets: Iterable[str]) -> "Mask":
        return Mask([*self._known, *secrets])


def mask_for(project: Project) -> Mask:
    secrets = list(project.profile.secrets())
    for node in project.graph.nodes.values():
        operations = node.operations
        cells = {"notify": ";".join([*operations.notify, *operations.escalate]), "reply": operations.reply or ""}
        secrets += secrets_of_row(cells | {"inbox": getattr(node, "inbox", "")})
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
