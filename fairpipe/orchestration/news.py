"""What a run has to tell, and the words for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from fairpipe.audit.result import Result
from fairpipe.base.wording import counted, identity
from fairpipe.checks.verdict import Verdict
from fairpipe.orchestration.channels import Message
from fairpipe.orchestration.outcomes import Outcome, describe, report_address, state_name
from fairpipe.publishing.formats import visible

MOST_VIOLATIONS = 20

Kind = Literal["failed", "worse", "reminder", "passed", "unblocked", "error", "waiver"]
_ENDINGS: dict[Kind, str] = {
    "failed": "did not pass",
    "worse": "got much worse",
    "reminder": "still does not pass",
    "passed": "passes again",
    "unblocked": "no longer blocks",
    "error": "could not finish",
    "waiver": "has a waiver that ends soon",
}


@dataclass(frozen=True)
class News:
    outcome: Outcome
    as_of: datetime
    candidate: str | None = None
    """Data that an event named. Each is judged by itself, and changes no standing."""

    @property
    def violations(self) -> list[Verdict]:
        result = self.outcome
        return result.failing(result.shared_verdicts) if isinstance(result, Result) else []

    @property
    def is_error(self) -> bool:
        return not isinstance(self.outcome, Result)

    @property
    def kind(self) -> Kind:
        """For one who knows nothing of earlier runs."""
        return "error" if self.is_error else "failed" if self.violations else "passed"


def message(audit: str, news: News, kind: Kind, notes: Sequence[str] = ()) -> Message:
    outcome, shown = news.outcome, news.violations[:MOST_VIOLATIONS]
    ending = "still cannot finish" if news.is_error and kind == "reminder" else _ENDINGS[kind]
    report = report_address(outcome) if isinstance(outcome, Result) else None
    plan = outcome.plan if isinstance(outcome, Result) else None
    about = {"models": plan.hashes, "tags": dict(plan.tags)} if plan else {}
    facts = {"Source": news.candidate, "Model": plan and identity(plan.hashes, plan.tags)}
    facts |= {"As of": _time(news.as_of), "Report": report}
    return _worded(
        audit,
        ending,
        [*notes, *_findings(news), *(f"{name}: {text}" for name, text in facts.items() if text)],
        kind=kind,
        state=state_name(outcome),
        status=outcome.status if isinstance(outcome, Result) else "error",
        as_of=news.as_of.isoformat(),
        source=news.candidate,
        report=report,
        violations=[
            {"check": v.check, "status": v.status, "witness": v.witness, "message": v.message}
            | ({"why": v.why} if v.why else {})
            for v in shown
        ],
        **{key: value for key, value in about.items() if value},
    )


def skipped_message(audit: str, due_times: Sequence[datetime]) -> Message:
    first, last = min(due_times), max(due_times)
    when = f"at {_time(first)}" if first == last else f"from {_time(first)} to {_time(last)}"
    return _worded(
        audit,
        f"skipped {counted(len(due_times), 'scheduled run')}",
        [
            f"After an outage, nothing that was due {when} has been audited.",
            "To make up for a run, use `fairpipe run CONFIG --as-of TIME`.",
        ],
        kind="skipped",
        state="Skipped",
        status="error",
        as_of=last.isoformat(),
        source=None,
        report=None,
        violations=[],
    )


def _findings(news: News) -> Iterator[str]:
    if news.is_error:
        yield from describe(news.outcome)[:2_000].splitlines()
    for each in news.violations[:MOST_VIOLATIONS]:
        yield f"{each.check} ({each.status}): {each.in_full}"
    if more := news.violations[MOST_VIOLATIONS:]:
        yield f"and {len(more):,} more"


def _worded(audit: str, ending: str, lines: Sequence[str], **details: Any) -> Message:
    subject = f"fairpipe: {audit} {ending}"
    return Message(subject, "\n".join(map(visible, [subject, *lines])), {"audit": audit, **details})


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
