"""When an audit runs, where it is counted, and who hears of it."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from fairpipe.base.schema import Section, written_as
from fairpipe.config.notifications import Channel
from fairpipe.config.schedule import Schedule
from fairpipe.data.values import listed_section

DEFAULT_RETRY_DELAYS = (1.0, 4.0, 15.0)


class Trigger(Section):
    """The Prefect event on which `fairpipe serve` runs the audit."""

    event: str = Field(min_length=1)
    """The event's name, such as model.trained."""
    resource: str = Field("*", min_length=1)
    """The id of the resource that the event is about; a final * matches any ending."""
    root: str | None = Field(None, min_length=1)
    """The folder or s3:// prefix that holds the data which an event names as its `source`."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"event": given} if isinstance(given, str) else given

    @field_validator("event")
    @classmethod
    def _is_one_event(cls, given: str) -> str:
        if "*" in given:
            raise ValueError(
                "must be a whole name, since a pattern can match the audit's own events"
            )
        return given


class Cluster(Section):
    """The Dask cluster on which the flow counts the source's files."""

    address: str | None = Field(None, min_length=1)
    """A running scheduler, such as tcp://dask.internal:8786."""
    workers: StrictInt | None = Field(None, ge=1, le=256)
    """How many workers to start on this machine, for the length of the run."""

    @model_validator(mode="after")
    def _is_one_cluster(self) -> Self:
        if (self.address is None) == (self.workers is None):
            raise ValueError("give either `address` or `workers`")
        return self


class OperationSettings(Section):
    """When an audit runs, where it is counted, and who hears of it."""

    schedule: Annotated[Schedule, written_as(str | Schedule)] | None = None
    trigger: Annotated[Trigger, written_as(str | Trigger)] | None = None
    notify: Annotated[tuple[Channel, ...], written_as(Channel | list[Channel], listed_section)] = ()
    """Who hears when the audit's status changes or it cannot finish."""
    report_url: str | None = None
    """The web address at which `output` is served. Messages link to the reports there."""
    retry_delays: tuple[Annotated[float, Field(ge=0, le=3600)], ...] = Field(
        DEFAULT_RETRY_DELAYS, max_length=20
    )
    """The seconds that the flow waits before each new try, after a transient failure."""
    dask: Cluster | None = None

    @field_validator("report_url")
    @classmethod
    def _may_be_sent(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", given):
            raise ValueError(
                "must be like https://audits.example.org/fairness; it goes into messages, so it "
                "may hold no password, ? or #"
            )
        return given
