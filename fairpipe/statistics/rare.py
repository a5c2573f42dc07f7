"""Means that hang on a few rare rows, as a clinical model's do on its events."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairpipe.statistics.estimates import Limits, Means, critical_z
from fairpipe.statistics.paired import score_margin


@dataclass(frozen=True, kw_only=True)
class RareMeans(Means):
    """Where few events were seen, their variance understates the error. But the rows' values have
    bounds, so a score interval can allow for the events that were not seen."""

    rise: Tensor
    """One row raises the value by this over `size` at most."""
    fall: Tensor

    @property
    def step(self) -> Tensor:
        return torch.maximum(self.rise, self.fall) / self.size

    def shown(self, alpha: float) -> Limits:
        return self.limits(alpha / 2)

    def limits(self, tail: float) -> Limits:
        variance = self.variance * (self._student(tail) / critical_z(tail)) ** 2
        below, above = (
            score_margin(variance, by / self.size, tail) for by in (self.fall, self.rise)
        )
        return Limits(self.value - below, self.value + above)
