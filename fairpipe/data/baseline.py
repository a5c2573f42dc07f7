"""The fixed rows that an audit is compared with."""

import re
from datetime import date
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from fairpipe.base.schema import Section, written_as
from fairpipe.data.sources import SourceSpec


class Baseline(Section):
    """A period of the source, a published run, or a file of its own."""

    since: date | None = Field(None, alias="from")
    """The period's first day."""
    to: date | None = None
    """The day after its last."""
    run: str | None = None
    """The id of one of this audit's runs, which `retention` then keeps."""
    source: Annotated[SourceSpec, written_as(str | SourceSpec)] | None = None
    """Other rows, such as a validation set. No window applies to them."""

    @field_validator("run")
    @classmethod
    def _is_an_id(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]+", given):
            raise ValueError("must be a run's id, as `fairpipe history` lists them")
        return given

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [self.since or self.to, self.run, self.source]
        if kinds.count(None) != 2 or (self.since is None) != (self.to is None):
            raise ValueError("give either `from` and `to`, or `run`, or `source`")
        if self.since and self.to and not date(1000, 1, 1) <= self.since < self.to:
            raise ValueError("`to` is the day after the last, so it must be later than `from`")
        return self
