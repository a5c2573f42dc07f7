"""`smd`: the gap between two means, in their pooled standard deviations."""

from dataclasses import replace

import numpy as np
import torch

from fairpipe.base.errors import InputError
from fairpipe.cubes.fields import Cubed, Squared
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.specs import AggregateSpec, squared_measure
from fairpipe.metrics.base import LimitsAt
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.clusters import largest_effect
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import Ratio, RatioMetric
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Breakdown, Dispersion
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Member, Scope
from fairpipe.statistics.clustered import Clustered, Sample
from fairpipe.statistics.contrasts import Ends, worst_limits
from fairpipe.statistics.estimates import ROUNDING, critical_z
from fairpipe.statistics.pairwise import End, least_difference

MOST_GROUPS = 300
"""Without a reference, where every pair has a deviation of its own."""


def smd_spec(disparity: s.Disparity, settings: MetricSettings, has_limits: bool) -> AggregateSpec:
    """The error of a deviation depends on the fourth moment. The third comes with any limits."""
    term, metric = disparity.term, metric_of(disparity.term)
    if not isinstance(metric, RatioMetric) or (x := metric.quantity(term)) is None:
        raise InputError(
            f"a standardised mean difference needs a mean, such as mean_score, and {to_text(term)} "
            "is none; bound its gap or its ratio"
        )
    powers = [Squared(x)] if has_limits else []
    return metric.spec(term, settings) | AggregateSpec.of(*powers) | AggregateSpec.by(disparity.by)


def with_dispersions(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Breakdown:
    term, by = disparity.term, disparity.by
    groups, places = cubes.compared(scope, by)
    if disparity.against is None and len(places) > MOST_GROUPS:
        raise InputError(f"`smd` pairs {MOST_GROUPS} groups at most; give it a reference")
    ratio = cubes.ratio_in(cubes.estimate(scope, term, by).view, term)
    weight, size, variance = (each[places].tolist() for each in _dispersions(ratio))
    measures = [
        replace(ratio.measure(place, term, (*scope, Member(by, key))), dispersion=Dispersion(*own))
        for place, key, *own in zip(places, groups.keys, weight, size, variance, strict=True)
    ]
    return Breakdown(term, scope, groups, ratio.values[places].tolist(), measures)


def smd_limits(
    cubes: Cubes,
    scope: Scope,
    disparity: s.Disparity,
    sample: Sample | Clustered,
    defined: torch.Tensor,
    reference: int | None,
) -> LimitsAt:
    """The margins of the gap and of the deviation add, since skewed values tie their errors."""
    view = cubes.view(scope, smd_spec(disparity, cubes.settings, has_limits=True), disparity.by)
    ratio = cubes.ratio_in(view, disparity.term)
    places = cubes.compared(scope, disparity.by)[1][defined.numpy()]
    weight, size, variance = (each[places] for each in _dispersions(ratio))
    mean, x = ratio.values[places], ratio.quantity
    names = f"wx2:{x}", f"wx:{Cubed.prefix}{x}", f"wx2:{Squared.prefix}{x}"
    second, third, fourth = (ratio.kinds.sums(name).sum(0)[places] / weight for name in names)
    central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
    # Few rows lack their extremes, so the tails count as no lighter than normal ones.
    wobble = np.maximum(central - variance**2, 2 * variance**2) / size
    wobble *= largest_effect(cubes, scope)

    def at(alpha: float, growth: float) -> tuple[float, float]:
        def of_pairs(top: Indices, bottom: Indices, tail: float) -> Ends:
            grown, (higher, lower) = sample.grown(growth), map(torch.from_numpy, (top, bottom))
            clustered = grown if isinstance(grown, Clustered) else None
            below, above = (
                End(grown.value, (end - grown.value).abs(), clustered) for end in grown.limits(tail)
            )
            least = least_difference(below.take(higher), above.take(lower)).numpy()
            most = -least_difference(below.take(lower), above.take(higher)).numpy()
            both, cases = weight[top] + weight[bottom], size[top] + size[bottom]
            a, b = weight[top] / both, weight[bottom] / both
            pooled = a * variance[top] + b * variance[bottom]
            error = np.sqrt((a * a * wobble[top] + b * b * wobble[bottom]) / growth) / (2 * pooled)
            gap, deviation = mean[top] - mean[bottom], np.sqrt(pooled * cases / (cases - 2))
            slack = np.abs(gap) * critical_z(tail) * error
            return (least - slack) / deviation, (most + slack) / deviation

        low, high = worst_limits(of_pairs, len(places), alpha, reference, disparity.direction)
        return (low if disparity.direction else max(low, 0)), high

    return at


def _dispersions(ratio: Ratio) -> tuple[Floats, Floats, Floats]:
    """Each group's `Dispersion`."""
    names = "w", squared_measure(ratio.view.cube.roles), f"wx2:{ratio.quantity}"
    weight, squares, second = (ratio.kinds.sums(name).sum(0) for name in names)
    with np.errstate(all="ignore"):
        variance = second / weight - ratio.values**2
        return weight, weight**2 / squares, variance * (variance > ROUNDING * second / weight)
