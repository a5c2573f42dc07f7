"""From sums by cluster to the covariance of some estimates, by Bell and McCaffrey's CR2.

An estimate's error is the sum of its clusters' pulls. A cluster with a share h of the cases draws
the estimate towards itself, so its pull is seen too small by √(1 − h).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = "csr_array[Any, Any]"

MOST_CORRELATED = 200
"""Of more estimates than this, only the variances are kept."""
# A cluster with less of each column than this has no leverage to speak of.
_SLIGHT = 0.01
_MOST_ENTRIES_IN_A_PRODUCT = 32
_FEW_ENTRIES = 20_000


class Spread(NamedTuple):
    """What the clusters say of some estimates. It names no cluster, and can be stored."""

    variance: Floats
    effect: Floats
    """The variance over that of independent rows."""
    cases: Floats
    clusters: Floats
    """Like `cases`, an effective number."""
    freedom: Floats
    skewness: Floats
    carriers: Floats
    """Among how many clusters the variance is shared, in effect."""
    covariance: Floats
    """(estimates, estimates); or one column, of 0 if no two share a cluster and otherwise NaN."""

    @staticmethod
    def of_effect(effect: float) -> "Spread":
        """A design effect alone, in the one form that runs store."""
        one = np.ones(1)
        return Spread(one, one * effect, one, one, one, one, one, one[None])


@dataclass(frozen=True, eq=False)
class Loadings:
    """Matrices of (columns, estimates): what a unit in each column of the sums does to each."""

    pulls: Matrix
    shares: Matrix
    independent: Floats
    """Each estimate's variance, were the rows independent."""
    cases: Floats


@dataclass(frozen=True, eq=False)
class ClusterSums:
    ids: NDArray[np.int64]
    sums: Matrix
    """(clusters, columns)"""

    @staticmethod
    def of(
        ids: NDArray[np.int64], column: NDArray[Any], values: Floats | None, columns: int
    ) -> "ClusterSums":
        """From each row's cluster, column and value; without values the rows are counted."""
        from scipy.sparse import csr_array

        least, greatest = (int(ids.min()), int(ids.max())) if len(ids) else (0, 0)
        distinct = np.arange(least, greatest + 1) if greatest - least <= 4 * len(ids) else None
        if distinct is None:
            (distinct, ids), least = np.unique(ids, return_inverse=True), 0
        shape = len(distinct), columns
        if values is not None:
            return ClusterSums(distinct, matrix(values, ids - least, column, shape))
        # Sorting one narrow key is several times as fast as scattering the rows.
        bits = columns.bit_length()
        key = np.empty(len(ids), np.min_scalar_type(len(distinct) << bits))
        np.subtract(ids, least, out=key, casting="unsafe")
        key <<= bits
        np.bitwise_or(key, column, out=key, casting="unsafe")
        key.sort()
        edges = np.flatnonzero(np.r_[len(key) > 0, key[1:] != key[:-1], True])
        key, index = key.take(edges[:-1]), np.int32 if len(key) < 2**31 else np.int64
        starts = np.r_[0, np.bincount(key >> bits, minlength=len(distinct)).cumsum()]
        counts = np.subtract(edges[1:], edges[:-1], dtype=np.float64)
        places = (key & ((1 << bits) - 1)).astype(index), starts.astype(index)
        return ClusterSums(distinct, csr_array((counts, *places), shape=shape))

    def spread(self, loadings: Loadings) -> Spread:
        large, products = self._split
        pulls, shares = large @ loadings.pulls, large @ loadings.shares
        return _spread(_corrected(pulls, shares), shares, loadings, products)

    def by_cluster(self, loadings: Loadings, estimates: NDArray[np.intp]) -> tuple[Matrix, Matrix]:
        """(clusters, estimates): each one's corrected pull, and its share."""
        shares = self.sums @ loadings.shares[:, estimates]
        return _corrected(self.sums @ loadings.pulls[:, estimates], shares), shares

    @cached_property
    def _split(self) -> tuple[Matrix, Matrix]:
        """The large clusters, and the products of all others' columns, which serve any estimate."""
        sums = self.sums
        size, entries = np.abs(sums.data), np.diff(sums.indptr)
        limit = _SLIGHT * np.bincount(sums.indices, size, sums.shape[1])
        is_large = (entries > _MOST_ENTRIES_IN_A_PRODUCT) | (len(size) <= _FEW_ENTRIES)
        heavy = np.flatnonzero(size > limit[sums.indices])
        is_large[sums.indptr.searchsorted(heavy, "right") - 1] = True
        small = sums[np.flatnonzero(~is_large)]
        return sums[np.flatnonzero(is_large)], (small.T @ small).tocsr()


def of_rows(
    ids: NDArray[np.int64], groups: int, group: NDArray[Any], *columns: Floats
) -> tuple[ClusterSums, Loadings]:
    """From each row's group, and its pull, share, weight and squared weight."""
    pull, share, weight, squares = map(np.nan_to_num, columns)
    both = np.r_[ids, ids], np.r_[group, group + groups], np.r_[weight * pull, weight * share]
    own, shape = np.arange(groups), (2 * groups, groups)
    pulls, shares = (matrix(np.ones(groups), own + shift, own, shape) for shift in (0, groups))
    independent, evenness = (np.bincount(group, squares * x**2, groups) for x in (pull, share))
    with np.errstate(all="ignore"):
        loadings = Loadings(pulls, shares, independent.astype(np.float64), 1 / evenness)
    return ClusterSums.of(*both, 2 * groups), loadings


def matrix(values: Floats, rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """Values in the same place are added."""
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


def joint_spread(*worlds: tuple[NDArray[np.int64], Matrix, Matrix]) -> Spread:
    """Of the estimates now, those before, and their changes; from `ids` and `by_cluster`."""
    from scipy.sparse import hstack

    everyone = np.union1d(*(ids[np.diff(shares.indptr) > 0] for ids, _, shares in worlds))

    def aligned(ids: NDArray[np.int64], own: Matrix) -> Matrix:
        entries = own.tocoo()
        place = everyone.searchsorted(ids[entries.row]).clip(max=len(everyone) - 1)
        return matrix(entries.data, place, entries.col, (len(everyone), own.shape[1]))

    (now, of_now), (before, of_before) = ([aligned(ids, x) for x in rest] for ids, *rest in worlds)
    pulls = hstack([now, before, now - before], format="csr")
    shares = hstack([of_now, of_before, of_now], format="csr")
    # With nothing to compare the variance with, all of it is put down to the clusters.
    unknown, none = np.zeros(pulls.shape[1]), pulls[:0]
    return _spread(pulls, shares, Loadings(none, none, unknown, unknown), (none @ none.T).tocsr())


def _corrected(pulls: Matrix, shares: Matrix) -> Matrix:
    rise = shares.copy()
    rise.data = (1 - shares.data).clip(1e-9, 1) ** -0.5 - 1
    corrected: Matrix = pulls + pulls.multiply(rise)
    return corrected


def _spread(pulls: Matrix, shares: Matrix, small: Loadings, products: Matrix) -> Spread:
    """The large clusters come one by one, and the small ones through their `products`."""
    count = pulls.shape[1]

    def total(of: Matrix, power: int) -> Floats:
        return np.bincount(of.indices, of.data**power, count).astype(np.float64)

    def squares(of: Matrix, loadings: Matrix) -> Floats:
        found: Floats = total(of, 2) + loadings.multiply(products @ loadings).sum(0)
        return found.clip(0)

    variance, evenness = squares(pulls, small.pulls), squares(shares, small.shares)
    if count <= MOST_CORRELATED:
        covariance = (pulls.T @ pulls + small.pulls.T @ products @ small.pulls).toarray()
    else:
        whole = small.shares.sum(1)
        shared = (shares.sum(1) ** 2).sum() + whole @ products @ whole - evenness.sum()
        covariance = np.full((count, 1), np.nan if shared > 1e-9 * evenness.sum() else 0.0)
    with np.errstate(all="ignore"):
        effect = variance / small.independent
        # Satterthwaite's, where a cluster's variance grows with its size and with the square of it.
        tied = np.nan_to_num(1 - 1 / effect, nan=1).clip(0, 1)
        unevenness = (
            (1 - tied) ** 2 * evenness
            + 2 * tied * (1 - tied) * total(shares, 3) / evenness
            + tied**2 * total(shares, 4) / evenness**2
        )
        clusters = 1 / evenness
        freedom = np.minimum(clusters, 1 / unevenness) - 1
        skewness = np.nan_to_num(total(pulls, 3) / variance**1.5)
        carriers = np.nan_to_num(np.minimum(variance**2 / total(pulls, 4), clusters))
    return Spread(variance, effect, small.cases, clusters, freedom, skewness, carriers, covariance)
