"""Sums over every conjunction of conditions on coded columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from math import prod
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairpipe.statistics.cluster_sums import of_rows
from fairpipe.statistics.clustered import Clustered
from fairpipe.statistics.estimates import Curve, Means, Rates

Conjunction: TypeAlias = tuple[tuple[int, int], ...]
"""Pairs of a feature's position and one of its conditions."""

# A table this small stays in the cache, so counting into it costs the same as into a tiny one.
_CELLS_IN_CACHE = 2**15


@dataclass(frozen=True)
class Feature:
    """A column as codes from 0. A condition holds for the codes from its start up to its end."""

    codes: Tensor
    starts: Tensor
    ends: Tensor
    width: int
    """The number of codes."""

    def holds(self, condition: int) -> Tensor:
        return (self.codes >= self.starts[condition]) & (self.codes < self.ends[condition])

    def take(self, rows: Tensor) -> "Feature":
        return Feature(self.codes[rows], self.starts, self.ends, self.width)

    def to(self, device: torch.device) -> "Feature":
        codes, starts, ends = (part.to(device) for part in (self.codes, self.starts, self.ends))
        return Feature(codes, starts, ends, self.width)


def count_conjunctions(conditions: Sequence[int], depth: int) -> int:
    """How many there are, given each feature's number of conditions."""
    of_length = [1] + [0] * depth
    for count in conditions:
        for length in range(depth, 0, -1):
            of_length[length] += of_length[length - 1] * count
    return sum(of_length[1:])


class Conjunctions:
    """All conjunctions of up to `depth` conditions on different features, shortest first."""

    def __init__(self, features: Sequence[Feature], depth: int) -> None:
        self.features = features
        self.depth = min(depth, len(features))
        self.sets = [
            chosen
            for length in range(1, self.depth + 1)
            for chosen in combinations(range(len(features)), length)
        ]
        sizes = [prod(len(features[place].starts) for place in chosen) for chosen in self.sets]
        self.offsets = torch.tensor([0, *sizes]).cumsum(0)

    def __getitem__(self, index: int) -> Conjunction:
        which = int(torch.searchsorted(self.offsets, index, right=True)) - 1
        rest, parts = index - int(self.offsets[which]), []
        for place in reversed(self.sets[which]):
            rest, condition = divmod(rest, len(self.features[place].starts))
            parts.append((place, condition))
        return tuple(reversed(parts))

    def members(self, index: int) -> Tensor:
        holds = [self.features[place].holds(condition) for place, condition in self[index]]
        return torch.stack(holds).all(0)

    def sums(
        self, kinds: Tensor, kind_count: int, values: Sequence[Tensor | None], rows: Tensor | None
    ) -> Tensor:
        """(values, kinds, conjunctions): each value summed over the rows of each kind.

        A value of None counts the rows. `rows` picks the rows to use; None is all.
        """
        features = self.features
        if rows is not None:
            features, kinds = [feature.take(rows) for feature in features], kinds[rows]
            values = [value if value is None else value[rows] for value in values]
        found: dict[tuple[int, ...], Tensor] = {}
        for cover in self._covers(kind_count):
            cell, shape = kinds.int(), [kind_count]
            for place in cover:
                cell = torch.add(features[place].codes, cell, alpha=features[place].width)
                shape.append(features[place].width)
            counts = [torch.bincount(cell, value, prod(shape)).double() for value in values]
            table = torch.stack(counts).reshape(len(values), *shape)
            for length in range(1, self.depth + 1):
                for chosen in combinations(cover, length):
                    if chosen not in found:
                        found[chosen] = self._by_condition(table, cover, chosen)
        return torch.cat([found[chosen] for chosen in self.sets], -1)

    def _covers(self, kind_count: int) -> Iterator[tuple[int, ...]]:
        """Sets of features to count together, such that each of `sets` lies within one.

        One pass over the rows for six narrow features yields twenty three-way tables.
        """
        blocks: list[list[int]] = []
        widest = (_CELLS_IN_CACHE / kind_count) ** (1 / self.depth)
        width = widest
        for place, feature in enumerate(self.features):
            width *= feature.width
            if width > widest or not blocks:
                blocks.append([])
                width = feature.width
            blocks[-1].append(place)
        for chosen in combinations(blocks, min(self.depth, len(blocks))):
            yield tuple(place for block in chosen for place in block)

    def _by_condition(
        self, table: Tensor, cover: tuple[int, ...], chosen: tuple[int, ...]
    ) -> Tensor:
        others = [axis for axis, place in enumerate(cover, 2) if place not in chosen]
        table = table.sum(others) if others else table
        for axis, place in enumerate(chosen, 2):
            feature = self.features[place]
            running = torch.cat([torch.zeros_like(table.narrow(axis, 0, 1)), table], axis)
            running = running.cumsum(axis)
            table = running.index_select(axis, feature.ends) - running.index_select(
                axis, feature.starts
            )
        return table.flatten(2)


@dataclass(frozen=True)
class Outcomes:
    """What each row adds to the statistic: a hit or a miss (Boolean), or a number to average."""

    values: Tensor
    weights: Tensor | None = None
    weights_are_counts: bool = False
    curve: Curve = field(default_factory=Curve)
    effect: float = 1.0
    """How many of all rows are worth one independent row."""
    clusters: NDArray[np.int64] | None = None

    @cached_property
    def skewness(self) -> Tensor:
        """Of a number."""
        apart = self.values.double() - self.values.double().mean()
        return (apart.pow(3).mean() / apart.square().mean() ** 1.5).nan_to_num(0).cpu()

    def sums(self, conjunctions: Conjunctions, rows: Tensor | None) -> Tensor:
        """(sums, kinds, conjunctions + 1). The first sum is the count; the last place, all rows."""
        is_rate = self.values.dtype == torch.bool
        kinds = self.values.int() if is_rate else torch.zeros_like(self.values, dtype=torch.int32)
        weights: list[Tensor | None] = [self.weights]
        if self._is_sampled and self.weights is not None:
            weights.append(self.weights**2)
        parts: list[Tensor | None] = [None] if self._is_sampled else []
        for weight in weights:
            parts.append(weight)
            if not is_rate:
                parts += [
                    self.values**power * (1 if weight is None else weight) for power in (1, 2)
                ]
        kind_count, picked = 1 + is_rate, slice(None) if rows is None else rows
        totals = [
            torch.bincount(kinds[picked], part if part is None else part[picked], kind_count)
            for part in parts
        ]
        total = torch.stack([sums.double() for sums in totals])[..., None]
        return torch.cat([conjunctions.sums(kinds, kind_count, parts, rows), total], -1).cpu()

    def estimates(self, sums: Tensor) -> Rates | Means:
        found = self._of_independent_rows(sums)
        return found if self.effect == 1 else found.grown(1 / self.effect)

    def apart(self, is_inside: Tensor) -> Clustered:
        """Some rows, and all others, each with the design effect that is its own."""
        assert self.clusters is not None
        side, x = (~is_inside).long().cpu(), self.values.double().cpu()
        w = torch.ones_like(x) if self.weights is None else self.weights.cpu()
        squares = w**2 if self._is_sampled else w
        sums = [torch.bincount(side, a * x**p, 2) for a in (w, squares) for p in range(4)]
        sample: Rates | Means = Means.from_sums(*sums[:3], *sums[4:])
        share = 1 / sums[0][side]
        pull = (x - sample.value[side]) * share
        if self.values.dtype == torch.bool:
            sample = Rates(sums[1], sums[0] - sums[1], sums[5], sums[4] - sums[5], self.curve)
            pull = pull * self.curve.slope(sample.share)[side]
        rows = (each.numpy() for each in (side, pull, share, w, squares))
        found, loadings = of_rows(self.clusters, 2, *rows)
        return Clustered.of(sample, found.spread(loadings))

    def _of_independent_rows(self, sums: Tensor) -> Rates | Means:
        first, second = sums[1:].chunk(2) if self._is_sampled else (sums, sums)
        if self.values.dtype != torch.bool:
            return Means.from_sums(*first[:, 0], *second[:, 0])
        # Differences of float sums leave crumbs where there is no row.
        (misses, hits), (miss_squares, hit_squares) = (
            part[0].clamp(min=0) * (sums[0] > 0) for part in (first, second)
        )
        return Rates(hits, misses, hit_squares, miss_squares, self.curve)

    @property
    def _is_sampled(self) -> bool:
        return self.weights is not None and not self.weights_are_counts
