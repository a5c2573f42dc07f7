"""A statistic is alike across groups."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from fairpipe.audit.catalog import BUILT_IN
from fairpipe.audit.checks.disparity import DisparityCheck
from fairpipe.audit.config.values import Grouping, Name
from fairpipe.statel import presets
from fairpipe.statel import syntax as s
from fairpipe.wording import choices

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.results.verdict import Verdict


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

    def problems(self, config: "Config") -> list[str]:
        known = [*presets.PARITIES, *BUILT_IN, *config.statistics]
        if self.parity in known:
            return []
        return [f"unknown parity {self.parity!r}{choices(self.parity, known)}"]

    def expand(self, config: "Config", classes: presets.Classes) -> s.Formula:
        return self._bounded(classes, self.control or ())

    def judge(self, model: "Model") -> "Verdict":
        from fairpipe.audit.inference.parity_notes import annotated

        return annotated(super().judge(model), model)
