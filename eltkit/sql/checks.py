"""A controlfile's fields as SQL: each one's conversion, and its checks in the order that they are reported."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from eltkit.errors import ProjectError, SourceLocation, plural
from eltkit.project import perl
from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.rules import DATE_RULES, NUMBER, TYPE_RULES, Rule
from eltkit.project.strategy import Strategy
from eltkit.sql import causes, conversions, deleting, money
from eltkit.sql.field_values import REAL_DATE, FieldValue, has_numeric_bounds, reads_tables
from eltkit.sql.hashing import hash_key, hmac_of
from eltkit.sql.moments import Steps
from eltkit.sql.text import all_of, literal, quote
from eltkit.sql.types import TEXT, Column, family

FILE, LINE = '"#file"', '"#line"'
CONVERTED = '"#converted"'
_NEVER = "this time never was in its zone: the clocks went forward (is it in another zone, or in standard time?)"
_TWICE = "this time was twice in its zone"


@dataclass(frozen=True)
class Check:
    """One test of a field's value.

    `sql` is true or false, never NULL. `cause` words the error. A check `of_row` reads other fields too.

    A check is `alone` if the field's text is all that it reads. A `fatal` one fails the file, whatever `max_errors`
    says, since it can't tell which row is the wrong one. A check `of_type` asks only that the text converts exactly,
    and one with `re2` only that it matches that pattern. `for_ascii` gives the same verdict on ASCII text, and is far
    quicker to prepare.
    """

    sql: str
    cause: Callable[[str], str]
    of_row: bool = False
    alone: bool = True
    rule: str | None = None
    fatal: bool = False
    of_type: bool = False
    re2: str | None = None
    for_ascii: str | None = None


@dataclass(frozen=True)
class Lookup:
    """The values that a `references` rule allows. `own_column` is set when a table refers to itself."""

    select: str
    type: str
    own_column: str | None = None


@dataclass(frozen=True)
class Context:
    """What checks depend on beyond their field. `in_re2` says whether the engine can run a pattern.

    With `real_dates`, values may start with REAL_DATE. `siblings` selects the stored rows of the same file.
    A `trial` keeps no rows, so it needs no key for `hash`.
    """

    layout: Layout
    strategy: Strategy
    in_re2: Callable[[str], bool]
    lookups: Mapping[tuple[str, ...], Lookup] = field(default_factory=dict)
    real_dates: bool = False
    siblings: str | None = None
    trial: bool = False


class CompiledField(FieldValue):
    """One column of a scan: its value, and the checks on it."""

    def __init__(self, at: int, source: Column, field: Field, context: Context) -> None:
        super().__init__(at, source, field, context.layout, real_dates=context.real_dates)
        self.context, self.proved = context, quote(f"#proved{at}")
        # Patterns that RE2 can't run. Their verdicts arrive as columns of these names.
        self.slow_patterns: dict[str, perl.Pattern] = {}
        # With a bare `money`, the name of the column that arrives with the first currency of each record's file.
        self.first_currency: str | None = None
        self.checks = [*self._presence(), *self._conversion_checks()]
        if self.typed_by and self.typed_by not in field.rules:
            self.checks += [replace(self._type_check(self.typed_by), rule="range"), *self._all_digits_kept()]
        self.checks += [replace(check, rule=rule.text) for rule in field.rules if (check := self._check(rule))]
        self.checks += [*self._recency(), *self._zone_checks()]

    @property
    def is_costly(self) -> bool:
        """Whether its rules cost more than finding out which of its values are alike."""
        # A subquery needs the engine's own connection, and `money` the converted text of every row.
        if (rule := self.field.rule("convert")) and (reads_tables(rule.args[0]) or self.field.rule("money")):
            return False
        return self.source_type == TEXT and bool(self.typed_by or self.field.rule("qr", "range"))

    @property
    def stored(self) -> str:
        """The SQL for what is stored. Raises MachineError if that is a hash whose key is not set."""
        if not self.field.rule("hash"):
            return self.value
        return hmac_of(f"{self.value}::VARCHAR", hash_key(self.field, trial=self.context.trial))

    def steps_unless_proved(self, passed: Collection[Check]) -> Steps:
        """The same steps, at no cost where the value is known already. A check not yet `passed` may need the text."""
        needs_text = self.context.strategy.deleted_when or not all(check in passed for check in self.checks)
        first = next(at for at, step in enumerate(self.steps, 1) if self.text in step) if needs_text else 0
        lazy = (
            {name: f"CASE WHEN {self.proved} IS NULL THEN {sql} END" for name, sql in own.items()}
            for own in self.steps[first:]
        )
        return [*self.steps[:first], *lazy]

    def cause(self, check: Check, raw: str | None, text: str | None) -> str:
        """Why a value fails a check. `text` is what `convert` made of it."""
        if raw and check.rule and self.field.rule("hash"):
            # The usual causes quote parts of the value.
            return f"breaks {check.rule}"
        if raw and text and self.field.rule("convert"):
            return f'converted to "{text[:60]}": {check.cause(text)}'
        cause = check.cause(raw or "")
        may_be_empty = self.field.nullable or self.field.rule("default")
        return cause if may_be_empty else causes.for_required_field(cause, raw or "")

    def _conversion_checks(self) -> list[Check]:
        if not (rule := self.field.rule("convert")):
            return []
        test = f"({self.given} IS NULL OR {self.text} IS NOT NULL)"
        return [Check(test, lambda _: f"{rule.text} fails, or gives no value", rule=rule.text)]

    def _unless_empty(self, test: str, shortcut: str | None = None) -> str:
        full = f"({self.empty} OR coalesce({test}, false))"
        return f"CASE WHEN {shortcut} THEN true ELSE {full} END" if shortcut else full

    def _presence(self) -> list[Check]:
        strategy = self.context.strategy
        if self.name in strategy.required:
            role = "part of the key" if self.name in strategy.unique_key else "updated_at"
            return [Check(f"NOT {self.empty}", lambda _: f"a value is needed, since this is {role}")]
        return [] if self.field.nullable else [Check(f"NOT {self.empty}", lambda _: "a value is needed")]

    def _all_digits_kept(self) -> list[Check]:
        """A bare `range` stores a DOUBLE. Unlike `float`, it has not asked for long numbers to be rounded."""
        if self.type != "DOUBLE" or self.is_native(conversions.double()):
            return []
        given, kept = (
            f"trim(regexp_replace({text}, '[eE].*|[^0-9]', '', 'g'), '0')"
            for text in (self.text, f"{self.value}::VARCHAR")
        )
        test = self._unless_empty(f"{self.value} IS NULL OR {given} = {kept}", f"strlen({self.text}) <= 15")
        return [Check(test, lambda _: "has more digits than a DOUBLE holds (beside range, give integer or decimal)")]

    def _zone_checks(self) -> list[Check]:
        checks = []
        for rule in self.field.rules if self.source_type == TEXT else ():
            if rule.kind in DATE_RULES and "%Z" in "".join(rule.args):
                existed, once = conversions.local_time_tests(rule.args[0], self.text, self.value)
                checks += [_unless_unknown(existed, _NEVER, rule.text), _unless_unknown(once, _TWICE, rule.text)]
        if self.moment and (zone := self.field.rule("zone")):
            twice = f"{_TWICE} (to settle which is meant, write zone({zone.args[0]}, earlier) or later)"
            checks.append(_unless_unknown(self.moment.existed, _NEVER, zone.text))
            checks.append(_unless_unknown(self.moment.once, twice, zone.text))
        return checks

    def _recency(self) -> list[Check]:
        strategy = self.context.strategy
        if self.name != strategy.updated_at or (self.type != TEXT and strategy.mode != "scd2"):
            return []
        order = conversions.instant if strategy.mode == "scd2" else conversions.recency
        cause = "not an ISO date or time, as updated_at needs (a controlfile can name another format)"
        moment = order(self.value, self.type)
        checks = [Check(self._unless_empty(f"{moment} IS NOT NULL"), lambda _: cause)]
        if end := strategy.open_end:
            checks.append(
                Check(self._unless_empty(f"{moment} < {literal(end)}"), lambda _: f"not before open_end, {end}")
            )
        return checks

    def _check(self, rule: Rule) -> Check | None:
        if rule.kind in DATE_RULES and self.typed_by and self.typed_by.kind in DATE_RULES:
            # A field's date rules are alternatives, so they make one check.
            return self._type_check(rule) if rule is self.typed_by else None
        if rule.kind in TYPE_RULES:
            return self._type_check(rule)
        make: Callable[[Rule], Check | None] | None = getattr(self, f"_{rule.kind}_check", None)
        return make(rule) if make else None

    def _type_check(self, rule: Rule) -> Check:
        conversion = self.conversion(rule)
        value = self.value if rule is self.typed_by else self.converted(conversion)
        if self.is_native(conversion):
            tests = [conversions.between(self.source_type, conversion.type).exact(self.given, value)]
            if conversion.type == "DOUBLE" or family(conversion.type) == "moment":
                tests.append(f"isfinite({value})")
            lossy = f"{rule.text or rule.kind} can't hold this value exactly"
            return Check(f"({self.given} IS NULL OR coalesce({all_of(tests)}, false))", lambda _: lossy)
        if self.moment and rule is self.typed_by:
            test = self._unless_empty(f"{self.moment.readable} AND ({self.moment.agreed}) IS NOT FALSE")
            return Check(test, partial(_why_no_moment, self.field))
        text, trimmed = self.spelt(conversion), self.layout.trim and not self.field.rule("convert")
        shortcut = conversion.shortcut(text, value) if conversion.shortcut and trimmed else None
        cause = _cause(rule, self.layout)
        if marked := self.field.rule("money"):
            cause = partial(_why_no_amount, cause, marked.args)
        return Check(self._unless_empty(conversion.exact(text, value), shortcut), cause, of_type=rule is self.typed_by)

    def _money_check(self, rule: Rule) -> Check | None:
        """The rule's own list says that its currencies are one. Without a list, the file's first amount decides."""
        if rule.args or not self.frame:
            return None
        currency = f"CASE WHEN {self.value} IS NOT NULL THEN {money.currency_sql(self.text)} END"
        # A window makes the engine hold every row, so it is kept for text that only the engine can work out.
        self.first_currency = None if self.field.rule("convert") else f"#currency{self.at}"
        window = f"arg_min({currency}, {LINE}) OVER (PARTITION BY {FILE})"
        first = quote(self.first_currency) if self.first_currency else window
        cause = "a second currency: an earlier line has another (if they are the same, list both, like money(USD, $))"
        return Check(f"coalesce({currency} = {first}, true)", lambda _: cause, alone=False, fatal=True)

    def _varchar_check(self, rule: Rule) -> Check:
        most = int(rule.args[0])
        sql = self._unless_empty(f"length({self.text}) <= {most}", f"strlen({self.text}) <= {most}")
        return Check(sql, lambda _: f"longer than {plural(most, 'character')}")

    def _in_check(self, rule: Rule) -> Check:
        test = f"{self.text} IN ({', '.join(map(literal, rule.args))})"
        if family(self.type) == "number" and all(re.fullmatch(NUMBER, choice) for choice in rule.args):
            test = f"{self.value} IN ({', '.join(map(self._number, rule.args))})"
        return Check(self._unless_empty(test), lambda _: f"not one of {', '.join(rule.args)}")

    def _qr_check(self, rule: Rule) -> Check:
        pattern = perl.translate(*rule.args)
        cause = f"does not match {rule.text}"
        if pattern.re2 is not None and self.context.in_re2(pattern.re2):
            test, for_ascii = (
                self._unless_empty(f"regexp_matches({self.text}, {literal(own)})")
                for own in (pattern.re2, pattern.re2_for_ascii)
            )
            return Check(test, lambda _: cause, re2=pattern.re2, for_ascii=for_ascii if for_ascii != test else None)
        name = f"#match{self.at}_{len(self.slow_patterns)}"
        self.slow_patterns[name] = pattern
        return Check(self._unless_empty(f"coalesce({quote(name)}, true)"), lambda _: cause, alone=False)

    def _number(self, text: str) -> str:
        return f"{literal(text)}::DOUBLE" if self.type == "DOUBLE" or family(self.type) != "number" else text

    def _range_check(self, rule: Rule) -> Check:
        low, high = rule.args
        tests = []
        if not has_numeric_bounds(rule):
            if family(self.type) != "moment":
                raise ProjectError(f"{rule.text} has dates as bounds, but the field is no date.", self.field.place)
            # A bound with no time takes in its whole day.
            sides = [(f"{self.value}::DATE" if len(bound) <= 10 else self.value, literal(bound)) for bound in rule.args]
        elif family(self.type) == "number":
            sides = [(self.value, self._number(bound)) for bound in rule.args]
        else:
            number = conversions.double()
            text = self.spelt(number)
            tests.append(number.exact(text, number.value(text)))
            sides = [(number.value(text), self._number(bound)) for bound in rule.args]
        tests += [
            f"{a} {sign} {b}" for (a, b), sign, bound in zip(sides, (">=", "<="), rule.args, strict=True) if bound
        ]
        words = f"not between {low} and {high}" if low and high else f"less than {low}" if low else f"more than {high}"
        layout = self.layout

        def cause(value: str) -> str:
            if self.field.rule("money"):
                return words
            is_number = not has_numeric_bounds(rule) or re.fullmatch(NUMBER, causes.plain(value, layout))
            return words if is_number else causes.not_a_number(value, layout)

        return Check(self._unless_empty(all_of(tests)), cause)

    def _unique_check(self, rule: Rule) -> Check:
        rivals = f"{FILE}, {deleting.DELETES}" if self.context.strategy.deleted_when else FILE
        once = f"row_number() OVER (PARTITION BY {rivals}, {self.value} ORDER BY {LINE}) = 1"
        other = "an earlier line"
        if siblings := self.context.siblings:
            taken = f"SELECT TRY_CAST(own.{self.value} AS {self.column.type}) FROM ({siblings}) own"
            once += f" AND ({self.stored} IN ({taken})) IS NOT TRUE"
            other += ", or a loaded row of its file,"
        return Check(f"({self.value} IS NULL OR {once})", lambda _: f"not unique: {other} has it too", alone=False)

    def _references_check(self, rule: Rule) -> Check | None:
        if not (lookup := self.context.lookups.get(rule.args)):
            return None
        cast = "" if family(lookup.type) == family(self.type) else "::VARCHAR"
        test = f"{self.value}{cast} IN (SELECT allowed{cast} FROM ({lookup.select}) AS known(allowed))"
        if self.field.rule("hash"):
            test += f" OR {self.stored} IN (SELECT allowed::VARCHAR FROM ({lookup.select}) AS known(allowed))"
        if lookup.own_column:
            own = f"own.{quote(lookup.own_column)}{cast} = {CONVERTED}.{self.value}{cast}"
            test += f" OR EXISTS (FROM {CONVERTED} AS own WHERE own.{FILE} = {CONVERTED}.{FILE} AND {own})"
        return Check(self._unless_empty(test), lambda _: f"not found in {'.'.join(rule.args)}", alone=False)

    def _check_check(self, rule: Rule) -> Check:
        # As in SQL's CHECK, NULL passes. An expression that raises fails its row, not the run.
        test = f"(({rule.args[0]}\n) IS NOT FALSE)"
        guarded = test if re.search(r"\b(select|from|over)\b", test, re.IGNORECASE) else f"coalesce(try({test}), false)"
        return Check(guarded, lambda _: f"fails {rule.text}", of_row=True, alone=False)


def compile_cells(sources: Sequence[Column], context: Context) -> list[CompiledField]:
    """One cell for each column that a reader gives. Without a controlfile they have no rules."""
    controlfile = context.layout.controlfile
    fields = (
        controlfile.columns if controlfile else [Field(source.name, True, (), SourceLocation("")) for source in sources]
    )
    cells = [CompiledField(at, *pair, context) for at, pair in enumerate(zip(sources, fields, strict=True))]
    if condition := context.strategy.deleted_when:
        blamed = deleting.named_in(condition, [cell.name for cell in cells]) or context.strategy.unique_key
        cause = f'deleted_when "{condition}" can\'t be worked out for this record'
        check = Check(f"{deleting.DELETES} IS NOT NULL", lambda _: cause, of_row=True, alone=False, rule="deleted_when")
        next(cell for cell in cells if cell.name == blamed[0]).checks.append(check)
    return cells


def _unless_unknown(test: str, cause: str, rule: str) -> Check:
    return Check(f"coalesce({test}, true)", lambda _: cause, rule=rule)


def _why_no_amount(number_cause: Callable[[str], str], currencies: Sequence[str], value: str) -> str:
    amount = money.amount_of(value, currencies)
    return number_cause(amount) if amount else money.why_no_amount(value, currencies) + causes.null_remark(value)


def _why_no_moment(field: Field, value: str) -> str:
    rules = [rule for rule in field.rules if rule.kind in DATE_RULES]
    if value.startswith(REAL_DATE):
        return f"{rules[0].text} can't hold this date or time exactly"
    if not rules[1:]:
        return _cause(rules[0], Layout())(value)
    return causes.in_no_one_format(value, [rule.args[0] if rule.args else f"ISO {rule.kind}" for rule in rules])


def _cause(rule: Rule, layout: Layout) -> Callable[[str], str]:
    if rule.kind == "decimal":
        return partial(causes.not_a_decimal, layout=layout, precision=int(rule.args[0]), scale=int(rule.args[1]))
    if rule.kind in DATE_RULES:
        return partial(causes.not_a_date, format=rule.args[0]) if rule.args else partial(causes.not_iso, kind=rule.kind)
    if rule.kind == "boolean":
        return lambda _: "not true or false (also Y, N, yes, no, 1, 0)"
    return partial(causes.not_an_integer if rule.kind == "integer" else causes.not_a_float, layout=layout)
