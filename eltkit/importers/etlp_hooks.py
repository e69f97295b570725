"""ETLp's os and plsql items, as hooks. Those before the loader are `pre`, and the rest `post`."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from eltkit.errors import SourceLocation
from eltkit.importers.apache import Block
from eltkit.importers.draft import FeedDraft, ImportContext, as_template
from eltkit.sql.analysis.tokens import tokenize

_PLACEHOLDER = r"%(basename\(filename\)|\w+)%"
_SECRET = re.compile("pass|pwd|secret|token|^dsn$")
_IN_SHELL = {
    "app_root": "$PWD",
    "filename": "${ELTKIT_FILE}",
    "basename(filename)": "${ELTKIT_FILE##*/}",
    "file_id": "${ELTKIT_FILE_ID}",
}
_IN_SQL = {"filename": "{{ filename }}", "basename(filename)": "{{ filename }}", "file_id": "{{ file_id }}"}
_OF_A_FILE = _IN_SQL.keys()


@dataclass
class HookConverter:
    """Converts one section's os and plsql items into hook files.

    `values` are what placeholders stand for. `packed` says that ETLp zipped or unzipped files between items.
    """

    draft: FeedDraft
    context: ImportContext
    values: Mapping[str, str]
    on_error: str
    serial: bool
    point: str = "pre"
    packed: bool = False
    used: set[str] = field(default_factory=set)
    _texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    _limits: dict[str, list[int | None]] = field(default_factory=lambda: defaultdict(list))
    _sql_done: bool = False
    _gap: bool = False
    _after_sql: SourceLocation | None = None

    def leave(self, title: str, reason: str, place: SourceLocation) -> None:
        """A step ahead of the load may be what makes a file fit to load."""
        (self.draft.hold if self.point == "pre" and not self.serial else self.draft.leave)(title, reason, place)
        self._gap = self.serial

    def _add(self, path: str, text: str) -> None:
        if self._gap and not self.draft.held:
            self.draft.remark("later items may build on one that is not imported, so the feed has active N.")
            self.draft.held = True
        self._texts[path].append(text)

    def os(self, item: Block, title: str) -> None:
        item.take("hide_command")
        if not (command := item.take("command")):
            return self.leave(title, "It has no command.", item.place)
        if self.packed and "filename" in command:
            self.draft.remark(
                f"{title} now gets the file as it arrived or is archived, which may be gzipped.", item.place
            )
        # Each had a shell of its own, in which only the last command's status counted.
        status = f"|| echo {shlex.quote(f'ignored: {title} failed')}" if self._ignored(item) else "|| exit"
        point = "post" if self.serial and self._sql_done else self.point
        path, limit = f"hooks/{self.draft.name}.{point}.sh", item.take("timeout") or ""
        self._add(path, f"# {_one_line(title)}\n(\n{self._for_shell(command, item.place)}\n) {status}\n")
        self._limits[path].append(int(limit) if limit.isdecimal() else None)
        if self._sql_done and not self.serial:
            self.draft.remark(f"{title} now runs before the plsql item, which waits for the publish.", item.place)
        self._after_sql = item.place if self._sql_done else None
        return None

    def plsql(self, item: Block, title: str) -> None:
        given = {
            (block.take("name") or "").lower(): block.take("value") or "" for block in item.take_blocks("parameters")
        }
        call, ignored = item.take("call"), self._ignored(item)
        statement = self._statement(call or "<procedure>", {name: self._for_sql(v) for name, v in given.items()})
        targets = self.context.outputs("oracle")
        if not call or len(targets) != 1:
            cause = "It has no call." if not call else "profiles.yml has no single Oracle target for it."
            hook = f"hooks/{targets[0].name if len(targets) == 1 else '<target>'}/{self.draft.name}.{self.point}.sql"
            return self.leave(title, f"{cause} In {hook} it would be: {statement}", item.place)
        if self.serial and self._after_sql:
            return self.leave(title, "A job's SQL runs in one piece. Split the job in two, joined by next.", item.place)
        if ignored:
            statement = statement.removesuffix("END;") + "EXCEPTION WHEN OTHERS THEN NULL; END;"
        if "%filename%" in " ".join(given.values()):
            self.draft.remark(f"{title} now gets the file's name without its folder.", item.place)
        self._add(
            f"hooks/{targets[0].name}/{self.draft.name}.{self.point}.sql",
            f"-- {as_template(_one_line(title))}\n{statement}\n/\n",
        )
        self._sql_done = True
        return None

    def finish(self) -> None:
        for path, texts in self._texts.items():
            limits = self._limits.get(path, [None])
            heading = [f"# timeout: {sum(filter(None, limits))}s\n"] if all(limits) else []
            if self.on_error == "ignore":
                # Each item now says for itself whether it may fail.
                heading.append(f"{'#' if path.endswith('.sh') else '--'} on_error: skip\n")
            self.draft.files[path] = "\n".join([*heading, *texts]).encode()

    def _ignored(self, item: Block) -> bool:
        own = (item.take("on_error") or self.on_error).lower()
        if own not in ("ignore", self.on_error) and not self.serial:
            self.draft.remark(f"an item's on_error = {own} fails the file. The section's decides the rest.", item.place)
        return own == "ignore"

    def _known(self, key: str, table: Mapping[str, str]) -> bool:
        return key in table and not (self.serial and key in _OF_A_FILE)

    def _secret(self, key: str) -> str | None:
        """The environment variable to hold a value that must stay out of the project."""
        self.used.add(key)
        if not _SECRET.search(key):
            return None
        self.draft.remark(f"%{key}% is now read from the environment. Set ETLP_{key.upper()}.")
        return f"ETLP_{key.upper()}"

    def _for_shell(self, command: str, place: SourceLocation) -> str:
        """A file's name goes in as a quoted variable, so that the shell never reads it as code."""
        text, quote = "", ""
        for piece in re.finditer(rf"{_PLACEHOLDER}|\\[\\\"']|.", command, re.DOTALL):
            key, part = (piece[1] or "").lower(), piece[0]
            variable = _IN_SHELL[key] if self._known(key, _IN_SHELL) else None
            if not variable and key in self.values:
                secret = self._secret(key)
                variable, part = secret and f"${{{secret}:?}}", self.values[key].replace("%app_root%", ".")
            if variable:
                part = {"": f'"{variable}"', '"': variable, "'": f"'\"{variable}\"'"}[quote]
            elif piece[0] in ("'", '"') and quote in ("", part):
                quote = "" if quote else part
            elif len(key) > 1 and key not in self.values:
                self.draft.remark(f"{part} stands for nothing, and stays as text.", place)
            text += part
        return text

    def _for_sql(self, value: str) -> str:
        if value == "%message%":
            return ":message"
        parts, texts = [], {**self.values, "app_root": str(self.context.root)}
        for at, piece in enumerate(re.split(_PLACEHOLDER, value)):
            key = piece.lower() if at % 2 else ""
            if self._known(key, _IN_SQL):
                parts.append(_IN_SQL[key])
            elif key in self.values and (secret := self._secret(key)):
                parts.append(f"""'{{{{ env_var('{secret}') | replace("'", "''") }}}}'""")
            elif text := texts.get(key, f"%{piece}%") if key else piece:
                parts.append("'" + as_template(text.replace("'", "''")) + "'")
        return " || ".join(parts) or "NULL"

    def _statement(self, call: str, arguments: Mapping[str, str]) -> str:
        call = _bare_call(call)
        binds = [
            (colon, name)
            for colon, name in pairwise(tokenize(call))
            if colon.text.endswith(":") and colon.end == name.start
        ]
        if arguments and not binds:
            listed = ", ".join(f"{name} => {value}" for name, value in arguments.items())
            return f"BEGIN {as_template(call.removesuffix('()'))}({listed}); END;"
        text, done = "", 0
        for colon, name in binds:
            if value := arguments.get(name.text.lower()):
                text, done = text + as_template(call[done : colon.end - 1]) + value, name.end
        return f"BEGIN {text}{as_template(call[done:])}; END;"


def _bare_call(call: str) -> str:
    """A PL/SQL call without the BEGIN, CALL or EXEC before it, or the END and semicolons after it."""
    tokens = tokenize(call)
    words = [token.text.upper() for token in tokens]
    first = 1 if words[1:] and words[0] in ("BEGIN", "CALL", "EXEC", "EXECUTE") else 0
    for ending in ([";"], [";", "END"]):
        if words[-len(ending) :] == ending:
            del words[-len(ending) :]
    return call[tokens[first].start : tokens[len(words) - 1].end] if words[first:] else ""


def _one_line(text: str) -> str:
    return " ".join(text.split())
