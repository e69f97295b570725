"""The options of Redshift's COPY for text files, as reader settings."""

import re
from dataclasses import dataclass

from eltkit.importers.draft import FeedDraft

_TOKEN = re.compile(r"'(?:[^']|'')*'|[^\s',;]+|'")
_FLAGS = ("CSV", "REMOVEQUOTES", "ESCAPE", "TRIMBLANKS", "BLANKSASNULL", "FILLRECORD", "NOLOAD", "PARQUET")
_VALUED = ("DELIMITER", "QUOTE", "IGNOREHEADER", "NULL", "MAXERROR", "ENCODING", "DATEFORMAT", "TIMEFORMAT")
_ALWAYS_SO = ("EMPTYASNULL", "IGNOREBLANKLINES", "GZIP", "BZIP2", "ZSTD", "FORMAT")
_BENDS = "eltkit changes no value to make it fit: the line is reported instead."
_LOGIN = "The target's own login is used. It is set in profiles.yml."
_STORAGE = "It only tunes compression, which Redshift's COPY of Parquet does not take."
_LEFT = {
    **dict.fromkeys(("TRUNCATECOLUMNS", "ROUNDEC", "ACCEPTANYDATE"), _BENDS),
    "ACCEPTINVCHARS": f"{_BENDS} If the files are not UTF-8, set encoding.",
    **dict.fromkeys(("IAM_ROLE", "CREDENTIALS", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"), _LOGIN),
    "REGION": _LOGIN,
    **dict.fromkeys(("COMPUPDATE", "COMPROWS"), _STORAGE),
}
_TAKES_WORD = (*_VALUED, "COMPROWS")
_SWITCH = ("ON", "OFF", "TRUE", "FALSE", "PRESET", "DEFAULT")
_ENCODINGS = {"UTF8": None, "UTF16": "utf-16", "UTF16LE": "utf-16-le", "UTF16BE": "utf-16-be", "ISO88591": "latin-1"}
# In COPY, HH is the 24-hour clock.
_CODES = {"YYYY": "%Y", "YY": "%y", "MON": "%b", "MM": "%m", "DD": "%d", "HH24": "%H", "HH12": "%I", "HH": "%H"}
_CODES |= {"MI": "%M", "SS": "%S", "AM": "%p", "PM": "%p"}


@dataclass(frozen=True)
class CopyFormat:
    """The COPY options that belong in a controlfile: POSIX formats for `date` and `time`, and fixed `widths`."""

    date: str | None = None
    time: str | None = None
    widths: tuple[tuple[str, int], ...] = ()


def apply_copy_commands(text: str, draft: FeedDraft) -> CopyFormat:
    """Set a draft's reader settings from COPY's options, and from its defaults where eltkit's differ."""
    options = _parse(text)
    if "PARQUET" in options or "JSON" in options:
        draft.set("format", "parquet" if "PARQUET" in options else "json")
        if (paths := options.pop("JSON", None) or "auto").split()[0].lower() != "auto":
            draft.hold(f"JSON '{paths}'", "Give each field its path(...) in the controlfile.")
    else:
        _text_settings(options, draft)
    if (most := options.get("MAXERROR") or "0") not in ("0", "1"):
        # COPY fails when the errors reach the number, and eltkit when they pass it.
        draft.set("max_errors", str(int(most) - 1) if most.isdecimal() else most)
    if "NOLOAD" in options:
        draft.hold("NOLOAD", "To check files without loading them, use eltkit validate.")
    if "STATUPDATE" in options:
        draft.set("copy_options", f"STATUPDATE {(options.pop('STATUPDATE') or 'ON').upper()}")
    widths = _widths(options.pop("FIXEDWIDTH", None), draft)
    for name in (name for name in options if name not in (*_FLAGS, *_VALUED, *_ALWAYS_SO)):
        if name in _LEFT:
            draft.leave(name, _LEFT[name])
        else:
            draft.hold(name, "eltkit has no such setting. Check that the files read rightly without it.")
    return CopyFormat(_posix("DATEFORMAT", options, draft), _posix("TIMEFORMAT", options, draft), widths)


def _parse(text: str) -> dict[str, str | None]:
    options: dict[str, str | None] = {}
    name = None
    for token in _TOKEN.findall(text):
        word, quoted = token.upper(), token.startswith("'") and len(token) > 1
        if word == "AS":
            continue
        if name and (quoted or name in _TAKES_WORD or word in _SWITCH):
            options[name], name = token[1:-1].replace("''", "'") if quoted else token, None
        else:
            # A stray text is not repeated, since it may be a key.
            name = "a text in quotes that follows no option" if token.startswith("'") else word
            options[name] = None
    return options


def _text_settings(options: dict[str, str | None], draft: FeedDraft) -> None:
    csv = "CSV" in options
    if given := options.get("DELIMITER"):
        draft.set_delimiter(unescaped(given))
    elif "FIXEDWIDTH" not in options:
        draft.set_delimiter("," if csv else "|")
    draft.set("quote", options.get("QUOTE") if csv or "REMOVEQUOTES" in options else "none")
    if "REMOVEQUOTES" in options:
        draft.remark("REMOVEQUOTES now removes double quotes alone. If the files use single ones, set quote to single.")
    draft.set("escape", "backslash" if "ESCAPE" in options else None)
    draft.set("skip", options.get("IGNOREHEADER") or "0")
    null = "\\N" if options.get("NULL") is None else unescaped(options["NULL"] or "")
    if null != null.strip() or ";" in null or "\0" in null:
        draft.hold(f"NULL AS {null!r}", "null is a list of plain words. Use an intermediate hook, or clean.")
    else:
        draft.set("null", null)
    if blanks := [name for name in ("TRIMBLANKS", "BLANKSASNULL") if name in options]:
        draft.remark(f"{' and '.join(blanks)} became trim, which takes spaces from both ends of each value.")
    else:
        draft.set("trim", "N")
    if "FILLRECORD" in options:
        draft.add("clean", "pad")
    encoding = options.get("ENCODING") or "UTF8"
    draft.set("encoding", _ENCODINGS.get(encoding.upper(), encoding))


def unescaped(text: str) -> str:
    """`\\174` and `\\t` as the characters that they stand for."""
    signs = {"t": "\t", "\\": "\\"}
    return re.sub(r"\\([0-3][0-7]{2}|0|t|\\)", lambda found: signs.get(found[1]) or chr(int(found[1], 8)), text)


def _widths(specification: str | None, draft: FeedDraft) -> tuple[tuple[str, int], ...]:
    pairs = [re.fullmatch(r"\s*(\w+)\s*:\s*([1-9][0-9]{0,5})\s*", part) for part in (specification or "").split(",")]
    if specification and not all(pairs):
        draft.hold(f"FIXEDWIDTH '{specification}'", "Give each field its position(first,last) in a controlfile.")
    return tuple((pair[1], int(pair[2])) for pair in pairs if pair) if all(pairs) else ()


def _posix(option: str, options: dict[str, str | None], draft: FeedDraft) -> str | None:
    if not (given := options.get(option)):
        return None
    if given.lower() == "epochsecs":
        return "%s"
    found = re.sub("|".join(_CODES), lambda code: _CODES[code[0]], given.upper())
    if given.lower() == "auto" or re.search("[A-SU-Z]", re.sub("%.", "", found)):
        reason = "eltkit takes ISO dates, or one format for each field, like date(%d/%m/%Y) in the controlfile."
        draft.leave(f"{option} '{given}'", reason)
        return None
    found = found.replace("%H", "%I") if "%p" in found else found
    return None if found in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S") else found
