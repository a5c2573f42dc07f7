"""From the rows at hand to the population that they were drawn from."""

from typing import TYPE_CHECKING

import numpy as np

from fairpipe.audit.model.cells import Floats
from fairpipe.audit.model.tally import Tally
from fairpipe.errors import ConfigError
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Breakdown, Measure
from fairpipe.statel.scope import Scope

if TYPE_CHECKING:
    from fairpipe.audit.model import Model


def shown_intervals(model: "Model", tally: Tally) -> tuple[Floats, Floats]:
    """`ci_low` and `ci_high` in each group; NaN where there is none."""
    return np.full_like(tally.values, np.nan), np.full_like(tally.values, np.nan)


def bounds(model: "Model", test: s.Test, measure: Measure, alpha: float) -> Bounds:
    raise ConfigError("`confidence` is not supported")


def standardised(model: "Model", scope: Scope, disparity: s.Disparity) -> Breakdown:
    raise ConfigError("`control` is not supported")
