"""A channel's undelivered messages, and sending them in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from fairpipe.base.errors import FairpipeError
from fairpipe.orchestration.channels import Message, Recipient, RefusedError, UnexplainedError
from fairpipe.orchestration.standing import Standing

MOST_UNDELIVERED = 50


@dataclass(frozen=True)
class _Letter(Message):
    owed_to: list[str] = field(default_factory=list)
    """The recipients who still lack it, once another has it."""


class Outbox(Standing):
    last_candidate: Message | None = None
    last_skipped: Message | None = None
    undelivered: list[_Letter] = []  # noqa: RUF012

    def add(self, message: Message) -> None:
        letter = _Letter(message.subject, message.text, message.details)
        self.undelivered = [*self.undelivered, letter][-MOST_UNDELIVERED:]

    def flush(
        self, recipients: Sequence[Recipient], save: Callable[[], None]
    ) -> Iterator[FairpipeError]:
        """Send each recipient what it lacks. Yields what went wrong."""
        keys = [each.key for each in recipients]

        def owed(letter: _Letter) -> list[str]:
            return [key for key in letter.owed_to or keys if key in keys]

        self.undelivered = [each for each in self.undelivered if owed(each)]
        for recipient in recipients:
            lacking = [each for each in self.undelivered if recipient.key in owed(each)]
            for step in _deliver(recipient, lacking):
                if isinstance(step, FairpipeError):
                    yield step
                    continue
                step.owed_to[:] = [key for key in owed(step) if key != recipient.key]
                if not step.owed_to:
                    self.undelivered = [each for each in self.undelivered if each is not step]
                save()


def _deliver(recipient: Recipient, letters: list[_Letter]) -> Iterator[_Letter | FairpipeError]:
    """Yields each letter that is done with, sent or given up, and each problem.

    The newest is never given up: it blocks nothing, and goes out once the address is mended.
    """
    for index, letter in enumerate(letters):
        error = _failure(recipient, letter)
        if error is None:
            yield letter
        elif letter is not letters[-1] and isinstance(error, RefusedError):
            yield from _given_up([letter], error)
        elif (
            letter is not letters[-1]
            and isinstance(error, UnexplainedError)
            and _failure(recipient, letters[-1]) is None
        ):
            # So the channel is up. Older news must not come after this, as if it were newer.
            yield letters[-1]
            yield from _given_up(letters[index:-1], error)
            return
        else:
            yield error
            return


def _failure(recipient: Recipient, letter: _Letter) -> FairpipeError | None:
    try:
        recipient.send(letter)
    except FairpipeError as error:
        return error
    return None


def _given_up(letters: list[_Letter], error: FairpipeError) -> Iterator[_Letter | FairpipeError]:
    for letter in letters:
        yield letter
        yield FairpipeError(f"{error}, so {letter.subject!r} is given up for a newer message")
