"""Patterns give Perl's answer on both engines. Perl itself is the judge."""

import json
import random
import subprocess

import duckdb
import pytest

from eltkit.project import perl

ATOMS = [
    *"ab.é-",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"\h",
    r"\/",
    r"\.",
    r"\x{e9}",
    r"\x41",
    r"\n",
    r"\p{Lu}",
    r"\R",
]
ATOMS += [
    "[ab]",
    r"[^\d]",
    r"[\w-]",
    "[]a]",
    "[[:alpha:]]",
    "[[:^digit:]]",
    "[[:punct:]]",
    r"[\W\d]",
    r"[\s]",
    "[a[]",
    r"[\H]",
]
ATOMS += ["(a|b)", "(?:a|)", "(?i:a)", "(?<n>b)", "(?>a+)", r"(a)\1", r"(b)\g1", r"(a)\g{-1}", "(a$)", r"(?<m>a)\k<m>"]
ASSERTIONS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", "(?=a)", "(?!b)", "(?<=a)", "|", " ", "(?#c)"]
REPEATS = ["", "", "", "*", "+", "?", "{2}", "{1,2}", "+?", "++"]
JUDGE = r"""
binmode STDIN, ':utf8';
while (<STDIN>) {
    chomp; my ($flags, $pattern, @texts) = split /\x01/, $_, -1;
    s/\x02/\n/g for @texts;
    my $compiled = eval { qr/(?u$flags)$pattern/ };
    print $compiled ? join('', map { $_ =~ $compiled ? 1 : 0 } @texts) : '', "\n";
}
"""


@pytest.mark.external
def test_random_patterns_match_what_perl_matches():
    chance, cases = random.Random(1), []
    for _ in range(600):
        pieces = (
            chance.choice(ASSERTIONS) if chance.random() < 0.3 else chance.choice(ATOMS) + chance.choice(REPEATS)
            for _ in range(chance.randint(1, 4))
        )
        texts = ["".join(chance.choices("aabbAé1 -_/.\n]", k=chance.randint(1, 4))) for _ in range(25)]
        cases.append((chance.choice(["", "", "i", "m", "s", "x"]), "".join(pieces), texts))
    given = "".join("\1".join([flags, pattern, *texts]).replace("\n", "\2") + "\n" for flags, pattern, texts in cases)
    answers = subprocess.run(["perl", "-e", JUDGE], input=given.encode(), capture_output=True, check=True).stdout
    wrong, in_re2 = [], 0
    with duckdb.connect() as engine:
        for (flags, source, texts), answer in zip(cases, answers.decode().splitlines(), strict=True):
            if not answer:
                continue
            pattern = perl.translate(source, flags)
            verdicts = [[pattern.compiled().search(text) is not None for text in texts]]
            try:
                query = "SELECT [regexp_matches(text, ?) for text in ?::JSON::TEXT[]]"
                verdicts += engine.execute(query, [pattern.re2, json.dumps(texts)]).fetchone() if pattern.re2 else []
            except duckdb.InvalidInputException:
                pass
            in_re2 += len(verdicts) - 1
            wrong += [
                (flags, source, text)
                for own in verdicts
                for text, ours, perls in zip(texts, own, answer, strict=True)
                if ours != int(perls)
            ][:1]
    assert wrong == []
    assert in_re2 > 100
