"""Which columns name the clusters, and the specs that follow from that."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from fairpipe.audit.plan import Plan
from fairpipe.base.notices import Notice, People, notice
from fairpipe.base.wording import some
from fairpipe.checks.previous import nodes_in
from fairpipe.cubes.clusters import NO_SPREADS, SPREADS, Cluster
from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.fields import outputs
from fairpipe.cubes.specs import AggregateSpec, ClusterSpec, ColumnsSpec
from fairpipe.data.inputs import Inputs
from fairpipe.data.lineage import EVERYTHING
from fairpipe.data.world import Roles
from fairpipe.statel import syntax as s

FEWEST_KEYS = 200
"""A join's key with fewer values names regions or products, and not people."""
_GLANCE = 1 << 16


def cluster_key(plan: Plan, inputs: Inputs) -> tuple[str, ...]:
    """The config's; or else that of a join which brings the groups for a verdict on an interval."""
    config = plan.config
    if config.columns.cluster is not None:
        return (config.columns.cluster,) if config.columns.cluster else ()
    unsure = (check for check in config.checks if check.confidence_in(config) is not None)
    nodes = [node for check in unsure for node in nodes_in(check.outline(config), config)]
    names = [name for node in nodes for name in config.columns_behind(s.columns_in(node))]
    # A filter picks out a group as `given` does.
    steps = (step for steps in plan.usage.step_lists.values() for step in steps if nodes)
    named = config.lineage.origins(names + [n for x in steps if x.only_filters for n in x.reads])
    tables = [
        (joined.lookup.height, joined.join.key)
        for joined in inputs.readers[None].joins
        if EVERYTHING in named or not named.isdisjoint(joined.columns)
    ]
    # Of several, the coarsest.
    return min((each for each in tables if each[0] >= FEWEST_KEYS), default=(0, ()))[1]


def for_the_read(spec: ColumnsSpec, key: tuple[str, ...], roles: Roles) -> ColumnsSpec | None:
    """With the key filled in. None for what is needed only where there are clusters."""
    if Cluster() not in spec.columns:
        return spec
    columns = [*(each for each in spec.columns if each != Cluster()), *[Cluster(key)] * bool(key)]
    if not isinstance(spec, ClusterSpec):
        return replace(spec, columns=tuple(columns))
    cells = spec.cells | AggregateSpec(quantities=outputs(roles))
    quantities = sorted(cells.quantities, key=lambda each: each.name)
    return ClusterSpec((*columns, *quantities), cells) if key else None


def marked(worlds: Mapping[str, WorldCubes], *, is_default: bool) -> dict[str, WorldCubes]:
    """The worlds that have clusters, with a table for their spreads. A default key must repeat."""
    ids = {name: found for name, world in worlds.items() if (found := _ids(world)) is not None}
    if is_default and not any(map(_repeat, ids.values())):
        return {}
    return {
        name: replace(worlds[name], cubes={**worlds[name].cubes, SPREADS: NO_SPREADS})
        for name in ids
    }


def notices(world: WorldCubes, key: tuple[str, ...], *, is_default: bool) -> Iterator[Notice]:
    if is_default:
        yield notice("default_cluster", key=some(key))
    if (ids := _ids(world)) is not None:
        lacking = ids.select((pl.first() == Cluster.MISSING).sum()).collect().item()
        if lacking > 1:
            yield notice("missing_cluster", key=some(key), rows=People(lacking))


def _ids(world: WorldCubes) -> pl.LazyFrame | None:
    own = (rows for rows in world.rows.values() if Cluster().name in rows[0].collect_schema())
    return next((pl.concat(rows).select(Cluster().name) for rows in own), None)


def _repeat(ids: pl.LazyFrame) -> bool:
    for part in (ids.head(_GLANCE), ids):
        known = part.collect().to_series()
        known = known.filter(known != Cluster.MISSING)
        if known.n_unique() < len(known):
            return True
    return False
