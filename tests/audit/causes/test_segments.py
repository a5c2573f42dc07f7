"""Where a gap sits."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.support.causes import PHONED, WOMAN, applicants, audit, table

INCOME, ID = pl.col("income"), pl.col("id")
POOR = INCOME < 20


def formulas(rows, *features, **keys):
    return table(audit(rows, *features, **keys), "segments")["formula"].to_list()


@pytest.mark.parametrize(
    "column",
    [
        INCOME,
        (INCOME / 700).cast(pl.Float32),
        -INCOME * 1e12,
        INCOME.cast(pl.Decimal(10, 2)),
        (INCOME // 20).cast(pl.Int8),
        INCOME // 20 * 1000,
        INCOME // 20 / 10,
        POOR,
        pl.when(~POOR).then(INCOME),
        pl.when(POOR).then(0).otherwise(INCOME),
        pl.when(POOR).then(pl.lit('a "b" \\ `c`')).otherwise("region").cast(pl.Categorical),
        pl.when(POOR).then(pl.lit("common")).otherwise(ID.cast(pl.String)),
        pl.when(~POOR).then("region").otherwise(ID.cast(pl.String)),
        pl.lit(date(2020, 1, 1)) + pl.duration(days=INCOME.cast(int)),
        (INCOME * 1e12).cast(pl.Datetime("us", "Asia/Kolkata")),
    ],
    ids=range(15),
)
def test_a_formula_pastes_into_given_and_picks_the_cases_that_it_counts(column):
    rows = applicants(WOMAN & POOR, 0.6).with_columns(column.alias("my `x`"))
    first = table(audit(rows, "my `x`", "channel"), "segments").row(0, named=True)
    texts = ["count(true) > 0", "P(income < 20) > 0.7", "gap(positive_rate by sex) > 0"]
    checks = [{"name": text, "formula": f"given {first['formula']}: {text}"} for text in texts]
    count, poor, gap = audit(rows, checks=checks).verdicts
    assert (count.value, poor.status) == (first["rows"], "pass")
    assert gap.value == pytest.approx(first["higher"] - first["lower"])


def test_a_contribution_is_what_the_gap_shrinks_by_without_the_segment():
    rows = applicants(PHONED)
    result = audit(rows, "channel")
    shares = dict(
        rows.filter(pl.col("channel") != "phone").group_by("sex").agg(pl.mean("p")).rows()
    )
    left = result.verdicts[0].value - table(result, "segments")["contribution"][0]
    assert left == pytest.approx(shares["M"] - shares["F"])


def test_two_conditions_are_named_only_where_both_matter():
    assert formulas(applicants(PHONED), "channel", "region") == ['channel == "phone"']
    rows = applicants(PHONED & (pl.col("region") == "N"), 0.6, size=20_000)
    assert formulas(rows, "channel", "region") == ['channel == "phone" and region == "N"']


def test_a_second_harm_is_a_second_segment():
    rows = applicants(PHONED | (WOMAN & (INCOME > 90)), 0.6, size=20_000)
    first, second, *_ = formulas(rows, "channel", "income")
    assert (first, second.split()[:2]) == ('channel == "phone"', ["income", ">="])


def test_a_segment_that_is_hard_on_all_counts_if_one_group_fills_it():
    is_new = ID % pl.when(WOMAN).then(4).otherwise(40) == 0
    rows = applicants(is_new, 0.5).with_columns(
        region=pl.when(is_new).then(pl.lit("Overseas")).otherwise("region")
    )
    assert formulas(rows, "channel", "region") == ['region == "Overseas"']


def test_a_gap_that_is_the_same_everywhere_sits_nowhere():
    assert formulas(applicants(WOMAN, 0.2), "channel", "region", "income") == []


def test_copies_of_a_few_people_are_no_evidence_of_a_segment():
    rows = pl.concat([applicants(PHONED, size=200, seed=3)] * 40).sort("id")
    assert formulas(rows, "channel") != []
    assert formulas(rows, "channel", columns={"prediction": "p", "cluster": "id"}) == []
    many = pl.concat([applicants(PHONED)] * 2)
    assert len(formulas(many, "channel", columns={"prediction": "p", "cluster": "id"})) == 1


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.6, 0.02])
def test_noise_has_no_segments_even_where_features_tell_the_group_and_the_outcome(chance):
    def is_found(seed):
        phones = pl.when(WOMAN & (ID % 3 == 0)).then(pl.lit("phone")).otherwise("channel")
        rows = applicants(seed=seed, size=4000).with_columns(
            channel=phones, p=pl.col("luck") < chance * INCOME / 60, w=pl.col("w") ** 2
        )
        keys = {"columns": {"prediction": "p", "weight": "w"}}
        return bool(formulas(rows, "channel", "region", "income", **keys))

    assert np.mean([is_found(seed) for seed in range(20)]) <= 0.05
