"""Specs as one Polars query, and which of them to count together."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from fairpipe.cubes.specs import AggregateSpec, ColumnsSpec, Spec, moments_of
from fairpipe.data import outcomes
from fairpipe.data.categories import is_own
from fairpipe.data.world import World

# Specs are counted together up to this many cells, which still fit the processor's cache.
SHARED_CELLS = 1 << 14

Share = tuple[AggregateSpec, tuple[AggregateSpec, ...]]
"""What one counter counts, and the specs whose cubes are sums of that."""


def cube_of(spec: Spec) -> AggregateSpec:
    return spec.cells if isinstance(spec, ColumnsSpec) else spec


def expressions(
    world: World, specs: Iterable[Spec], *, in_memory: bool = False
) -> dict[str, pl.Expr]:
    """A column for each dimension, each sum and each field that is asked for."""
    specs = list(specs)
    cubes = [*map(cube_of, specs)]
    fields = [each for cube in cubes for each in cube.axes]
    asked = [each for spec in specs if isinstance(spec, ColumnsSpec) for each in spec.columns]
    columns = {
        field.name: field.in_memory(world) if in_memory else field.of(world)
        for field in dict.fromkeys([*fields, *asked])
    }
    weight = None if world.roles.weight is None else outcomes.weight(world)
    if weight is not None:
        columns |= {"w": weight, "w2": weight * weight}
    for quantity in dict.fromkeys(each for cube in cubes for each in cube.quantities):
        x = quantity.of(world).fill_nan(None).fill_null(0.0)
        moments = [x, x * x]
        if weight is not None:
            moments = [factor * each for factor in (weight, weight * weight) for each in moments]
        columns |= dict(zip(moments_of(quantity), moments, strict=False))
    # A source's own categories are numbered with everyone's, too sparsely to pack.
    schema = world.frame.select(**columns).collect_schema()
    for name in {field.name for field in fields}:
        if isinstance(schema[name], pl.Categorical | pl.Enum | pl.Null) and not is_own(
            schema[name]
        ):
            columns[name] = columns[name].cast(pl.String)
    return columns


def shares(specs: Sequence[AggregateSpec], sizes: Mapping[str, int]) -> Sequence[Share]:
    """Fewer passes over the rows, yet no crossing that explodes. `sizes` counts keys' values."""
    return _shares(tuple(specs), tuple(sizes.items()))


@lru_cache(maxsize=64)
def _shares(specs: tuple[AggregateSpec, ...], sizes: tuple[tuple[str, int], ...]) -> list[Share]:
    size_of = dict(sizes)

    def cells(keys: Iterable[str]) -> int:
        # A key that is constant so far may vary later.
        return math.prod(max(size_of[key], 2) for key in keys)

    groups: list[tuple[set[str], list[AggregateSpec]]] = []
    alone: list[Share] = []
    for spec in sorted(specs, key=lambda spec: cells(spec.keys), reverse=True):
        is_wide = any(size_of[each.name] > each.most_values for each in spec.axes)
        if spec.is_optional and (is_wide or cells(spec.keys) > spec.most_cells):
            continue
        if spec.is_optional and cells(spec.keys) > SHARED_CELLS:
            # Summing small cubes from so large a one takes longer than counting them.
            alone.append((spec, (spec,)))
            continue
        for keys, members in groups:
            if cells(keys.union(spec.keys)) <= max(SHARED_CELLS, cells(keys)):
                keys.update(spec.keys)
                members.append(spec)
                break
        else:
            groups.append(({*spec.keys}, [spec]))
    return [(_union(members), tuple(members)) for _, members in groups] + alone


def _union(specs: Sequence[AggregateSpec]) -> AggregateSpec:
    dimensions = frozenset().union(*(spec.dimensions for spec in specs))
    return AggregateSpec(dimensions, frozenset().union(*(spec.quantities for spec in specs)))
