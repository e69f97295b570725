"""Which tables a hand-written DuckDB statement changes."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import TokenType, tokenize

_FILLERS = ("TABLE", "VIEW", "IF", "NOT", "EXISTS", "ONLY")
_REDEFINING = ("ALTER", "DROP", "REPLACE")


@dataclass(frozen=True)
class Write:
    """`parts` is the table's dotted name, in lower case."""

    parts: tuple[str, ...]
    redefines: bool


def writes(statement: str) -> Iterator[Write]:
    """By its tokens, since DuckDB takes statements that sqlglot can't parse. It may name too many, never too few."""
    tokens = tokenize(statement, read="duckdb")
    quoted = (TokenType.IDENTIFIER, TokenType.STRING)
    words = ["" if token.token_type in quoted else token.text.upper() for token in tokens] + [""] * 3
    for at, word in enumerate(words[: len(tokens)]):
        redefines = word in _REDEFINING and words[at + 1] in ("TABLE", "VIEW")
        removes = word == "FROM" and words[at - 1] == "DELETE"
        if not (redefines or removes or word in ("INTO", "UPDATE", "TRUNCATE", "COPY")):
            continue
        start = end = next(after for after in range(at + 1, len(words)) if words[after] not in _FILLERS)
        while words[end + 1] == ".":
            end += 2
        if end < len(tokens) and not (word == "COPY" and (words[end + 1] == "TO" or words[start] in ("(", "FROM"))):
            yield Write(tuple(token.text.lower() for token in tokens[start : end + 1 : 2]), redefines)
