"""What the metrics of scores share: which rows count, and why a group has no value."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fairpipe.cubes.cube import UNDECIDED
from fairpipe.cubes.fields import Known, Score
from fairpipe.cubes.grid import Floats, Mask
from fairpipe.cubes.view import View
from fairpipe.metrics.base import Estimate
from fairpipe.metrics.ratios import without_labels
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.scope import Scope

HAS_SCORE = Known(Score())


@dataclass(eq=False)
class OfScores(Estimate):
    view: View
    needs: ClassVar[str]

    def __post_init__(self) -> None:
        is_unlabelled = self.view.total("n", without_labels(self.view)) > 0
        self.values = np.where(is_unlabelled, np.nan, self._values())

    @abstractmethod
    def _values(self) -> Floats: ...

    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        rows, left = int(self.view.total("n")[group]), int(self._undecided[group])
        value = float(self.values[group])
        known, reason = (None, f"it needs {self.needs}") if math.isnan(value) else (value, "")
        return Measure(term, scope, known, rows=rows, undecided=left, reason=reason)

    @property
    def is_undecided(self) -> Mask:
        return ~self._is_known

    @cached_property
    def label(self) -> NDArray[np.int8]:
        """Each cell's, or UNDECIDED where it does not count."""
        counts = self.view.kept & self._is_known & (self.view.cube.measure("w") > 0)
        return np.where(counts, self.view.cube.truth(s.Outcome("actual")), np.int8(UNDECIDED))

    @cached_property
    def _is_known(self) -> Mask:
        cube = self.view.cube
        has_label: Mask = cube.truth(s.Outcome("actual")) != UNDECIDED
        has_score: Mask = cube.frame[HAS_SCORE.name].to_numpy()
        return has_label & has_score

    @cached_property
    def _undecided(self) -> Floats:
        return self.view.total("n", ~self._is_known)
