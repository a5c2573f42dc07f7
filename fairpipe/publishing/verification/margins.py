"""The cubes of one world count the same rows, so one changed count sets them at odds."""

from collections.abc import Container, Iterator

import polars as pl

from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.fields import ACTUAL, PREDICTED
from fairpipe.publishing.verification.findings import difference

_CLASSES = [PREDICTED.name, ACTUAL.name]


def contradictions(world: WorldCubes, ledgers: Container[str], *, is_whole: bool) -> Iterator[str]:
    """Unless `is_whole`, cubes with group columns may lack their small groups.

    A monitor's ledger also holds days that only earlier runs saw.
    """
    first: dict[tuple[str, ...], tuple[str, pl.DataFrame]] = {}
    for spec, cube in world.cubes.items():
        # A profile's cube is left empty when it grows too large.
        if cube.is_empty() or not {*_CLASSES, "n", "w", "w2"} <= set(cube.columns):
            continue
        if spec in ledgers:
            continue
        split = cube.columns.index("n")
        axes, measures = cube.columns[:split], cube.columns[split:]
        weights = [pl.col(name) != pl.col("n") for name in ("w", "w2")]
        if world.roles.weight is None and cube.select(pl.any_horizontal(weights).any()).item():
            yield f"in the cube {spec}, rows without weights do not each weigh 1"
        if not is_whole and any("key:" in axis for axis in axes):
            continue
        for extra in ([], *([axis] for axis in axes if axis not in _CLASSES)):
            by = [*extra, *_CLASSES]
            totals = cube.group_by(by).agg(pl.col(measures).sum()).sort(by)
            other, known = first.setdefault(tuple(by), (spec, totals))
            if totals is not known and difference(totals, known):
                yield f"the cubes {other} and {spec} do not add up to the same totals"
                break
