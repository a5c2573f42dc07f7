"""What the strata of a parity check with `control` change."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

import polars as pl
import torch

from fairpipe.base.notices import Notice, notice
from fairpipe.base.wording import figure, p_text, some
from fairpipe.checks.significance import Comparison
from fairpipe.checks.tables import KEY
from fairpipe.metrics.headings import ABOUT, about, headed
from fairpipe.metrics.strata import Strata
from fairpipe.statel.scope import key_text
from fairpipe.statistics.clustered import Sample
from fairpipe.statistics.estimates import Rates
from fairpipe.statistics.strata import CommonOdds, common_odds

_VALUES = ("pooled", "reference_pooled", "standardised", "reference_standardised")
_FIGURES = (*_VALUES, *(field.name for field in fields(CommonOdds)))
ADJUSTED = pl.Schema(
    {**ABOUT, "group": KEY, "reference": KEY, **dict.fromkeys(_FIGURES, pl.Float64())}
)
# Differences below this share of the values are rounding.
_TIE = 1e-9

Row = dict[str, Any]


def adjusted_rows(
    pooled: Comparison,
    standardised: Sequence[float],
    defined: list[int],
    cells: Sample,
    strata: int,
) -> list[Row]:
    """Each group against the reference. `cells` has every compared group in every stratum."""
    reference, values = pooled.reference, pooled.sample.value
    effective = pooled.clustered.at(pooled.alpha / 2) if pooled.clustered else pooled.sample
    worth = (effective.size / pooled.rows.size).clamp(max=1)

    def counts(group: int) -> tuple[torch.Tensor, torch.Tensor]:
        assert isinstance(cells, Rates)
        own = cells.take(defined[group] * strata + torch.arange(strata))
        scale = (own.cautious_size / own.total).nan_to_num(0) * worth[group]
        return own.hits * scale, own.misses * scale

    rows = []
    for group in pooled.others():
        pair = group, reference
        figures = [float(values[i]) for i in pair] + [standardised[defined[i]] for i in pair]
        row: Row = {"group": pooled.keys[group], "reference": pooled.keys[reference]}
        row |= about(pooled.term) | dict(zip(_VALUES, figures, strict=True))
        if isinstance(cells, Rates) and cells.is_proportion:
            row |= asdict(common_odds(*counts(group), *counts(reference), pooled.alpha))
        rows.append(row)
    return rows


def odds_sentence(rows: list[Row], pooled: Comparison, leading: Collection[object]) -> str:
    """About a leading group, or else the one that differs most from the reference."""
    row = max(
        rows,
        key=lambda row: (
            row["group"] in leading,
            abs(row["standardised"] - row["reference_standardised"]),
        ),
    )
    if row.get("low") is None or row["p"] is None:
        return ""
    return (
        f"Within strata the odds ratio of {key_text(row['group'])} to {key_text(row['reference'])} "
        f"is {row['odds_ratio']:.3g} (from {row['low']:.3g} to {row['high']:.3g}, "
        f"Mantel-Haenszel {p_text(pooled.corrected(row['p']) or 0)})"
    )


def notices(rows: list[Row], pooled: Comparison, control: str) -> Iterator[Notice]:
    reversals, disagreements = [], []
    for row in rows:
        pair = f"{key_text(row['group'])} against {key_text(row['reference'])}"
        own, other, like_own, like_other = (row[name] for name in _VALUES)
        if _side(own, other) * _side(like_own, like_other) < 0:
            reversals.append(
                f"{pair} is {figure(own)} to {figure(other)} pooled, "
                f"but {figure(like_own)} to {figure(like_other)} like with like"
            )
        p = pooled.corrected(row.get("homogeneity_p"))
        if p is not None and p < pooled.alpha:
            disagreements.append(f"{pair} (Breslow-Day {p_text(p)})")
    if reversals:
        yield notice("pooling_reverses", control=control, pairs=some(reversals, most=3))
    if disagreements:
        yield notice("strata_disagree", control=control, pairs=some(disagreements, most=3))


def strata_table(strata: Strata, keys: Sequence[Any]) -> pl.DataFrame:
    """The term in each group of each stratum that has rows."""
    ratio = strata.ratio
    places = ratio.view.total("n").nonzero()[0]
    groups, within = divmod(places, len(strata.keys))
    columns = {
        "group": pl.Series(keys, dtype=KEY).gather(groups),
        "stratum": pl.Series(strata.keys, dtype=KEY).gather(within),
        "value": ratio.values[places],
        "numerator": ratio.numerator[places],
        "denominator": ratio.denominator[places],
    }
    return headed(strata.term, pl.DataFrame(columns))


def _side(one: float, other: float) -> int:
    return 0 if abs(one - other) <= _TIE * max(abs(one), abs(other)) else 1 if one > other else -1
