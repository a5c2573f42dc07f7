"""Sending one message through a Prefect block, without a word of its address getting out."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import (
    AppriseNotificationBlock,
    CustomWebhookNotificationBlock,
    SlackWebhook,
)
from prefect.types import SecretDict
from pydantic import SecretStr

from fairpipe.audit.config.notifications import Channel
from fairpipe.errors import ConfigError, FairpipeError, TransientError

# These log the addresses that they call.
_TELLTALES = ("apprise", "httpx", "urllib3.connectionpool")


@dataclass(frozen=True)
class Message:
    subject: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields, for a webhook."""


def send(channel: Channel, message: Message) -> None:
    """Raises ConfigError or TransientError, which are safe to show."""
    with _discreetly(channel):
        block = _block(channel, message)
        with block.raise_on_failure():
            block.notify(_inert(message.text), _inert(message.subject), _sync=True)  # type: ignore[call-arg,unused-coroutine]


def confirm_usable(channel: Channel) -> None:
    """Find a missing secret or block before the night on which it is needed."""
    with _discreetly(channel):
        _block(channel, Message("", ""))


def _block(channel: Channel, message: Message) -> NotificationBlock:
    if channel.block is not None:
        return _saved(channel.block)
    if channel.slack_env is not None:
        return SlackWebhook(url=SecretStr(_secret(channel.slack_env)))
    if channel.mail_env is not None:
        address = _secret(channel.mail_env, "mailto://", "mailtos://")
        as_text = f"{address}{'&' if '?' in address else '?'}format=text"
        return AppriseNotificationBlock(url=SecretStr(as_text))
    assert channel.webhook_env is not None
    return CustomWebhookNotificationBlock(
        name="fairpipe",
        url=_secret(channel.webhook_env, "http://", "https://"),
        # As the values of placeholders, the details arrive unchanged whatever braces they hold.
        json_data={"subject": "{{subject}}", "text": "{{body}}"}
        | {key: f"{{{{{key}}}}}" for key in message.details},
        secrets=SecretDict(dict(message.details)),
    )


def _saved(slug: str) -> NotificationBlock:
    try:
        block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise ConfigError("Prefect has no such block") from None
    if not isinstance(block, NotificationBlock):
        raise ConfigError("it is not a notification block")
    return block


def _secret(variable: str, *starts: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise ConfigError("the environment variable is not set")
    if starts and not value.startswith(starts):
        raise ConfigError(f"the address must start with {' or '.join(starts)}")
    return value


def _inert(text: str) -> str:
    """Names from the data must not become tags in mail, mentions in Slack, or placeholders."""
    return re.sub(r"<(?=[^\s=])|\{(?=\{)", r"\g<0> ", text)


@contextmanager
def _discreetly(channel: Channel) -> Iterator[None]:
    thread = threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    for name in _TELLTALES:
        logging.getLogger(name).addFilter(is_from_elsewhere)
    try:
        yield
    except FairpipeError as error:
        raise ConfigError(f"notify, {channel.label}: {error}") from None
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = type(error).__name__ if status is None else f"HTTP status {status}"
        raise TransientError(f"notify, {channel.label}: not delivered ({reason})") from None
    finally:
        for name in _TELLTALES:
            logging.getLogger(name).removeFilter(is_from_elsewhere)
