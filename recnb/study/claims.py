"""Claims, each judged from the measurements by a rule, under every reading of its paper."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import nan
from typing import Any, NamedTuple

import pandas as pd

from recnb.errors import CannotRun, InputError, NotTestable
from recnb.study.readings import Reading
from recnb.study.significance import Estimate

JUDGED = ("reproduced", "partly", "not reproduced")
UNJUDGED = ("not testable", "not run")
# A reader's claim repeats nobody's result, so it is never "reproduced".
_OWN_WORDS = {
    "reproduced": "supported",
    "partly": "not supported",
    "not reproduced": "not supported",
}

COLUMNS = ["id", "claim", "rule", "paper", "verdict", "evidence", "readings", "holds", "decided_by"]
READING_COLUMNS = ["id", "reading", "verdict", "effect", "low", "high"]


def verdict(conditions: Iterable[bool], size: Iterable[bool] = ()) -> str:
    """The verdict under one reading.

    conditions: what must all hold for the claim's direction to be right.
    size: what must also hold for the size or place that the paper gives to be right.
    Gives "reproduced" if all hold, "partly" if only the size fails, and else "not reproduced".
    """
    held = [bool(condition) for condition in conditions]
    if not held:
        raise CannotRun("the methods that it compares were not measured")
    if not all(held):
        return "not reproduced"
    return "reproduced" if all(size) else "partly"


class Ruling(NamedTuple):
    """What a claim's function gives. A plain tuple of the first two or three will do."""

    verdict: str
    evidence: str
    effect: Estimate | None = None
    tests: pd.DataFrame | None = None


class Finding(NamedTuple):
    """A claim's verdict under one reading, with the size of what it claims."""

    reading: dict[str, str]
    verdict: str
    evidence: str
    effect: float = nan
    low: float = nan
    high: float = nan
    tests: pd.DataFrame | None = None  # those that a rule made


@dataclass(frozen=True)
class Judgement:
    """A claim's findings, one for each reading, and what they come to together."""

    findings: list[Finding]

    @property
    def judged(self) -> list[Finding]:
        return [each for each in self.findings if each.verdict not in UNJUDGED]

    @property
    def verdict(self) -> str:
        """The verdict that all readings share, or "depends"."""
        verdicts = {each.verdict for each in self.judged}
        if len(verdicts) > 1:
            return "depends"
        return verdicts.pop() if verdicts else self.findings[0].verdict

    @property
    def readings(self) -> int:
        return len(self.judged)

    @property
    def holds(self) -> int:
        return sum(each.verdict in ("reproduced", "supported") for each in self.findings)

    @property
    def decided_by(self) -> list[str]:
        """The open choices that change the verdict when all others stay, most telling first."""
        changes = dict.fromkeys(self.findings[0].reading, 0)
        for a, b in combinations(self.judged, 2):
            differing = [choice for choice in changes if a.reading[choice] != b.reading[choice]]
            if len(differing) == 1 and a.verdict != b.verdict:
                changes[differing[0]] += 1
        return sorted(filter(changes.get, changes), key=lambda choice: -changes[choice])

    @property
    def evidence(self) -> str:
        """That of the first reading, and of the nearest one that gives another verdict."""
        first = (self.judged or self.findings)[0]
        if len(self.findings) == 1 or not self.judged:
            return first.evidence
        text = f"First reading: {first.evidence}"
        if others := [each for each in self.judged if each.verdict != first.verdict]:
            other = min(others, key=lambda each: len(_departures(each, first)))
            text += f" Other reading ({'; '.join(_departures(other, first))}): {other.evidence}"
        if failed := [each for each in self.findings if each.verdict in UNJUDGED]:
            text += f" Not judged under {len(failed)} of the readings: {failed[0].evidence}."
        return text


def _departures(finding: Finding, first: Finding) -> list[str]:
    options = finding.reading.items()
    return [f"{choice}: {option}" for choice, option in options if option != first.reading[choice]]


@dataclass(frozen=True)
class Claim:
    """`judge` gives a `Ruling`: a verdict, its evidence in words and, if it has one, the effect.

    With `readings`, it is called with each of them. `paper` marks the claim as the paper's.
    """

    id: int | str
    claim: str
    rule: str
    judge: Callable[..., tuple[Any, ...]]
    paper: bool = False
    readings: Sequence[Reading] | None = None

    def judged(self) -> Judgement:
        if not self.readings:
            return Judgement([self._finding({})])
        return Judgement([self._finding(reading.label, reading) for reading in self.readings])

    def _finding(self, label: dict[str, str], *reading: Reading) -> Finding:
        try:
            returned = self.judge(*reading)
        except CannotRun as reason:
            found = "not testable" if isinstance(reason, NotTestable) else "not run"
            return Finding(label, found, str(reason))
        is_whole = isinstance(returned, tuple | list) and 2 <= len(returned) <= 4
        if not is_whole or not isinstance(Ruling(*returned).effect, Estimate | None):
            raise InputError(
                f"Claim {self.id}: return a verdict, its evidence and perhaps an effect made with "
                f'results.estimate, as in `return verdict([...]), "Because ..."`, not {returned!r}'
            )
        found, evidence, effect, tests = Ruling(*returned)
        if found not in JUDGED + UNJUDGED:
            known = ", ".join(JUDGED + UNJUDGED)
            raise InputError(f"Claim {self.id}: a verdict is one of {known}, and not {found!r}")
        size = (effect.value, effect.low, effect.high) if effect else (nan, nan, nan)
        found = found if self.paper else _OWN_WORDS.get(found, found)
        return Finding(label, found, evidence, *size, tests)
