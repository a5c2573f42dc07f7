"""Everything that the page says about one check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from markupsafe import Markup

from fairpipe.audit.archive.manifest import RunSummary
from fairpipe.audit.certificates import kind_of_verdict
from fairpipe.audit.checks.scan import ScanCheck
from fairpipe.audit.result import Result
from fairpipe.audit.verdict import Verdict
from fairpipe.publishing.report import evidence, scores, sentences, tree, trend, words
from fairpipe.publishing.report.exhibits import exhibits
from fairpipe.publishing.report.parts import Panel
from fairpipe.statel.status import WORST_FIRST

MOST_CARDS = 40
MOST_EXHIBITS = 6


@dataclass(frozen=True)
class Details:
    anchor: str
    basis: str
    """What kind of verdict it is."""
    message: Markup | None
    """Unless the summary is the message."""
    panels: Sequence[Panel]
    branches: Sequence[tree.Branch]


@dataclass(frozen=True)
class Card:
    verdict: Verdict
    is_violation: bool
    summary: Markup
    news: str
    details: Details | None
    """Only so many checks get them."""


def cards(result: Result, runs: Sequence[RunSummary]) -> list[Card]:
    """Violations first, then warnings, then passes. `runs` ends with this run."""
    violations, history = {each.check for each in result.violations}, trend.by_check(runs)
    ranked = sorted(
        result.verdicts, key=lambda v: (v.check not in violations, WORST_FIRST.index(v.status))
    )
    found = []
    for place, verdict in enumerate(ranked, start=1):
        plain, message = sentences.sentence(verdict, result.model), sentences.message(verdict)
        past, details = history.get(verdict.check, ()), None
        if place <= MOST_CARDS:
            details = Details(
                f"check-{place}",
                _basis(verdict, result),
                plain and message,
                [panel for panel in _panels(verdict, result, past) if panel is not None],
                [] if verdict.finding is None else tree.branches(verdict.finding),
            )
        news = trend.news(past) if past else ""
        found.append(Card(verdict, verdict.check in violations, plain or message, news, details))
    return found


def _panels(verdict: Verdict, result: Result, past: trend.Past) -> Iterator[Panel | None]:
    if (finding := verdict.finding) is not None:
        yield from islice(exhibits(finding, result.model), MOST_EXHIBITS)
        yield from islice(scores.thresholds(finding, result), 2)
    yield trend.panel(verdict, past)
    scan = _scan(verdict, result)
    others = [finding and tree.left_out(finding), *evidence.panels(verdict, scan and scan.term)]
    yield from sorted(filter(None, others), key=lambda panel: panel.is_folded)


def _basis(verdict: Verdict, result: Result) -> str:
    level = words.round_amount(verdict.confidence or 0, "percent")
    if _scan(verdict, result) is not None:
        return f"A search at {level} confidence: what it finds is there, but it can miss."
    if verdict.finding is None:
        return ""
    basis = "Judged on these rows alone."
    if verdict.confidence is not None:
        basis = f"Judged for the population behind these rows, at {level} confidence."
    attack = kind_of_verdict(verdict.finding, result.model)
    return f"{attack}. {basis}" if attack else basis


def _scan(verdict: Verdict, result: Result) -> ScanCheck | None:
    scans = (check for check in result.model.config.checks if isinstance(check, ScanCheck))
    return next((check for check in scans if check.name == verdict.check), None)
