"""A statistic is alike across groups."""

from typing import Self

from pydantic import model_validator

from fairpipe.base.wording import choices
from fairpipe.checks.disparity import DisparityCheck
from fairpipe.checks.parity_notes import annotated
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.data.values import Grouping, Name
from fairpipe.metrics.catalog import BUILT_IN
from fairpipe.statel import presets
from fairpipe.statel import syntax as s


class ParityCheck(DisparityCheck):
    """A statistic, or those of a fairness notion, is alike across groups."""

    keyword = "parity"

    parity: Name
    """A statistic, or demographic_parity, equal_opportunity, equalized_odds, sufficiency or
    four_fifths."""
    control: Grouping | None = None
    """Compare like with like within the strata of these columns."""

    @model_validator(mode="after")
    def _controls_other_columns(self) -> Self:
        if set(self.control or ()) & set(self.by):
            raise ValueError("`control` and `by` share a column")
        return self

    def problems(self, settings: CheckSettings) -> list[str]:
        known = [*presets.PARITIES, *BUILT_IN, *settings.statistics]
        if self.parity in known:
            return []
        return [f"unknown parity {self.parity!r}{choices(self.parity, known)}"]

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        return self._bounded(classes, self.control or ())

    def judge(self, structure: CubeStructure) -> Verdict:
        return annotated(super().judge(structure), structure)
