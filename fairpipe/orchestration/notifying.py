"""Telling people how an audit stands: once, and however long delivery takes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, ValidationError

from fairpipe.base.errors import FairpipeError, PublishError
from fairpipe.orchestration import channels
from fairpipe.orchestration.audience import Audience
from fairpipe.orchestration.news import News, message, skipped_message
from fairpipe.orchestration.outbox import Outbox
from fairpipe.store import Store

__all__ = ["Audience", "News", "post", "post_skipped"]

FOLDER = ".notified"


class _Ledger(BaseModel):
    as_of: AwareDatetime | None = None
    """Of the newest run that finished."""
    error_as_of: AwareDatetime | None = None
    """Of the newest that did not."""
    outboxes: dict[str, Outbox] = {}

    def is_outdated(self, news: News) -> bool:
        """A run that could not finish has found nothing, so it outdates no violation."""
        newer = [self.as_of] if news.violations else [self.as_of, self.error_as_of]
        return any(each is not None and news.as_of < each for each in newer)


def post(audience: Audience, news: News) -> list[FairpipeError]:
    """Queue the news where it is new, and send all that is queued. Gives what went wrong.

    Calling it again with the same news sends only what is still undelivered.
    """
    queue = _queue_standing if news.candidate is None else _queue_candidate
    return _send(audience, lambda ledger: queue(ledger, audience, news))


def post_skipped(audience: Audience, due_times: Sequence[datetime]) -> list[FairpipeError]:
    """Like `post`, for scheduled runs that will not be made up for."""
    notice = skipped_message(audience.audit, due_times)

    def queue(ledger: _Ledger) -> None:
        for outbox in (ledger.outboxes[each.label] for each in audience.channels):
            if outbox.last_skipped != notice:
                outbox.last_skipped = notice
                outbox.add(notice)

    return _send(audience, queue)


def _queue_standing(ledger: _Ledger, audience: Audience, news: News) -> None:
    if ledger.is_outdated(news):
        return
    # A trial run as of next year must not silence every night until then.
    moment = min(news.as_of, datetime.now(UTC))
    if news.is_error:
        ledger.error_as_of = moment
    else:
        ledger.as_of = moment
        # Only now is it certain that the config names all its channels.
        ledger.outboxes = {each.label: ledger.outboxes[each.label] for each in audience.channels}
    for channel in audience.channels:
        outbox = ledger.outboxes[channel.label]
        if said := outbox.update(news, moment, channel.remind):
            outbox.add(message(audience.audit, news, *said))


def _queue_candidate(ledger: _Ledger, audience: Audience, news: News) -> None:
    notice = message(audience.audit, news, news.kind)
    for outbox in (ledger.outboxes[each.label] for each in audience.channels):
        if news.kind != "passed" and outbox.last_candidate != notice:
            outbox.add(notice)
        outbox.last_candidate = notice


def _send(audience: Audience, queue: Callable[[_Ledger], None]) -> list[FairpipeError]:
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

    if not audience.channels:
        return []
    with ExitStack() as stack:
        try:
            if audience.output is None:
                raise FairpipeError("the config's `name` or `output` is wrong")
            opened = Store(f"{audience.output.rstrip('/')}/{FOLDER}")
            stack.enter_context(opened.lock(audience.audit))
            with suppress(ValidationError):
                ledger = _Ledger.model_validate_json(opened.read(path) or b"{}")
            store = opened
        except (OSError, FairpipeError) as error:
            problems.append(_unrecorded(error))
        ledger.outboxes = {each.label: Outbox() for each in audience.channels} | ledger.outboxes
        queue(ledger)
        save()
        for channel in audience.channels:
            try:
                problems += ledger.outboxes[channel.label].flush(channels.recipients(channel), save)
            except FairpipeError as error:
                problems.append(error)
    return problems


def _unrecorded(error: Exception) -> FairpipeError:
    return PublishError(f"notify: what was sent cannot be recorded, so it may come again: {error}")
