"""A whole config: each folder's keys, and those of the audit itself."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, ValidationInfo, field_validator

from fairpipe.base.schema import written_as
from fairpipe.checks.base import Check
from fairpipe.checks.kinds import AnyCheck
from fairpipe.checks.monitor import MonitorCheck
from fairpipe.checks.settings import CheckSettings
from fairpipe.config.operations import OperationSettings
from fairpipe.config.reporting import ReportSettings
from fairpipe.data.spelling import listed
from fairpipe.data.timing import Retention
from fairpipe.data.values import Name
from fairpipe.metrics.catalog import OwnName

Failure = Literal["fail", "no_data", "inconclusive"]


class Config(OperationSettings, ReportSettings, CheckSettings):
    """A fairpipe audit. Paths are relative to the config file."""

    name: Name
    """Names the audit, and its folder of published runs."""
    extends: str | tuple[str, ...] | None = None
    """Configs that this one adds to and overrides. Mappings merge, and checks merge by name."""
    checks: tuple[AnyCheck, ...] = Field((), validate_default=True)
    """At least one, unless there is `hiring`."""
    fail_on: Annotated[tuple[Failure, ...], written_as(Failure | list[Failure], listed)] = (
        "fail",
        "no_data",
        "inconclusive",
    )
    """The statuses that make the audit fail."""
    output: Path | str | None = None
    """Where runs are published; the default is audits/ in the working directory."""
    retention: Retention | None = None
    """Published runs to keep: a number of them, or a length of time. By default all."""
    cache_megabytes: StrictInt = Field(1024, ge=0)
    """The most that the counts kept for each input file may take together; 0 keeps none."""

    @field_validator("checks")
    @classmethod
    def _mean_own_statistics(cls, checks: tuple[Check, ...], info: ValidationInfo) -> Any:
        own = info.data.get("statistics", ())
        return tuple(
            check.model_copy(update={check.keyword: OwnName(name)})
            if (name := getattr(check, check.keyword)) in own
            else check
            for check in checks
        )

    @field_validator("checks", mode="before")
    @classmethod
    def _has_hiring_check(cls, checks: Any, info: ValidationInfo) -> Any:
        hiring = info.data.get("hiring")
        if hiring is None or checks not in ((), []):
            return checks
        if not hiring.applies_to_checks:
            raise ValueError("there is none; add one, or drop `hiring.applies_to_checks`")
        return [hiring.default_check]

    @field_validator("name")
    @classmethod
    def _fits_a_folder(cls, name: str) -> str:
        if re.search(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$', name) or len(name.encode()) > 100:
            raise ValueError(
                'names a folder, so keep it under 100 bytes, without / \\ : * ? " < > |, '
                "and without a dot or a space at either end"
            )
        if name.casefold() == "index.html":
            raise ValueError("is taken by the page that lists the audits; choose another")
        return name

    @property
    def schedule_zone(self) -> str | None:
        return None if self.schedule is None else self.schedule.timezone

    @cached_property
    def monitors(self) -> list[MonitorCheck]:
        return [check for check in self.checks if isinstance(check, MonitorCheck)]

    @cached_property
    def is_nightly(self) -> bool:
        """Whether it speaks of the present, and not of some finished set of rows."""
        periods = [self.period(), *(self.period(check.window) for check in self.checks)]
        return bool(self.schedule or self.monitors) or any(each.length for each in periods)

    @property
    def limits_age(self) -> bool:
        return self.is_nightly if self.max_age is None else self.max_age is not False
