"""Whether the groups of a parity check differ at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import exp, hypot, inf, isnan, nan, sqrt
from typing import Any

import polars as pl
import torch

from fairpipe.base.wording import p_text
from fairpipe.checks.tables import KEY
from fairpipe.metrics.headings import ABOUT, about
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Key, key_text
from fairpipe.statistics.clustered import FEWEST_DEGREES, Clustered
from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN, Means, Rates, critical_z
from fairpipe.statistics.significance import fisher_p, normal_p, pooled_z, student_p

MOST_GROUPS_LISTED = 200
_FIGURES = (
    "value",
    "reference_value",
    "difference",
    "difference_low",
    "difference_high",
    "std_error",
    "ratio",
    "ratio_low",
    "ratio_high",
    "z",
    "z_p",
    "z_p_corrected",
    "fisher_p",
    "fisher_p_corrected",
)
SCHEMA = pl.Schema(
    {**ABOUT, "group": KEY, "reference": KEY, **dict.fromkeys(_FIGURES, pl.Float64())}
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """A statistic in the groups that have a value."""

    term: s.Term
    keys: Sequence[Key]
    rows: Rates | Means
    """As if they were independent."""
    named_reference: int | None
    alpha: float
    clustered: Clustered | None = None

    @cached_property
    def sample(self) -> Rates | Means:
        effective = self.rows if self.clustered is None else self.clustered.effective
        assert isinstance(effective, Rates | Means)
        return effective

    @property
    def reference(self) -> int:
        if self.named_reference is None:
            return int(self.sample.value.argmax())
        return self.named_reference

    @property
    def pairs(self) -> int:
        """A reference that is picked for being highest could have been any group."""
        count = len(self.keys)
        return count * (count - 1) // 2 if self.named_reference is None else count - 1

    def corrected(self, p: float | None) -> float | None:
        return None if p is None else min(1.0, p * self.pairs)

    def tests(self, group: int, other: int) -> tuple[float | None, float | None]:
        """The difference in standard deviations, and Fisher's p where rows are counted."""
        pair = self.sample.take(torch.tensor([group, other]))
        if self._freedom(group, other) < FEWEST_DEGREES:
            return None, None
        errors = pair.noise.sqrt().tolist()
        error = self._combined(group, other, *errors)
        if isinstance(pair, Means):
            z = float((pair.value[0] - pair.value[1]) / error)
            return None if isnan(z) or pair.size.min() < FEWEST_ROWS_FOR_A_MEAN else z, None
        is_counted = pair.is_counted and self.clustered is None
        shares = pair.share.tolist()
        sizes = (pair.total if is_counted else pair.cautious_size).tolist()
        z = pooled_z(shares[0], sizes[0], shares[1], sizes[1])
        if not is_counted:
            return z * (hypot(*errors) / error if error else 1), None
        hits, misses = ([*map(int, each.tolist())] for each in (pair.hits, pair.misses))
        return z, fisher_p(hits[0], misses[0], hits[1], misses[1])

    def sentence(self, higher: int, lower: int) -> str:
        """About the pair that the message leads with. Another may differ more surely."""
        p, text = self._difference(higher, lower)
        names = " and ".join(key_text(self.keys[group]) for group in (lower, higher))
        text = text and f"{names if len(self.keys) > 2 else 'They'} differ by {text}"
        if p >= self.alpha and len(self.keys) > 2:
            surest = self._surest_pair()
            p, other = self._difference(*surest)
            if p < self.alpha:
                names = " and ".join(key_text(self.keys[group]) for group in surest)
                return f"{text}, but {names} by {other}" if text else f"{names} differ by {other}"
        return text

    def _difference(self, group: int, other: int) -> tuple[float, str]:
        z, exact = self.tests(group, other)
        if z is None:
            return 1.0, ""
        p = self.corrected(self._p(z, group, other) if exact is None else exact) or 0.0
        test = "" if exact is None else "Fisher "
        correction = f", corrected for {self.pairs:,} pairs" if self.pairs > 1 else ""
        return p, f"{abs(z):.1f} standard deviations ({test}{p_text(p)}{correction})"

    def _p(self, z: float, group: int, other: int) -> float:
        return normal_p(z) if self.clustered is None else student_p(z, self._freedom(group, other))

    def _freedom(self, *groups: int) -> float:
        return inf if self.clustered is None else float(self.clustered.freedom[[*groups]].min())

    def _combined(self, group: int, other: int, margin: float, other_margin: float) -> float:
        """The margin of a difference, from those of the two groups."""
        if self.clustered is None:
            return hypot(margin, other_margin)
        shared = float(self.clustered.correlation(*torch.tensor([group, other])))
        return sqrt(max(margin**2 + other_margin**2 - 2 * shared * margin * other_margin, 0))

    def _std_error(self, group: int, other: int) -> float:
        if self.clustered is None:
            return float(self.rows.noise[[group, other]].sum().sqrt())
        return self.clustered.error_of_difference(group, other)

    def _surest_pair(self) -> tuple[int, int]:
        value, size, named = self.sample.value, self.sample.size, self.named_reference
        centre = value @ size / size.sum() if named is None else value[named]
        standing = (value - centre) * size.sqrt()
        if named is None:
            return int(standing.argmax()), int(standing.argmin())
        return int(standing.abs().argmax()), named

    def others(self) -> list[int]:
        """The groups to list: all but the reference, or else those that differ most surely."""
        sample, reference = self.sample, self.reference
        distance = (sample.value - sample.value[reference]).abs() * sample.size.sqrt()
        distance[reference] = -1
        listed = min(len(self.keys) - 1, MOST_GROUPS_LISTED)
        return sorted(distance.topk(listed).indices.tolist())

    def table(self) -> pl.DataFrame:
        reference = self.reference
        low, high = (self.clustered or self.sample).shown(self.alpha)
        value = self.sample.value
        below, above = (value - low).numpy(), (high - value).numpy()
        rows = []
        for group in self.others():
            own, other = float(value[group]), float(value[reference])
            z, exact = self.tests(group, reference)
            z_p = None if z is None else self._p(z, group, reference)
            combined = partial(self._combined, group, reference)
            rows.append(
                {
                    **about(self.term),
                    "group": self.keys[group],
                    "reference": self.keys[reference],
                    "value": own,
                    "reference_value": other,
                    "difference": own - other,
                    # Newcombe's interval.
                    "difference_low": own - other - combined(below[group], above[reference]),
                    "difference_high": own - other + combined(above[group], below[reference]),
                    "std_error": self._std_error(group, reference),
                    **(self._ratio(own / other, group) if own >= 0 and other > 0 else {}),
                    "z": z,
                    "z_p": z_p,
                    "z_p_corrected": self.corrected(z_p),
                    "fisher_p": exact,
                    "fisher_p_corrected": self.corrected(exact),
                }
            )
        return pl.DataFrame(rows, SCHEMA).fill_nan(None)

    def _ratio(self, ratio: float, group: int) -> dict[str, Any]:
        """With Katz's interval, for proportions above zero."""
        sample = self.sample if self.clustered is None else self.clustered.at(self.alpha / 2)
        pair, factor = sample.take(torch.tensor([group, self.reference])), nan
        if isinstance(pair, Rates) and pair.is_proportion and ratio > 0:
            errors = ((1 - pair.share) / (pair.share * pair.size)).sqrt().tolist()
            error = self._combined(group, self.reference, *errors)
            if error > 0 and self._freedom(group, self.reference) >= FEWEST_DEGREES:
                factor = exp(min(critical_z(self.alpha / 2) * error, 700))
        return {"ratio": ratio, "ratio_low": ratio / factor, "ratio_high": ratio * factor}
