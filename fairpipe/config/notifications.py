"""Who hears of an audit."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, field_validator, model_validator

from fairpipe.base.schema import Section
from fairpipe.data.timing import Age

_PLACES = ("webhook_env", "slack_env", "mail_env", "block")


def _names_a_variable(given: str) -> str:
    # What was given may be the secret itself, so it is not repeated.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", given):
        raise ValueError("must name the environment variable that holds the address")
    return given


Variable = Annotated[str, AfterValidator(_names_a_variable)]


class Channel(Section):
    """One place to send messages to. Addresses are secrets, so a config only points at them."""

    model_config = Section.model_config | {"hide_input_in_errors": True}

    webhook_env: Variable | None = None
    """The environment variable that holds an http(s) address, to which JSON is posted."""
    slack_env: Variable | None = None
    """The environment variable that holds the address of a Slack incoming webhook."""
    mail_env: Variable | None = None
    """The environment variable that holds mailtos://user:password@host?from=...&to=..."""
    block: str | None = None
    """A notification block saved in Prefect, as type/name."""
    remind: Age = "7d"
    """How long after its last message it hears again of a failure that lasts, or false."""

    @field_validator("block")
    @classmethod
    def _is_a_slug(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", given):
            raise ValueError("must be a block's type and name, such as slack-webhook/audits")
        return given

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if sum(getattr(self, key) is not None for key in _PLACES) != 1:
            raise ValueError(f"give one of {', '.join(_PLACES)}")
        return self

    @property
    def label(self) -> str:
        ((key, value),) = self.model_dump(include=set(_PLACES), exclude_none=True).items()
        return f"{key} {value}"
