"""Telling people when an audit's standing changes: once, and however long delivery takes."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel, ValidationError

from fairpipe.audit.archive import Store
from fairpipe.audit.config.document import read_document
from fairpipe.audit.config.notifications import Channel
from fairpipe.audit.planning.plan import ConfigLike, PathLike, Plan, make_plan
from fairpipe.audit.results.result import Result
from fairpipe.errors import FairpipeError, PublishError
from fairpipe.orchestration import channels
from fairpipe.orchestration.channels import Message
from fairpipe.orchestration.outcomes import Outcome, describe, report_address, state_name
from fairpipe.publishing.formats import visible

FOLDER = ".notified"
MOST_VIOLATIONS, MOST_UNDELIVERED = 20, 50
_PASSING = ["Completed"]


class _Outbox(BaseModel):
    standing: list[str] = _PASSING
    """What the newest message said, delivered or not."""
    last_candidate: Message | None = None
    undelivered: list[Message] = []


class _Ledger(BaseModel):
    as_of: AwareDatetime | None = None
    outboxes: dict[str, _Outbox] = {}


@dataclass(frozen=True)
class Audience:
    """Who hears of an audit, and where it is recorded what they were told."""

    audit: str
    output: str
    channels: Sequence[Channel]

    @classmethod
    def of(cls, plan: Plan) -> "Audience":
        return cls(plan.config.name, plan.output(), plan.config.notify)

    @classmethod
    def salvaged(cls, config: ConfigLike, output: PathLike | None) -> "Audience | None":
        """From a config that may be wrong elsewhere, which is when they most need to hear."""
        try:
            is_file = not isinstance(config, Mapping)
            document = read_document(Path(str(config)).expanduser()) if is_file else config
            if not isinstance(document, Mapping):
                return None
            kept: dict[str, Any] = {key: document.get(key) for key in ("name", "notify", "output")}
            if is_file and isinstance(own := kept["output"], str) and "://" not in own:
                kept["output"] = str(Path(str(config)).expanduser().parent / Path(own).expanduser())
            stand_in = {
                "columns": {"prediction": "_"},
                "checks": [{"name": "_", "formula": "true"}],
            }
            return cls.of(make_plan(kept | stand_in, output=output))
        except FairpipeError:
            return None


@dataclass(frozen=True)
class News:
    outcome: Outcome
    as_of: datetime
    candidate: str | None = None
    """Data that an event named. Each is judged by itself, and changes no standing."""

    @property
    def standing(self) -> list[str]:
        violations = self.outcome.violations if isinstance(self.outcome, Result) else []
        return [state_name(self.outcome), *sorted(f"{v.check}: {v.status}" for v in violations)]


def post(audience: Audience, news: News) -> list[FairpipeError]:
    """Queue the news where it is new, and send all that is queued. Gives what went wrong.

    Calling it again with the same news sends only what is still undelivered.
    """
    problems: list[FairpipeError] = []
    path = f"{audience.audit}/ledger.json"
    ledger, store = _Ledger(), None

    def save() -> None:
        # A full disk must not keep the message about it from going out.
        try:
            if store is not None:
                store.write(path, ledger.model_dump_json(indent=1).encode())
        except (OSError, FairpipeError) as error:
            problems.append(_unrecorded(error))

    with ExitStack() as stack:
        try:
            opened = Store(f"{audience.output.rstrip('/')}/{FOLDER}")
            stack.enter_context(opened.lock(audience.audit))
            with suppress(ValidationError):
                ledger = _Ledger.model_validate_json(opened.read(path) or b"{}")
            store = opened
        except (OSError, FairpipeError) as error:
            problems.append(_unrecorded(error))
        known = ledger.outboxes
        ledger.outboxes = {c.label: known.get(c.label, _Outbox()) for c in audience.channels}
        _queue(ledger, audience.audit, news)
        save()
        for channel in audience.channels:
            undelivered = ledger.outboxes[channel.label].undelivered
            try:
                channels.confirm_usable(channel)
                while undelivered:
                    channels.send(channel, undelivered[0])
                    del undelivered[0]
                    save()
            except FairpipeError as error:
                problems.append(error)
    return problems


def _queue(ledger: _Ledger, audit: str, news: News) -> None:
    if news.candidate is None:
        if ledger.as_of is not None and news.as_of < ledger.as_of:
            return
        # A trial run as of next year must not silence every night until then.
        ledger.as_of = min(news.as_of, datetime.now(UTC))
    message = _message(audit, news)
    for outbox in ledger.outboxes.values():
        if news.candidate is None:
            is_new, outbox.standing = news.standing != outbox.standing, news.standing
        else:
            is_new = news.standing != _PASSING and outbox.last_candidate != message
            outbox.last_candidate = message
        if is_new:
            outbox.undelivered = [*outbox.undelivered, message][-MOST_UNDELIVERED:]


def _message(audit: str, news: News) -> Message:
    outcome = news.outcome
    if isinstance(outcome, Result):
        ending = "passes again" if outcome.passed else "did not pass"
        shown, report = outcome.violations[:MOST_VIOLATIONS], report_address(outcome)
        lines = [f"{each.check} ({each.status}): {each.message}" for each in shown]
        if more := len(outcome.violations) - len(shown):
            lines.append(f"and {more:,} more")
        status: str = outcome.status
    else:
        ending, shown, report, status = "could not finish", [], None, "error"
        lines = describe(outcome)[:2_000].splitlines()
    facts = {
        "Source": news.candidate,
        "As of": news.as_of.isoformat(timespec="seconds"),
        "Report": report,
    }
    lines += [f"{name}: {value}" for name, value in facts.items() if value]
    details = {
        "audit": audit,
        "state": state_name(outcome),
        "status": status,
        "as_of": news.as_of.isoformat(),
        "source": news.candidate,
        "report": report,
        "violations": [
            {"check": v.check, "status": v.status, "witness": v.witness, "message": v.message}
            for v in shown
        ],
    }
    subject = f"fairpipe: {audit} {ending}"
    return Message(
        subject=subject, text="\n".join(map(visible, [subject, *lines])), details=details
    )


def _unrecorded(error: Exception) -> FairpipeError:
    return PublishError(f"notify: what was sent cannot be recorded, so it may come again: {error}")
