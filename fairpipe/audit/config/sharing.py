"""What an audit shares, and where."""

from pathlib import Path
from typing import Self

from pydantic import Field, StrictInt, model_validator

from fairpipe.schema import Section


class SharingSettings(Section):
    """What an audit shares, and where."""

    withhold_under: StrictInt | None = Field(None, ge=2)
    """Name and describe no group of fewer people. `min_group_size` must be at least as large."""
    great_expectations: Path | None = None
    """The folder of a Great Expectations project that also gets each run's suite and result."""

    @model_validator(mode="after")
    def _needs_no_withheld_group(self) -> Self:
        least = self.withhold_under
        if least is not None and getattr(self, "min_group_size", least) < least:
            raise ValueError(
                f"withhold_under is {least}, so set min_group_size to {least} or more: "
                "a verdict names the groups that it compares"
            )
        checks = getattr(self, "checks", ())
        if least is not None and any(check.keyword == "monitor" for check in checks):
            raise ValueError(
                "a monitor must publish every group's counts by day, which withhold_under "
                "forbids; put it in an audit of its own"
            )
        return self
