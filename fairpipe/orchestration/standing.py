"""What a channel knows of an audit, and whether a run is worth a message to it."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel

from fairpipe.audit.result import Result
from fairpipe.base.time import roughly
from fairpipe.base.wording import some
from fairpipe.checks.guards import GUARDS
from fairpipe.orchestration.news import Kind, News
from fairpipe.orchestration.outcomes import state_name
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import edges

_PASSING = ["Completed"]
_NOTABLE_SHARE = 0.05
# A night may be an hour short, and a run that cron starts is not punctual to the second.
_LEEWAY = timedelta(hours=2)
_NOTICE = timedelta(days=7)
_WAIVERS_REMEMBERED = 1000


class _Excess(NamedTuple):
    """How far a failing test's value lies beyond its bound."""

    size: float
    bound: float

    def is_much_more_than(self, told: float) -> bool:
        """Twice as far, unless that is a small step: just beyond a bound, noise alone doubles."""
        notable = max(self.bound / 10, min(self.bound or _NOTABLE_SHARE, _NOTABLE_SHARE))
        return self.size - told >= max(told, notable)


class Standing(BaseModel):
    """What the newest message said, delivered or not."""

    standing: list[str] = _PASSING
    """The run's state, and then each violation as `check: status`."""
    failing: list[str] = []
    """The checks that failed the last run that finished."""
    since: AwareDatetime | None = None
    told_at: AwareDatetime | None = None
    excesses: dict[str, dict[str, float]] = {}
    """By check and test."""
    warned_of: list[str] = []
    """The waivers whose end has been announced, each as `check: last day`."""
    last_run: AwareDatetime | None = None

    def update(
        self, news: News, moment: datetime, remind: str | bool
    ) -> tuple[Kind, list[str]] | None:
        """Take in a run. If it is worth a message, gives its kind and what to add to it."""
        said = self._of_findings(news, moment, remind)
        if notes := self._ending_waivers(news, moment):
            return ("waiver", notes) if said is None else (said[0], [*said[1], *notes])
        return said

    def _ending_waivers(self, news: News, moment: datetime) -> list[str]:
        if not isinstance(result := news.outcome, Result):
            return []
        # An audit that runs once a month may have no run in the last week.
        pause = 1.25 * (moment - (self.last_run or moment))
        config, self.last_run = result.plan.config, moment
        week, next_run = ((news.as_of + t).astimezone(config.zone).date() for t in (_NOTICE, pause))
        ending = {
            f"{check.name}: {check.waiver.until}{' (early)' * (check.waiver.until > week)}": verdict
            for check, verdict in zip(config.checks, result.shared_verdicts, strict=False)
            if check.waiver and verdict.waived and check.waiver.until <= max(week, next_run)
        }
        fresh = {key: verdict for key, verdict in ending.items() if key not in self.warned_of}
        self.warned_of = [*self.warned_of, *fresh][-_WAIVERS_REMEMBERED:]
        return [
            f"The waiver of {v.check} ends soon. It is still {v.status}: {v.with_waiver}"
            for v in fresh.values()
        ]

    def _of_findings(
        self, news: News, moment: datetime, remind: str | bool
    ) -> tuple[Kind, list[str]] | None:
        violations = sorted(f"{each.check}: {each.status}" for each in news.violations)
        standing, excesses = [state_name(news.outcome), *violations], _excesses(news)
        said: tuple[Kind, list[str]] | None = None
        if standing != self.standing:
            said = self._change(news)
            if standing[0] != self.standing[0]:
                self.since = moment
        elif self.told_at is None:
            # There is nothing to compare with yet, so this run is what later ones are held against.
            pass
        elif worse := self._worse(excesses):
            said = "worse", [f"Much further from its bound than on {_time(self.told_at)}: {worse}"]
        elif standing != _PASSING and _is_due(moment - self.told_at, remind):
            said = "reminder", [f"Since: {_time(self.since)}"] if self.since else []
        else:
            return None
        self.standing, self.told_at = standing, moment
        self.excesses = {
            check: {test: excess.size for test, excess in tests.items()}
            for check, tests in excesses.items()
        }
        return said

    def _change(self, news: News) -> tuple[Kind, list[str]]:
        failed = [each.rpartition(": ")[0] for each in self.standing[1:]] or self.failing
        if not isinstance(news.outcome, Result):
            self.failing = failed
            return "error", []
        self.failing = [each.check for each in news.violations]
        notes = list(_let_off([each for each in failed if each not in self.failing], news.outcome))
        return "unblocked" if notes and news.outcome.passed else news.kind, notes

    def _worse(self, excesses: dict[str, dict[str, _Excess]]) -> str:
        return some(
            [
                check
                for check, tests in excesses.items()
                if any(
                    excess.is_much_more_than(self.excesses.get(check, {}).get(test, 0.0))
                    for test, excess in tests.items()
                )
            ]
        )


def _let_off(checks: Sequence[str], result: Result) -> Iterator[str]:
    """Of checks that no longer fail the audit, those that do not pass either."""
    verdicts = {each.check: each for each in result.shared_verdicts}
    for check in checks:
        if (verdict := verdicts.get(check)) is None:
            # A guard has a verdict only while it trips.
            if check not in GUARDS:
                yield f"{check} is no longer checked"
        elif verdict.status != "pass":
            why = "only warns" if verdict.severity == "warn" else "is not in `fail_on`"
            why = "is waived" if verdict.waived else why
            yield f"{check} ({verdict.status}, which {why}): {verdict.with_waiver}"


def _excesses(news: News) -> dict[str, dict[str, _Excess]]:
    """Each test's greatest, over its groups and worlds."""
    return {
        each.check: dict(sorted(_failing_tests(each.finding)))
        for each in news.violations
        if each.finding is not None
    }


def _failing_tests(finding: Finding) -> Iterator[tuple[str, _Excess]]:
    if finding.status != "fail":
        return
    test, measure = finding.formula, finding.measure
    if isinstance(test, s.Test) and measure is not None:
        value = measure.partial if measure.value is None else measure.value
        if value is not None and math.isfinite(value):
            distances = (_Excess(abs(float(value - e)), abs(float(e))) for e in edges(test.allowed))
            yield to_text(test), min(distances)
    for part in finding.parts:
        yield from _failing_tests(part)


def _is_due(silence: timedelta, remind: str | bool) -> bool:
    if not isinstance(remind, str):
        return False
    length = roughly(remind)
    return silence >= length - min(_LEEWAY, length / 10)


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
