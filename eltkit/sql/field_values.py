"""The SQL that takes a field from what its reader gives to a value of its type."""

import re
from dataclasses import replace

from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.rules import DATE_RULES, NUMBER, TYPE_RULES, Rule
from eltkit.sql import causes, conversions, money
from eltkit.sql.analysis.tokens import tokenize
from eltkit.sql.conversions import Conversion
from eltkit.sql.moments import Moment, Steps, date_conversion, moment_type
from eltkit.sql.text import literal, matches, quote
from eltkit.sql.types import TEXT, TIMESTAMPTZ, Column, family

# Starts a value that was a real date in its file, and is in ISO form. No text can hold it.
REAL_DATE = "\0"


class FieldValue:
    """One column of a scan. It arrives as `raw`, is read as `text`, and leaves as `value`, under its own name.

    `steps` are the columns that `value_sql` needs, `text` among them. Each step may read those before it.
    """

    def __init__(self, at: int, source: Column, field: Field, layout: Layout, *, real_dates: bool = False) -> None:
        self.at, self.field, self.source_type = at, field, source.type
        self.name, self.value = field.name, quote(field.name)
        self.raw, self.text = quote(f"#raw{at}"), quote(f"#text{at}")
        self.layout = replace(layout, thousands=marks[0]) if (marks := field.arguments("thousands")) else layout
        self.typed_by = field.rule(*TYPE_RULES) or self._typed_by_range()
        self.default = literal(default.args[0]) if (default := field.rule("default")) else None
        self._has_real_dates = real_dates and field.has_date_format
        # The value as it arrived, or NULL if it is a word for no value.
        self.given = self._unless_null_word()
        self.steps: Steps = []
        self.moment: Moment | None = None
        # With `money`, the columns that have the amount, and what stands around its number.
        self._amount = self.frame = ""
        self._read_text()
        self.type, self.value_sql = (TEXT, self.text) if field.rules else (source.type, self.raw)
        if self.typed_by:
            self.type, self.value_sql = self._typed(self.typed_by)

    @property
    def column(self) -> Column:
        """The column that it is stored in."""
        return Column(self.name, TEXT if self.field.rule("hash") else self.type)

    @property
    def empty(self) -> str:
        return "false" if self.default else f"{self.given} IS NULL"

    @property
    def is_read_as_written(self) -> bool:
        """Whether its rules are given the very text that arrives, in one step, with nothing respelt first."""
        respelt = self.typed_by and self.spelt(self.conversion(self.typed_by)) != self.text
        changed = self.given != self.raw or self._has_real_dates or self.field.rule("convert")
        return self.source_type == TEXT and not (respelt or changed or self.moment)

    def shown(self, raw: str | None) -> str:
        return (raw or "").removeprefix(REAL_DATE)

    def conversion(self, rule: Rule) -> Conversion:
        if rule.kind in DATE_RULES:
            type = moment_type(self.field) if rule.text else "DATE"
            return own if (own := date_conversion(rule)).type == type else conversions.iso(type)
        if rule.kind == "decimal":
            return conversions.decimal(*map(int, rule.args))
        return {"integer": conversions.integer, "float": conversions.double, "boolean": conversions.boolean}[
            rule.kind
        ]()

    def is_native(self, conversion: Conversion) -> bool:
        """A real number or date is taken as such, whatever text form the rule names."""
        if self.field.rule("convert"):
            return False
        if conversion.type == TIMESTAMPTZ:
            return self.source_type == TIMESTAMPTZ
        return family(self.source_type) == family(conversion.type)

    def spelt(self, conversion: Conversion) -> str:
        """The text that a conversion is given. A number has lost its currency and thousands marks, and has a point."""
        layout, text = self.layout, self._amount or self.text
        if family(conversion.type) != "number":
            return self.text
        if layout.thousands:
            # Only marks that stand where thousands marks do, so that 1,5 never becomes 15.
            grouped, plain = matches(text, causes.grouped(layout.thousands, layout.decimal)), text
            for mark in causes.THOUSANDS[layout.thousands]:
                plain = f"replace({plain}, {literal(mark)}, '')"
            text = f"CASE WHEN {grouped} THEN {plain} ELSE {text} END"
        # Swapping the two marks, not just replacing one, makes a stray point an error.
        return f"translate({text}, ',.', '.,')" if layout.decimal == "," else text

    def converted(self, conversion: Conversion) -> str:
        """The value, by one conversion."""
        from_text = conversion.value(self.spelt(conversion))
        if not self.is_native(conversion):
            return from_text
        native = conversions.between(self.source_type, conversion.type).value(self.given)
        return f"CASE WHEN {self.given} IS NULL THEN {from_text} ELSE {native} END" if self.default else native

    def _typed_by_range(self) -> Rule | None:
        bounds = self.field.rule("range")
        if not bounds or self.field.rule("varchar", "text"):
            return None
        return Rule("float" if has_numeric_bounds(bounds) else "date", (), "")

    def _unless_null_word(self) -> str:
        if not (words := [literal(word) for word in self.field.arguments("null")]):
            return self.raw
        if self.source_type == TEXT:
            value = f"ltrim({self.raw}, chr(0))" if self._has_real_dates else self.raw
            return f"CASE WHEN {value} NOT IN ({', '.join(words)}) THEN {self.raw} END"
        # A real number or date is one of the words if that stands for just the same value.
        parse = conversions.between(TEXT, self.source_type)
        same = (f"({self.raw} = {parse.value(word)} AND {parse.exact(word, parse.value(word))})" for word in words)
        return f"CASE WHEN ({' OR '.join(same)}) IS NOT TRUE THEN {self.raw} END"

    def _step(self, name: str, sql: str) -> str:
        self.steps.append({(column := quote(f"#{name}{self.at}")): sql})
        return column

    def _read_text(self) -> None:
        text = self.given if self.source_type == TEXT else f"nullif({self.given}::VARCHAR, '')"
        if self._has_real_dates:
            text = f"ltrim({text}, chr(0))"
        if rule := self.field.rule("convert"):
            result = self._step("result", f"CASE WHEN {text} IS NOT NULL THEN {_applied(rule.args[0], text)} END")
            text = (
                f"CASE WHEN {text} IS NULL THEN {self.default or 'NULL'} ELSE nullif({self._as_text(result)}, '') END"
            )
        elif self.default:
            text = f"coalesce({text}, {self.default})"
        self._step("text", text)

    def _as_text(self, result: str) -> str:
        """What `convert` gave, as the text that the field's type would take for the same value."""
        text = f"{result}::VARCHAR"
        if not self.typed_by:
            return text
        type, cases = self.conversion(self.typed_by).type, []
        if family(type) == "number":
            number = text if type == "DOUBLE" else f"regexp_replace({text}, '\\.0+$', '')"
            if type != "DOUBLE":
                # In binary, 1.1 / 100 is 0.011000000000000001. Such noise is no decimal place.
                binary = f"TRY_CAST({result} AS DOUBLE)"
                nearest = f"TRY_CAST({binary} AS {type})"
                rounded = (
                    f"CASE WHEN abs({nearest}::DOUBLE - {binary}) <= abs({binary}) * 1e-15 THEN {nearest}::VARCHAR"
                )
                number = f"CASE WHEN typeof({result}) = 'DOUBLE' THEN {rounded} ELSE {text} END ELSE {number} END"
            if self.layout.decimal == ",":
                number = f"replace({number}, '.', ',')"
            cases.append(f"WHEN typeof({result}) <> 'VARCHAR' THEN {number}")
        elif type == "DATE":
            cases.append(f"WHEN typeof({result}) = 'TIMESTAMP' THEN replace({text}, ' 00:00:00', '')")
        return f"CASE {' '.join(cases)} ELSE trim({text}) END" if cases else f"trim({text})"

    def _typed(self, rule: Rule) -> tuple[str, str]:
        conversion = self.conversion(rule)
        if self.is_native(conversion):
            return conversion.type, self.converted(conversion)
        if marked := self.field.rule("money"):
            number = self._step("number", money.number_sql(self.text))
            self.frame = self._step("frame", money.frame_sql(self.text, number))
            self._amount = self._step("amount", money.amount_sql(number, self.frame, marked.args))
        dates = [own for own in self.field.rules if own.kind in DATE_RULES]
        real = self._is_real_date() if rule in dates else None
        if rule in dates and (real or dates[1:] or self.field.rule("zone", "language")):
            self.moment = Moment(self.at, self.field, self.text, real)
            self.steps += self.moment.steps
            return self.moment.type, self.moment.value
        return conversion.type, self.converted(conversion)

    def _is_real_date(self) -> str | None:
        """The SQL that is true of a text which stands for a real date. None if there can be no such text."""
        if self.field.rule("convert"):
            return (
                f"typeof({quote(f'#result{self.at}')}) SIMILAR TO 'DATE|TIME.*'" if self.field.has_date_format else None
            )
        if self._has_real_dates:
            return f"coalesce(starts_with({self.given}, chr(0)), false)"
        return f"{self.given} IS NOT NULL" if self.field.rule("zone") and family(self.source_type) == "moment" else None


def has_numeric_bounds(bounds: Rule) -> bool:
    return all(re.fullmatch(NUMBER, bound) for bound in bounds.args if bound)


def reads_tables(sql: str) -> bool:
    return any(token.text.lower() == "select" for token in tokenize(sql))


def _applied(expression: str, text: str) -> str:
    """The expression of a `convert` rule on `text`. It is NULL where the expression raises an error."""
    tokens = tokenize(expression)
    for at in reversed(range(len(tokens))):
        if tokens[at].text.lower() in ("value", '"value"') and not (at and tokens[at - 1].text == "."):
            expression = f"{expression[: tokens[at].start]}({text}){expression[tokens[at].end :]}"
    # DuckDB allows no subquery inside try.
    return f"({expression}\n)" if reads_tables(expression) else f"try(({expression}\n))"
