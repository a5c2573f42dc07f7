"""What a measure's limits rest on, and the intervals that tables show."""

from collections.abc import Sequence

import numpy as np
import torch

from fairpipe.cubes.grid import Floats, Indices
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.clusters import sample_in, standardised_in
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.groups import reference_key
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.scope import Scope
from fairpipe.statistics.clustered import Clustered, Sample
from fairpipe.statistics.estimates import all_shown

_SHOWN_CONFIDENCE = 0.95


def shown_alpha(confidence: float | None) -> float:
    return 1 - (confidence or _SHOWN_CONFIDENCE)


def shown_intervals(
    cubes: Cubes, terms: Sequence[tuple[Scope, s.Term, s.Grouping]]
) -> tuple[Floats, Floats]:
    """`ci_low` and `ci_high` in each group of one term after another; NaN where there is none."""
    samples = [*filter(None, (sample_in(cubes, *each) for each in terms))]
    lows, highs = zip(*all_shown(samples, shown_alpha(cubes.settings.confidence)), strict=True)
    ends = torch.stack([torch.cat(lows), torch.cat(highs)]).numpy()
    least = [cubes.metric(term).range[0] for _, term, _ in terms]
    is_undefined = np.isnan(np.concatenate([cubes.estimate(*each).values for each in terms]))
    ends[~np.isfinite(ends) | is_undefined] = np.nan
    return np.maximum(ends[0], np.repeat(least, [len(low) for low in lows])), ends[1]


def compared_sample(
    cubes: Cubes, measure: Measure, *, is_pooled: bool = False
) -> Sample | Clustered | None:
    """A term's own group, or those that a disparity compares; None if each must be taken alone."""
    term, scope = measure.term, measure.scope
    if isinstance(term, s.Disparity) and term.control and not is_pooled:
        return standardised_in(cubes, scope, term)
    inner, by = s.grouped(term)
    if (metric := metric_of(inner)) is None or (by and metric.world(inner, scope) != scope):
        return None
    sample = sample_in(cubes, scope, inner, by)
    return sample and sample.take(torch.from_numpy(places_of(cubes, measure)))


def places_of(cubes: Cubes, measure: Measure) -> Indices:
    """Those of `compared_sample` among the groups of the estimate."""
    if isinstance(measure.term, s.Disparity):
        return cubes.compared(measure.scope, measure.term.by)[1]
    return np.array([cubes.locate(measure.scope, measure.term)[1]], np.intp)


def defined_groups(disparity: Measure) -> tuple[torch.Tensor, int | None]:
    """Which of the compared groups have a value, and which of those is the reference."""
    term, breakdown = disparity.term, disparity.breakdown
    assert isinstance(term, s.Disparity)
    assert breakdown is not None
    defined = np.flatnonzero(~np.isnan(breakdown.values))
    defined = defined[~np.isin(defined, disparity.gone)]
    if (key := reference_key(term)) is None:
        return torch.from_numpy(defined), None
    reference = breakdown.groups.keys.index(key)
    return torch.from_numpy(defined), int(defined.searchsorted(reference))
