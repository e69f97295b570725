"""What a hand-written DuckDB statement changes. By its tokens, since DuckDB takes SQL that sqlglot can't parse."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from sqlglot import TokenType, tokenize

from eltkit.sql.text import quote

_QUOTED = (TokenType.IDENTIFIER, TokenType.STRING)
_FILLERS = ("TABLE", "VIEW", "IF", "NOT", "EXISTS", "ONLY")
_REDEFINING = ("ALTER", "DROP", "REPLACE")


@dataclass(frozen=True)
class Write:
    """`parts` is the table's dotted name, in lower case."""

    parts: tuple[str, ...]
    redefines: bool


def writes(statement: str) -> Iterator[Write]:
    """It may name too many tables, never too few."""
    tokens = tokenize(statement, read="duckdb")
    if tokens[1:] and tokens[0].text.upper() in ("EXPLAIN", "PREPARE") and tokens[1].token_type == TokenType.STRING:
        # sqlglot gives the rest of such a command as one token.
        tokens = tokenize(tokens[1].text, read="duckdb")
    words = ["" if token.token_type in _QUOTED else token.text.upper() for token in tokens] + [""] * 3
    for at, word in enumerate(words[: len(tokens)]):
        redefines = word in _REDEFINING and words[at + 1] in ("TABLE", "VIEW")
        removes = word == "FROM" and words[at - 1] == "DELETE"
        if not (redefines or removes or word in ("INTO", "UPDATE", "TRUNCATE", "COPY")):
            continue
        start = end = next(after for after in range(at + 1, len(words)) if words[after] not in _FILLERS)
        while words[end + 1] == ".":
            end += 2
        if end < len(tokens) and not (word == "COPY" and copies_out(statement)):
            yield Write(tuple(token.text.lower() for token in tokens[start : end + 1 : 2]), redefines)


def copies_out(statement: str) -> bool:
    """Whether a COPY is `TO` something, as against `FROM` a file."""
    depth = 0
    for token in tokenize(statement, read="duckdb"):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if not depth and token.token_type not in _QUOTED and token.text.upper() == "TO":
            return True
    return False


def harmless_attach(statement: str, exists: Callable[[str], bool]) -> str:
    """An ATTACH that can change nothing: of the database as read-only or, if it is a missing file, of an empty one."""
    tokens = tokenize(statement, read="duckdb")
    path = next((token for token in tokens if token.token_type == TokenType.STRING), None)
    if not path or path.text.startswith(":memory:"):
        return statement
    words = [token for token in tokens if token.start > path.end and token.token_type != TokenType.SEMICOLON]
    rest = " ".join(statement[token.start : token.end + 1] for token in words)
    alias, _, options = rest.removesuffix(")").partition("(")
    if not re.match(r"\w\w+:|.*=", path.text) and not exists(path.text):
        return f"{statement[: path.start]}':memory:' {alias or 'AS ' + quote(PurePath(path.text).stem)}"
    kept = [option for option in options.split(" , ") if option and not re.match(r"(?i)\s*read_(only|write)", option)]
    return f"{statement[: path.end + 1]} {alias} ({', '.join([*kept, 'READ_ONLY'])})"
