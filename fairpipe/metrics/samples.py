"""The intervals that tables show, and the groups that a disparity's limits rest on."""

from collections.abc import Sequence

import numpy as np
import torch

from fairpipe.cubes.grid import Floats
from fairpipe.data.keys import key_of
from fairpipe.metrics.base import Metric
from fairpipe.metrics.ratios import Ratio
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statistics.estimates import all_shown

_SHOWN_CONFIDENCE = 0.95


def shown_alpha(confidence: float | None) -> float:
    return 1 - (confidence or _SHOWN_CONFIDENCE)


def shown_intervals(
    ratios: Sequence[Ratio], metrics: Sequence[Metric], confidence: float | None
) -> tuple[Floats, Floats]:
    """`ci_low` and `ci_high` in each group of one ratio after another; NaN where there is none."""
    lows, highs = zip(*all_shown([r.sample for r in ratios], shown_alpha(confidence)), strict=True)
    ends = torch.stack([torch.cat(lows), torch.cat(highs)]).numpy()
    least = np.repeat([metric.range[0] for metric in metrics], [len(low) for low in lows])
    is_undefined = np.isnan(np.concatenate([ratio.values for ratio in ratios]))
    ends[~np.isfinite(ends) | is_undefined] = np.nan
    return np.maximum(ends[0], least), ends[1]


def defined_groups(disparity: Measure) -> tuple[torch.Tensor, int | None]:
    """Which of the compared groups have a value, and which of those is the reference."""
    term, breakdown = disparity.term, disparity.breakdown
    assert isinstance(term, s.Disparity)
    assert breakdown is not None
    defined = np.flatnonzero(~np.isnan(breakdown.values))
    if term.against is None:
        return torch.from_numpy(defined), None
    reference = breakdown.groups.keys.index(tuple(key_of(each.value) for each in term.against))
    return torch.from_numpy(defined), int(defined.searchsorted(reference))
