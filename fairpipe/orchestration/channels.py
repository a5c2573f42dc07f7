"""Sending a message to a channel's recipients, without a word of its address getting out."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from apprise import Apprise, NotifyBase
from apprise.plugins.email import NotifyEmail
from prefect.blocks.abstract import NotificationBlock, NotificationError
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SlackWebhook
from prefect.types import SecretDict
from pydantic import SecretStr

from fairpipe.base.errors import ConfigError, FairpipeError, TransientError
from fairpipe.config.notifications import Channel

# These log the addresses that they call, or are redirected to. A filter covers no child logger.
_TELLTALES = (
    *("apprise", "httpx", "hpack.hpack"),
    *(f"httpcore.{part}" for part in ("connection", "http11", "http2", "proxy", "socks")),
    *(f"urllib3.{part}" for part in ("connection", "connectionpool", "poolmanager", "util.retry")),
)
_IMPLICIT_TLS_PORT = 465
_MAIL_FORM = "mailtos://user:password@host?from=...&to=..."


class RefusedError(FairpipeError):
    """The channel has answered that it will not take this message."""


class UnexplainedError(TransientError):
    """Apprise does not say whether the channel is down or has refused this one message."""


@dataclass(frozen=True)
class Message:
    subject: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields, for a webhook."""


@dataclass(frozen=True)
class Recipient:
    """One who gets a message, or fails to, apart from the channel's others."""

    label: str
    deliver: Callable[[Message], None] = field(repr=False)
    key: str = ""
    """Tells a channel's recipients apart without naming them."""

    def send(self, message: Message) -> None:
        """Its errors are safe to show."""
        with _discreetly(self.label):
            self.deliver(Message(_inert(message.subject), _inert(message.text), message.details))


def recipients(channel: Channel) -> list[Recipient]:
    """Raises ConfigError if the address or the block is missing or cannot be used."""
    with _discreetly(label := channel.label):
        if channel.mail_env is not None:
            return _mail_recipients(label, _secret(channel.mail_env))
        if channel.webhook_env is not None:
            deliver = partial(_post, _web_address(_secret(channel.webhook_env)))
        elif channel.slack_env is not None:
            deliver = partial(_notify, _slack(_secret(channel.slack_env)))
        else:
            deliver = partial(_notify, _saved(str(channel.block)))
        return [Recipient(label, deliver)]


def confirm_usable(channel: Channel) -> None:
    """Find a wrong address or a missing block before the night on which it is needed."""
    recipients(channel)


def send(channel: Channel, message: Message) -> None:
    """Send without a record. Another try would repeat it, so only a total failure is retried."""
    everyone, problems = recipients(channel), []
    for recipient in everyone:
        try:
            recipient.send(message)
        except FairpipeError as error:
            problems.append(error)
    if len(problems) == len(everyone):
        raise problems[0]
    if problems:
        raise FairpipeError("; ".join(map(str, problems)))


def _secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise ConfigError("the environment variable is not set")
    return value


def _web_address(address: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(address)
        is_plain = not re.search(r"[\x00-\x20]|\{\{", address)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return address
    raise ConfigError("the address is not like https://host/path")


def _slack(address: str) -> NotificationBlock:
    # The block takes any text, and then has nobody to send to.
    if Apprise.instantiate(address) is None:
        raise ConfigError("the address is not like https://hooks.slack.com/services/T.../B.../...")
    return SlackWebhook(url=SecretStr(address))


def _saved(slug: str) -> NotificationBlock:
    try:
        block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise ConfigError("Prefect has no such block") from None
    if not isinstance(block, NotificationBlock):
        raise ConfigError("it is not a notification block")
    if isinstance(block, SlackWebhook):
        _slack(block.url.get_secret_value())
    return block


def _mail_recipients(label: str, address: str) -> list[Recipient]:
    """Each gets a mail of its own, since one sent to several fails as a whole."""
    settings = NotifyEmail.parse_url(address)  # type: ignore[no-untyped-call]
    if not (settings and address.startswith(("mailto://", "mailtos://"))):
        raise ConfigError(f"the address is not like {_MAIL_FORM}")
    settings["format"] = "text"
    if settings["secure"] and settings["port"] == _IMPLICIT_TLS_PORT:
        settings.setdefault("secure_mode", "ssl")
    listed = ",".join([*settings["targets"], settings.pop("cc", ""), settings.pop("bcc", "")])
    # Within one list, Apprise passes over what is no address without a word.
    named = re.findall(r'(?:"[^"]*"|[^,;])+', listed)
    whole = Apprise.instantiate(settings | {"targets": named})
    if not (isinstance(whole, NotifyEmail) and whole.smtp_host and whole.port in range(2**16)):
        raise ConfigError(f"the address is not like {_MAIL_FORM}")
    if whole.invalid_targets:
        raise ConfigError("one of its recipients is not like name@example.org")
    mailboxes = list(dict.fromkeys(mailbox for _, mailbox in whole.targets))
    return [
        Recipient(
            f"{label}, recipient {number} of {len(mailboxes)}" if mailboxes[1:] else label,
            partial(_mail, Apprise.instantiate(settings | {"targets": [mailbox]})),
            hashlib.sha256(mailbox.encode()).hexdigest()[:12],
        )
        for number, mailbox in enumerate(mailboxes, 1)
    ]


def _mail(service: NotifyBase | None, message: Message) -> None:
    if not Apprise(service).notify(message.text, message.subject):
        raise NotificationError("")


def _post(address: str, message: Message) -> None:
    block = CustomWebhookNotificationBlock(
        name="fairpipe",
        url=address,
        # As the values of placeholders, the details arrive unchanged whatever braces they hold.
        json_data={"subject": "{{subject}}", "text": "{{body}}"}
        | {key: f"{{{{{key}}}}}" for key in message.details},
        secrets=SecretDict(dict(message.details)),
    )
    _notify(block, message)


def _notify(block: NotificationBlock, message: Message) -> None:
    with block.raise_on_failure():
        block.notify(message.text, message.subject, _sync=True)  # type: ignore[call-arg,unused-coroutine]


def _inert(text: str) -> str:
    """Names from the data must not become tags in mail, mentions in Slack, or placeholders."""
    return re.sub(r"<(?=[^\s=])|\{(?=\{)", r"\g<0> ", text)


@contextmanager
def _discreetly(label: str) -> Iterator[None]:
    # Whatever the thread, since Apprise sends from a pool of its own.
    def drop(record: logging.LogRecord) -> bool:
        return False

    for name in _TELLTALES:
        logging.getLogger(name).addFilter(drop)
    try:
        yield
    except Exception as error:
        raise _without_address(error, f"notify, {label}") from None
    finally:
        for name in _TELLTALES:
            logging.getLogger(name).removeFilter(drop)


def _without_address(error: Exception, place: str) -> FairpipeError:
    if isinstance(error, FairpipeError):
        return ConfigError(f"{place}: {error}")
    if isinstance(error, NotificationError):
        return UnexplainedError(f"{place}: not delivered (refused, or out of reach)")
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is None:
        return TransientError(f"{place}: not delivered ({type(error).__name__})")
    kind = TransientError if status >= 500 or status in (408, 429) else RefusedError
    return kind(f"{place}: not delivered (HTTP status {status})")
