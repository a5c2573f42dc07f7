"""What an audit shares, and where."""

from pathlib import Path

from pydantic import Field, StrictInt

from fairpipe.schema import Section


class SharingSettings(Section):
    """What an audit shares, and where."""

    withhold_under: StrictInt | None = Field(None, ge=2)
    """Name and describe no group of fewer people. `min_group_size` must be at least as large."""
    great_expectations: Path | None = None
    """The folder of a Great Expectations project that also gets each run's suite and result."""
