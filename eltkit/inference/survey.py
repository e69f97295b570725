"""Reading the samples, from their structure to their last value."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import call

from eltkit.errors import DataError, plural
from eltkit.inference.columns import FoundField, fields_of, possible_renames
from eltkit.inference.control_records import control_line
from eltkit.inference.numbers import sum_of
from eltkit.inference.profile import compare_marks
from eltkit.inference.sample import Sample
from eltkit.inference.structure import Edges, edges_of, header_settings
from eltkit.load.stream import grouped
from eltkit.project.rules import NUMBER_RULES, parse_rule
from eltkit.readers.base import LINE, Findings, Outline
from eltkit.readers.prefetch import prefetch
from eltkit.readers.totals import TotalsDetector

_SHOWN_LINES = 3


@dataclass
class Survey:
    """What the samples turn out to have, and the `settings` that rules.csv needs for them."""

    samples: list[Sample]
    settings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fields: list[FoundField] = field(default_factory=list)
    control_records: list[str] = field(default_factory=list)
    rows: int = 0

    def run(self) -> None:
        edges = self._edges()
        self._find_comments(edges)
        lines = [line for kind in ("header", "trailer") if edges and (line := control_line(kind, edges))]
        if self.samples[0].layout.footer is not None or self.samples[0].layout.skip is not None:
            lines = [line for line in lines if line.kind == "trailer" and self.samples[0].layout.footer is None]
        if lines:
            self._pass_over([line.pattern for line in lines])
        elif len(counts := {own.footnotes for own in edges}) == 1 and self.samples[0].layout.footer is None:
            self._adopt({"footer": str(count)} if (count := counts.pop()) else {})
        self._outline()
        if edges:
            self._find_header(edges)
        heads = []
        for sample in self.samples:
            with sample.named_in_errors():
                heads.append(sample.head())
                if heads[-1].num_columns < 2:
                    raise DataError("it has no columns.")
        self.fields = fields_of(self.samples, heads)
        for number, sample in enumerate(self.samples):
            with sample.named_in_errors():
                self._read(sample, {own.columns[number]: own for own in self.fields if number in own.columns}, lines)
        compare_marks([own.profile for own in self.fields])
        numeric = {own.name for own in self.fields if own.profile.verdict().rules.startswith(NUMBER_RULES)}
        for sample in self.samples:
            sample.sums = {name: total for name, total in sample.sums.items() if name in numeric}
        self.notes += possible_renames(self.fields, heads)
        if len(self.fields) == 1 and edges and all(own.is_aligned for own in edges):
            self.notes.append("The lines have no delimiter. If fields have fixed places, infer with --format fixed.")
        self.control_records = [line.written(self.samples, self.notes) for line in lines]

    def _adopt(self, settings: dict[str, str]) -> None:
        self.settings |= settings
        self.samples = [sample.under(settings) for sample in self.samples]

    def _edges(self) -> list[Edges]:
        """Empty unless every sample is a table made of lines or rows."""
        found = []
        for sample in self.samples:
            with sample.named_in_errors():
                if (lots := sample.ask("all_lines")) is None:
                    return []
                found.append(edges_of(lots, sample.layout))
        return found

    def _find_comments(self, edges: Sequence[Edges]) -> None:
        if self.samples[0].layout.comment is None and (found := {own.comment for own in edges if own.comment}):
            settings = {"comment": max(found, key=len)}
            # Where the header itself starts with #, the file can't be read without it.
            with suppress(DataError):
                for sample in self.samples:
                    if sample.layout.format != "fixed":
                        sample.under(settings).head()
                self._adopt(settings)

    def _pass_over(self, patterns: list[str]) -> None:
        """While there is no controlfile, control records are read past as comments are."""
        if comment := self.samples[0].layout.comment:
            patterns.append(parse_rule(comment).args[0] if comment.startswith("qr/") else rf"^\Q{comment}\E")
        self.samples = [sample.under({"comment": f"qr/{'|'.join(patterns)}/"}) for sample in self.samples]

    def _outline(self) -> None:
        """Where files don't list their fields, the largest says how all are read, and each which fields it has."""

        def outline_of(sample: Sample) -> Outline:
            with sample.named_in_errors():
                return sample.ask("outline") or Outline({}, {})

        largest = max(self.samples, key=lambda sample: sample.path.stat().st_size)
        leading = outline_of(largest)
        self.settings |= leading.settings
        self.notes += leading.notes
        self.samples = [
            sample.outlined(
                leading if sample is largest or leading.fits_all else outline_of(sample.under(leading.settings))
            )
            for sample in self.samples
        ]

    def _find_header(self, edges: Sequence[Edges]) -> None:
        layout = self.samples[0].layout
        if layout.skip is not None or layout.header_rows > 1 or layout.units or layout.controlfile:
            return
        if not (settings := self._header_settings()):
            # A controlfile finds its header by name, so a long preamble needs no setting.
            pairs = zip(self.samples, edges, strict=True)
            self.samples = [one.outlined(Outline(dict.fromkeys(own.names), {})) for one, own in pairs]
            settings = self._header_settings() if any(own.names for own in edges) else {}
        self._adopt(settings)

    def _header_settings(self) -> dict[str, str]:
        """Those that every sample needs."""
        with suppress(DataError):
            first = header_settings(self.samples[0])
            return first if first and all(header_settings(own) == first for own in self.samples[1:]) else {}
        return {}

    def _read(self, sample: Sample, fields: dict[str, FoundField], control_lines: Sequence[object]) -> None:
        findings, rows = Findings(), 0
        batches = sample.batches(findings)
        first = next(batches)
        totals = TotalsDetector(sample.layout, findings)
        for lot in grouped(totals.watching(batch for own in ([first], batches) for batch in own)):
            rows += lot.num_rows
            additions = (partial(own.profile.add, lot[name], lot[LINE], sample.name) for name, own in fields.items())
            # The fields are profiled side by side.
            list(prefetch(call, additions, len(fields)))
            for name, own in fields.items():
                if control_lines and own.profile.numbers[0].is_possible and own.profile.numbers[0].frames:
                    sample.sums[own.name] = sample.sums.get(own.name, 0) + sum_of(lot[name], sample.layout.decimal)
        if findings.errors and (findings.fatal or findings.bad_rows > max(rows // 10, min(rows, _SHOWN_LINES))):
            raise DataError(findings.errors[0].message, findings.errors[0].line)
        totals.judge(lambda: sample.batches(Findings()), doubts := Findings())
        sample.records, self.rows = rows + findings.bad_rows, self.rows + rows
        notes = [f"line {error.line}: {error.message} Then infer again." for error in doubts.errors]
        if findings.bad_rows:
            notes.append(f"left out {plural(findings.bad_rows, 'bad line')}, which a load will refuse.")
            notes += [f"line {error.line}: {error.message}" for error in findings.errors[:_SHOWN_LINES]]
        notes += [f"{warning}." for warning in findings.warnings]
        self.notes += [f"{sample.name}: {own}" if self.samples[1:] else own[0].upper() + own[1:] for own in notes]
