"""The keys of a config that all checks and guards share."""

from functools import cached_property

from pydantic import Field

from fairpipe.data.timing import Age
from fairpipe.data.values import FormulaText, Name
from fairpipe.metrics.catalog import OF_RISKS, with_own_names
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel.definitions import Definitions
from fairpipe.statel.parser import parse
from fairpipe.statel.syntax import Formula


class CheckSettings(MetricSettings):
    definitions: dict[Name, FormulaText] = Field(default_factory=dict)
    """Named formulas, for use in other formulas."""
    max_age: Age | None = None
    """The audit fails if its newest row, or without `time` its newest file, is older."""
    min_volume: float | None = Field(None, ge=0, le=1)
    """The audit fails with less than this share of its usual rows; nightly the default is 0.5."""
    min_coverage: float | None = Field(None, ge=0, le=1)
    """A check that could use a smaller share of its cases cannot pass."""

    @cached_property
    def named_formulas(self) -> Definitions:
        return Definitions({name: self.parsed(text) for name, text in self.definitions.items()})

    def parsed(self, text: str) -> Formula:
        taken = OF_RISKS.intersection(self.statistics)
        return with_own_names(parse(text), taken) if taken else parse(text)
