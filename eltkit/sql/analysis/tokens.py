"""Reading and editing SQL by DuckDB's own tokens, so that text in a string or a comment is never taken for code."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import duckdb

# DuckDB's parser takes these as spaces, though its tokenizer alone does not.
_UNICODE_SPACES = {*map(chr, range(0x2000, 0x2010)), *"\u00a0\u202f\u205f\u2060\u3000\ufeff"}
_BEFORE_TABLES = {"FROM", "JOIN", "INTO", "UPDATE", "TABLE", "VIEW", "EXISTS"}
_WRITING = {"INTO", "UPDATE", "DELETE", "TRUNCATE", "COPY", "ALTER", "DROP", "REPLACE"}
_DEFINING = {"CREATE", "ALTER", "DROP", "IMPORT", "COPY"}
_CATALOG_ENTRIES = {"TABLE", "VIEW", "SCHEMA", "DATABASE"}


class Token(NamedTuple):
    """A piece of SQL as it is written, with any quotes. It is `sql[start:end]`."""

    text: str
    start: int
    end: int
    is_comment: bool


def tokenize(sql: str, *, comments: bool = False) -> list[Token]:
    """It refuses nothing: a quote or comment that is not closed runs to the end."""
    # The tokenizer counts bytes, so it is given one byte for each character.
    plain = sql if sql.isascii() else "".join(c if c.isascii() else " " if c in _UNICODE_SPACES else "_" for c in sql)
    found, tokens = duckdb.tokenize(plain), []
    for at, (start, kind) in enumerate(found):
        limit = found[at + 1][0] if at + 1 < len(found) else len(sql)
        end = start + len(plain[start:limit].rstrip())
        if comments or kind.name != "comment":
            tokens.append(Token(sql[start:end], start, end, kind.name == "comment"))
    return tokens


def may_write(statement: str) -> bool:
    """Whether it has a word such as INTO or DROP. A statement with none writes to no existing table."""
    return not _WRITING.isdisjoint(token.text.upper() for token in tokenize(statement))


def changes_catalog(statement: str) -> bool:
    """Whether it may create, alter or drop a table, a view or a schema."""
    words = [token.text.upper() for token in tokenize(statement)]
    return bool(words) and words[0] in _DEFINING and not _CATALOG_ENTRIES.isdisjoint(words)


def orders_rows(query: str) -> bool:
    """Whether it or a subquery has an ORDER BY, other than that of a window or an aggregate."""
    in_query = [True]
    for token in tokenize(query) if "order" in query.lower() else ():
        if (word := token.text.upper()) == "ORDER" and in_query[-1]:
            return True
        if word == "(":
            in_query.append(False)
        elif word == ")" and in_query[1:]:
            in_query.pop()
        elif word in ("SELECT", "FROM", "VALUES", "UNION", "EXCEPT", "INTERSECT"):
            in_query[-1] = True
    return False


def without_semicolon(sql: str) -> str:
    """The SQL up to its closing semicolon, so that it can stand inside brackets."""
    tokens = tokenize(sql, comments=True) if ";" in sql else []
    last = max((at for at, token in enumerate(tokens) if not token.is_comment and token.text != ";"), default=0)
    # The semicolon may end a longer token: a comment, or the rest of a query whose quoting is another dialect's.
    return next((sql[: token.end - 1] for token in tokens[last:] if token.text.endswith(";")), sql)


def without_catalog(sql: str, catalog: str) -> str:
    """The SQL with `catalog.schema.table` shortened to `schema.table` wherever a table is named."""
    if catalog.lower() in sql.lower():
        for start, end in reversed(list(_catalog_prefixes(sql, catalog))):
            sql = sql[:start] + sql[end:]
    return sql


def _catalog_prefixes(sql: str, catalog: str) -> Iterator[tuple[int, int]]:
    tokens = tokenize(sql)
    before_dots = {token.start for token, following in pairwise(tokens) if following.text == "."}
    for keyword, name in pairwise(tokens):
        if keyword.text.upper() in _BEFORE_TABLES:
            # A catalog is named after its file, so even without quotes it may be several tokens, as in my-data.
            for prefix in (f"{catalog}.", f'"{catalog}".'):
                end = name.start + len(prefix)
                if sql[name.start : end].lower() == prefix.lower() and end in before_dots:
                    yield name.start, end
