"""Everything that the page says about one check."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from markupsafe import Markup

from fairpipe.audit.result import Result
from fairpipe.base.wording import round_amount
from fairpipe.checks.certificates import kind_of_verdict
from fairpipe.checks.scan import ScanCheck
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.report import causes, evidence, scores, sentences, tree, trend, words
from fairpipe.publishing.report.exhibits import exhibits
from fairpipe.publishing.report.order import Order
from fairpipe.publishing.report.parts import Panel
from fairpipe.statel.status import WORST_FIRST
from fairpipe.store.manifest import RunSummary

MOST_CARDS = 40
MOST_EXHIBITS = 6
Weight = Literal["violation", "warning", "met"]


@dataclass(frozen=True)
class Details:
    anchor: str
    basis: str
    """What kind of verdict it is."""
    message: Markup | None
    """Unless the summary is the message."""
    panels: Sequence[Panel]
    branches: Sequence[tree.Branch]
    has_alternatives: bool
    """A part may fail though the check passes, so the formula is shown unfolded."""


@dataclass(frozen=True)
class Card:
    verdict: Verdict
    weight: Weight
    summary: Markup
    news: str
    description: Markup | None
    details: Details | None
    """Only so many checks get them."""


def cards(result: Result, runs: Sequence[RunSummary]) -> list[Card]:
    """Violations first, then warnings, then passes. `runs` ends with this run."""
    violations, history = {each.check for each in result.violations}, trend.by_check(runs)
    ranked = sorted(
        result.verdicts, key=lambda v: (v.check not in violations, WORST_FIRST.index(v.status))
    )
    found, descriptions = (
        [],
        {check.name: check.description for check in result.plan.config.checks if check.description},
    )
    for place, verdict in enumerate(ranked, start=1):
        scan, message = _scan(verdict, result), sentences.message(verdict)
        if scan is None:
            plain = sentences.sentence(verdict, result)
        else:
            plain = sentences.about_subgroups(verdict, scan, result.plan.config.positive_is)
        past, details = history.get(verdict.check, ()), None
        if place <= MOST_CARDS:
            details = Details(
                f"check-{place}",
                _basis(verdict, result),
                plain and message,
                _panels(verdict, result, past),
                tree.branches(result.evidence_frame, verdict.check),
                verdict.finding is not None and tree.has_alternatives(verdict.finding),
            )
        news = trend.news(past) if past else ""
        found.append(
            Card(
                verdict,
                _weight(verdict, violations),
                causes.with_why(plain or message, verdict),
                news,
                words.prose(descriptions[verdict.check]) if verdict.check in descriptions else None,
                details,
            )
        )
    return found


def _weight(verdict: Verdict, violations: set[str]) -> Weight:
    if verdict.check in violations:
        return "violation"
    return "met" if verdict.status == "pass" else "warning"


def _panels(verdict: Verdict, result: Result, past: trend.Past) -> list[Panel]:
    panels: list[Panel | None] = []
    if (finding := verdict.finding) is not None:
        panels += islice(exhibits(finding, result), MOST_EXHIBITS)
        panels += causes.panels(verdict)
        panels += [*islice(scores.thresholds(finding, result), 2), tree.left_out(finding)]
    scan = _scan(verdict, result)
    panels += evidence.panels(verdict, scan.term if scan else None, Order(result.plan.config))
    panels.append(trend.panel(verdict, past))
    return sorted(filter(None, panels), key=lambda panel: (panel.is_folded, panel.chart is None))


def _basis(verdict: Verdict, result: Result) -> str:
    level = round_amount(verdict.confidence or 0, "percent")
    if _scan(verdict, result) is not None:
        return f"A search at {level} confidence: what it finds is there, but it can miss."
    if "monitor" in verdict.tables:
        return f"A test at {level} confidence, which stays valid however often it is looked at."
    if verdict.finding is None or verdict.status == "no_data":
        return ""
    basis = "Judged on these rows alone."
    if verdict.confidence is not None:
        basis = f"Judged for the population behind these rows, at {level} confidence."
    if tree.has_alternatives(verdict.finding):
        basis += " Not every part has to hold: the formula is below."
    attack = kind_of_verdict(verdict.finding, result.cubes)
    return Markup("<b>{}.</b> {}").format(attack, basis) if attack else basis


def _scan(verdict: Verdict, result: Result) -> ScanCheck | None:
    scans = (check for check in result.plan.config.checks if isinstance(check, ScanCheck))
    return next((check for check in scans if check.name == verdict.check), None)
