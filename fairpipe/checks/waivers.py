"""A known finding that somebody has accepted, for a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date

from pydantic import Field

from fairpipe.base.schema import Section
from fairpipe.base.wording import figure
from fairpipe.checks.verdict import Verdict
from fairpipe.data.values import Exact
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding
from fairpipe.statel.ranges import allows
from fairpipe.statel.status import Status, negation


class Waiver(Section):
    """While it lasts, the check keeps its status and does not fail the audit."""

    until: date
    """Its last day, by the run's as-of time."""
    reason: str = Field(pattern=r"\S")
    """Why the finding is accepted."""
    owner: str = Field(pattern=r"\S")
    """Who answers for it."""
    tolerate: Exact | None = None
    """The worst value that it covers."""

    def problems(self, nodes: Iterable[s.Node]) -> list[str]:
        if self.tolerate is None or _side(nodes) is not None:
            return []
        return [
            "`waiver.tolerate` needs bounds that are all lower or all upper ones, without `not` or "
            "`implies`, to tell what is worse; split the check, or leave `tolerate` out"
        ]

    def applied(
        self, verdict: Verdict, nodes: Iterable[s.Node], today: date, *, is_in_doubt: bool
    ) -> Verdict:
        """`is_in_doubt` says that the check could not have passed, whatever its values."""
        if verdict.status == "pass":
            return verdict
        unmet = [*_unmet(verdict.finding)] if verdict.finding else []
        values = [each.measure.value for each in unmet if each.measure] or [verdict.value]
        lacks_data = any(e.status == "no_data" or (e.measure and e.measure.reason) for e in unmet)
        side, whose = _side(nodes), f"The waiver by {self.owner}"
        if today > self.until:
            return replace(verdict, waiver=f"{whose} ended with {self.until}")
        if is_in_doubt or lacks_data or verdict.status == "no_data":
            return replace(verdict, waiver=f"{whose} does not cover data that is lacking")
        limit = ""
        if self.tolerate is not None and side is not None:
            limit = f"{'down' if side == '>=' else 'up'} to {figure(self.tolerate)}"
            bound = s.Bound(side, self.tolerate)
            if not all(value is not None and allows(bound, value) for value in values):
                return replace(verdict, waiver=f"{whose} covers values {limit} only")
        terms = f"{self.until}, for values {limit}" if limit else self.until
        text = f"Waived by {self.owner} until {terms}: {self.reason.strip().removesuffix('.')}"
        return replace(verdict, waived=True, waiver=text)


def _side(nodes: Iterable[s.Node]) -> s.Operator | None:
    """Whether the formula wants its values high or low, if all its tests agree."""
    sides: set[s.Operator | None] = set()
    for node in nodes:
        if isinstance(node, s.Not | s.Implies):
            return None
        if isinstance(node, s.Test):
            sign = node.allowed.operator if isinstance(node.allowed, s.Bound) else "=="
            sides.add(">=" if ">" in sign else "<=" if "<" in sign else None)
    return sides.pop() if len(sides) == 1 else None


def _unmet(finding: Finding, wanted: Status = "pass") -> Iterator[Finding]:
    """The innermost parts that keep the formula from its wanted status."""
    if finding.status == wanted:
        return
    if not finding.parts:
        yield finding
    for place, part in enumerate(finding.parts):
        is_negated = place == 0 and isinstance(finding.formula, s.Not | s.Implies)
        yield from _unmet(part, negation(wanted) if is_negated else wanted)
