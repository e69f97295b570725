"""Functions of text."""

from collections.abc import Callable, Sequence

from eltkit.sql.types import TEXT
from eltkit.transpile.casts import cast
from eltkit.transpile.values import Call, Speller, Value

# DuckDB trims every space separator, and no tab or line break.
_SPACES = " \xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
# Where DuckDB, which maps each character alone, differs from the fuller rules of ICU.
_CASES = {"UPPER": ("\xdf", "\u1e9e"), "LOWER": ("\u0130\u03a3", "i\u03c3")}
# At four bytes each, what an Oracle literal holds.
_LONGEST_PAD = 1000
_LIKES = {"~~": "", "~~*": "i", "!~~": "not", "!~~*": "not i", "like_escape": "", "ilike_escape": "i"}
_LIKES |= {"not_like_escape": "not", "not_ilike_escape": "not i"}
# These give the same whether an argument is empty or NULL, but for being empty or NULL themselves.
PASS_EMPTINESS_ON = {"upper", "lower", "ucase", "lcase", "trim", "ltrim", "rtrim", "left", "right"}
PASS_EMPTINESS_ON |= {"substring", "substr", "concat", "replace"}


def texts(call: Call, count: int | None = None) -> list[Value]:
    values = call.arguments[:count]
    if any(value.type != TEXT and not value.constant for value in values):
        raise call.refuse()
    return [cast(call.speller, value, TEXT) for value in values]


def _text(call: Call, sql: str, *, hollow: bool = False) -> Value:
    return call.speller.value(sql, TEXT, hollow=call.speller.oracle and (hollow or call.arguments[0].hollow))


def _count(call: Call, position: int) -> str:
    return str(cast(call.speller, call.arguments[position], "INTEGER"))


def _sure(call: Call, position: int, least: int) -> bool:
    """Whether an argument is a constant, and at least this much."""
    text = call.arguments[position].text
    return text is not None and int(text) >= least


def joined(speller: Speller, values: Sequence[Value]) -> str:
    """NULL if any part is. Oracle's own || passes over a NULL."""
    sql = " || ".join(map(str, values))
    present = " AND ".join(f"{value} IS NOT NULL" for value in values if not value.text)
    return f"CASE WHEN {present} THEN {sql} END" if speller.oracle and present else f"({sql})"


def _join(call: Call) -> str:
    if call.type != TEXT:
        raise call.refuse()
    return joined(call.speller, [cast(call.speller, value, TEXT) for value in call.arguments])


def _concat(call: Call) -> Value:
    if call.type != TEXT:
        raise call.refuse()
    speller, values = call.speller, [cast(call.speller, value, TEXT) for value in call.arguments]
    parts = (str(value) if value.text or speller.oracle else f"COALESCE({value}, '')" for value in values)
    return speller.value(f"({' || '.join(parts)})", TEXT, hollow=speller.oracle and not any(v.text for v in values))


def _concat_ws(call: Call) -> Value:
    speller, between = call.speller, call.fixed(0)
    parts = (joined(speller, [call.arguments[0], cast(speller, value, TEXT)]) for value in call.arguments[1:])
    whole = " || ".join(part if speller.oracle else f"COALESCE({part}, '')" for part in parts)
    return _text(call, f"{call.pick('SUBSTRING', oracle='SUBSTR')}({whole}, {len(between) + 1})", hollow=True)


def cased(speller: Speller, value: Value, name: str) -> str:
    mapped = f"TRANSLATE({value}, '{_CASES[name][0]}', '{_CASES[name][1]}')"
    if speller.dialect != "postgres":
        return f"{name}({mapped})"
    # The database's own collation may know only ASCII. ICU expands a few ligatures, and then the query fails.
    result = f'{name}({mapped} COLLATE "und-x-icu") COLLATE "C"'
    if name == "LOWER":
        return f"({result})"
    failure = f"CAST(CAST('upper() would differ from DuckDB for: ' || {value} AS INTEGER) AS TEXT)"
    return f"CASE WHEN LENGTH({result}) > LENGTH({value}) THEN {failure} ELSE {result} END"


def _trim(call: Call) -> Value:
    text, *given = texts(call)
    characters = given[0] if given else call.speller.string(_SPACES)
    sql = f"RTRIM({text}, {characters})" if call.name != "ltrim" else str(text)
    return _text(call, f"LTRIM({sql}, {characters})" if call.name != "rtrim" else sql, hollow=True)


def _substring(call: Call) -> Value:
    (text,), start, limited = texts(call, 1), _count(call, 1), len(call.arguments) == 3
    length = f", {_count(call, 2)}" if limited else ""
    plain = _sure(call, 1, 1) and (not limited or _sure(call, 2, 0))
    if not plain:
        # A negative start counts from the end. A negative length makes the query fail.
        start = call.pick(f"CASE WHEN {start} < 0 THEN LENGTH({text}) + {start} + 1 ELSE {start} END", oracle=None)
    hollow = _sure(call, 1, 2) or (limited and not _sure(call, 2, 1))
    return _text(call, f"{call.pick('SUBSTRING', oracle='SUBSTR')}({text}, {start}{length})", hollow=hollow)


def _end(call: Call) -> Value:
    (text,), count = texts(call, 1), _count(call, 1)
    if not _sure(call, 1, 1):
        return _text(call, call.pick(f"{call.name.upper()}({text}, {count})", None, None))
    start = "1" if call.name == "left" else f"GREATEST(LENGTH({text}) - {count}, 0) + 1"
    return _text(call, call.pick(f"{call.name.upper()}({text}, {count})", oracle=f"SUBSTR({text}, {start}, {count})"))


def _position(call: Call) -> str:
    text, part = texts(call)
    return call.pick(f"STRPOS({text}, {part})", oracle=f"INSTR({text}, {part})")


def _affix(call: Call) -> Value:
    text, part = texts(call)
    if call.name in ("starts_with", "prefix", "^@"):
        return call.speller.condition(f"{_position(call)} = 1")
    end = f"RIGHT({text}, LENGTH({part}))"
    in_oracle = f"SUBSTR({text}, GREATEST(LENGTH({text}) - LENGTH({part}), 0) + 1) = {part}"
    return call.speller.condition(call.pick(f"{end} = {part}", f"STRPOS({end}, {part}) = 1", in_oracle))


def _replace(call: Call) -> Value:
    text, old, new = texts(call)
    if call.speller.oracle and (not old.text or new.text is None):
        raise call.refuse("of text that is not a constant")
    return _text(call, f"REPLACE({text}, {old}, {new})", hollow=not new.text)


def _split_part(call: Call) -> str:
    text, between = texts(call, 2)
    if not between.text or not _sure(call, 2, 1):
        raise call.refuse("without a constant separator and a position from 1 up")
    return call.pick(f"SPLIT_PART({text}, {between}, {_count(call, 2)})", oracle=None)


def _pad(call: Call) -> str:
    (text,), filler = texts(call, 1), call.arguments[2]
    if not filler.text or not _sure(call, 1, 1):
        raise call.refuse("without a constant width and filler")
    width = int(call.fixed(1))
    if not call.speller.oracle:
        return f"{call.name.upper()}({text}, {width}, {filler})"
    if width > _LONGEST_PAD:
        raise call.refuse(f"to over {_LONGEST_PAD:,} characters")
    # Oracle's own count the width on a screen, where some characters take two places.
    padding = f"SUBSTR({call.speller.string((filler.text * width)[:width])}, 1, {width} - LENGTH({text}))"
    parts = [padding, f"SUBSTR({text}, 1, {width})"]
    return f"({' || '.join(parts if call.name == 'lpad' else parts[::-1])})"


def _like(call: Call) -> Value:
    speller, kind, (text, pattern, *escape) = call.speller, _LIKES[call.name], texts(call)
    sign = call.fixed(2) if escape else "!"
    if len(sign) != 1 or sign.isalpha():
        raise call.refuse("with this escape")
    if pattern.text is not None:
        lowered = pattern.text if "i" not in kind else str(speller.constant(f"lower({pattern.constant})").text)
        wanted = speller.string(lowered if escape else lowered.replace("!", "!!"))
    else:
        wanted = cased(speller, pattern, "LOWER") if "i" in kind else str(pattern)
        wanted = wanted if escape else f"REPLACE({wanted}, '!', '!!')"
    # Without a sign of its own, each database but DuckDB would take a backslash for one.
    subject = cased(speller, text, "LOWER") if "i" in kind else text
    return speller.condition(f"{subject} {'NOT ' if 'not' in kind else ''}LIKE {wanted} ESCAPE {speller.string(sign)}")


FUNCTIONS: dict[str, Callable[[Call], str | Value]] = {
    **dict.fromkeys(("upper", "ucase"), lambda call: _text(call, cased(call.speller, texts(call)[0], "UPPER"))),
    **dict.fromkeys(("lower", "lcase"), lambda call: _text(call, cased(call.speller, texts(call)[0], "LOWER"))),
    **dict.fromkeys(("length", "len", "char_length", "character_length"), lambda call: f"LENGTH({texts(call)[0]})"),
    **dict.fromkeys(("trim", "ltrim", "rtrim"), _trim),
    **dict.fromkeys(("substring", "substr"), _substring),
    **dict.fromkeys(("left", "right"), _end),
    **dict.fromkeys(("position", "strpos", "instr"), _position),
    **dict.fromkeys(("starts_with", "prefix", "^@", "ends_with", "suffix"), _affix),
    **dict.fromkeys(("lpad", "rpad"), _pad),
    **dict.fromkeys(_LIKES, _like),
    "||": _join,
    "concat": _concat,
    "concat_ws": _concat_ws,
    "contains": lambda call: call.speller.condition(f"{_position(call)} > 0"),
    "replace": _replace,
    "split_part": _split_part,
    "strlen": lambda call: f"{call.pick('OCTET_LENGTH', oracle='LENGTHB')}({texts(call)[0]})",
    "repeat": lambda call: call.pick(f"REPEAT({texts(call, 1)[0]}, {_count(call, 1)})", None, None),
    "md5": lambda call: call.pick(
        f"MD5({texts(call)[0]})", oracle=f"LOWER(RAWTOHEX(STANDARD_HASH({texts(call)[0]}, 'MD5')))"
    ),
}
