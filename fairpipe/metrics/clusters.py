"""Samples that allow for clusters, where a world has them.

The sums by cluster last only as long as the rows. What they are reduced to for each comparison is
kept with the cubes, for reports, `verify` and later runs.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from fairpipe.cubes.clusters import NO_SPREADS, SPREADS, as_spread, as_table, by_comparison
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.view import View
from fairpipe.metrics.cluster_pulls import (
    Pulls,
    largest_size,
    pulls_of,
    source_of,
    standardised_pulls,
)
from fairpipe.metrics.cubes import Cubes, NotKeptError
from fairpipe.metrics.strata import strata_of
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope, at_present
from fairpipe.statistics.cluster_sums import Matrix, Spread, joint_spread
from fairpipe.statistics.clustered import Clustered, Sample, design_effect, inflation

Sizes = tuple[Floats, Floats]
"""The people in each estimate's group, and those of them that the restrictions keep."""


def has_clusters(cubes: Cubes, scope: Scope) -> bool:
    """An earlier run that knew of none is taken to have had tonight's."""
    worlds = {scope, at_present(cubes.route(scope).world)}
    return any(SPREADS in cubes.world(world).cubes for world in worlds)


def sample_in(
    cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping = ()
) -> Sample | Clustered | None:
    """For the groups of `cubes.estimate`; None where the estimate has limits of its own."""
    estimate = cubes.estimate(scope, term, by)
    sample, world = estimate.sample, cubes.metric(term).world(term, scope)
    if sample is None or not has_clusters(cubes, world):
        return sample
    return estimate.view.remember(
        (estimate, Clustered),
        lambda: _clustered(cubes, world, sample, spread_in(cubes, scope, term, by)),
    )


def standardised_in(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Sample | Clustered:
    """For the compared groups of a disparity with `control`."""
    strata = strata_of(cubes, scope, disparity)
    if not has_clusters(cubes, scope):
        return strata.sample(cubes, disparity.kind)
    sizes = _sizes(strata.influence.view)
    keys = cubes.compared(scope, disparity.by)[0].keys
    about = _of_members(cubes, scope, disparity.term, disparity.by), disparity.control, len(keys)
    found = _kept(
        cubes, scope, about, sizes, lambda: _spread(standardised_pulls(cubes, scope, disparity))
    )
    return _clustered(cubes, scope, strata.weighted_sample(cubes), found)


def spread_in(cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping = ()) -> Spread | None:
    """In a world with clusters. None if the metric does not know its pulls, or none were kept."""
    metric = cubes.metric(term)
    if source_of(metric, term, cubes.settings) is None:
        return None
    world, view = metric.world(term, scope), cubes.estimate(scope, term, by).view
    about = _text(cubes, world, term), view.grid.by
    return _kept(
        cubes, world, about, _sizes(view), lambda: _spread(pulls_of(cubes, scope, term, by))
    )


def effects_in(
    cubes: Cubes, scope: Scope, term: s.Term, tail: float, by: s.Grouping = ()
) -> Floats:
    """In each group, how many rows are worth an independent one, for limits at this error rate."""
    estimate, world = cubes.estimate(scope, term, by), cubes.metric(term).world(term, scope)
    if not has_clusters(cubes, world):
        return np.ones(estimate.view.grid.size)
    if (spread := spread_in(cubes, scope, term, by)) is None:
        return np.full(estimate.view.grid.size, largest_effect(cubes, world))
    effect = design_effect(spread, estimate.sample)
    return (effect * inflation(effect.new_tensor(spread.freedom), tail)).numpy()


def largest_effect(cubes: Cubes, scope: Scope) -> float:
    """A design effect that is enough for any statistic: each cluster counts as one case."""
    if cubes.is_recalled(scope):
        scope = at_present(cubes.route(scope).world)
    if not has_clusters(cubes, scope):
        return 1.0
    world, sizes = cubes.route(scope).world, (np.full(1, np.inf), np.full(1, np.inf))
    found = _kept(
        cubes, world, "largest", sizes, lambda: Spread.of_effect(largest_size(cubes, world))
    )
    assert found is not None
    return float(found.effect[0])


def joint_spread_of(
    cubes: Cubes, term: s.Term, worlds: tuple[tuple[Scope, Indices], tuple[Scope, Indices]]
) -> Spread | None:
    """Of a term, or of a disparity's groups, in two worlds; each with its groups' places."""
    inner, by = s.grouped(term)
    control = term.control if isinstance(term, s.Disparity) else ()

    def by_cluster(scope: Scope, places: Indices) -> tuple[np.ndarray, Matrix, Matrix]:
        if isinstance(term, s.Disparity) and control:
            (sums, loadings), places = standardised_pulls(cubes, scope, term), places.argsort()
        else:
            sums, loadings = pulls_of(cubes, scope, inner, by)
        pulls, shares = sums.by_cluster(loadings, places)
        return sums.ids, pulls, shares

    (here, places), (there, _) = worlds
    about = _of_members(cubes, here, inner, by), control, repr(there[-1]), len(places)
    people, kept = (np.tile(n[places], 3) for n in _sizes(cubes.estimate(here, inner, by).view))
    return _kept(
        cubes, here, about, (people, kept), lambda: joint_spread(*(by_cluster(*w) for w in worlds))
    )


def _clustered(
    cubes: Cubes, scope: Scope, sample: Sample, spread: Spread | None
) -> Sample | Clustered:
    if spread is None:
        return sample.grown(1 / largest_effect(cubes, scope))
    return Clustered.of(sample, spread)


def _spread(pulls: Pulls) -> Spread:
    return pulls.sums.spread(pulls.loadings)


def _kept(
    cubes: Cubes, scope: Scope, about: object, sizes: Sizes, work_out: Callable[[], Spread]
) -> Spread | None:
    """Under a digest of what it is about, which may name a group or class of a few people."""
    world, count = cubes.world(scope), len(sizes[0])
    if not count:
        return None
    name = hashlib.sha256(repr(about).encode()).hexdigest()[:24]
    stored = cubes.remember(
        (SPREADS, world), lambda: by_comparison(world.cubes.get(SPREADS, NO_SPREADS))
    )
    if (table := stored.get(name, world.spreads.get(name))) is None:
        try:
            table = world.spreads[name] = as_table(name, work_out(), *sizes)
        except NotKeptError:
            return None
    return as_spread(table) if table.height == count else None


def _sizes(view: View) -> Sizes:
    people = np.bincount(view.grid.group, view.cube.measure("size"), view.grid.size)
    return people.astype(np.float64), view.total("size")


def _text(cubes: Cubes, scope: Scope, term: s.Term) -> tuple[str, ...]:
    return tuple(map(to_text, (*cubes.route(scope).rows, cubes.canonical(term))))


def _of_members(cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping) -> object:
    members = [(each.grouping, each.key) for each in cubes.route(scope).members]
    return _text(cubes, scope, term), members, by
