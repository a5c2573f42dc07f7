"""Whole audits of public data, against figures from statsmodels and SciPy."""

import json

import polars as pl
import pytest
from scipy import stats

import fairpipe
from tests.support.audits import innermost, span


def expected(shared_data, name):
    return json.loads((shared_data / name / "expected.json").read_text())


def berkeley(shared_data, **check):
    return fairpipe.check(
        {
            "name": "berkeley",
            "source": str(shared_data / "berkeley" / "admissions.csv"),
            "columns": {"prediction": "Admit", "weight": "Freq"},
            "positive": "Admitted",
            "weights": "counts",
            "groups": ["Gender", ["Dept", "Gender"]],
            "checks": [
                {"name": "c", "parity": "positive_rate", "by": "Gender", "min_ratio": 0.8, **check}
            ],
        }
    )


def audit_compas(shared_data, **check):
    config = {
        "name": "compas",
        "source": str(shared_data / "compas" / "compas.csv"),
        "columns": {"label": "two_year_recid", "score": "decile_score"},
        "threshold": 5,
        "checks": [{"name": "c", **check}],
    }
    return fairpipe.check(config)


def compas(shared_data, **check):
    return audit_compas(shared_data, **check).verdicts[0]


def adult(shared_data, *formulas, weight=None):
    return fairpipe.check(
        {
            "name": "adult",
            "source": str(shared_data / "adult" / "adult_scored.parquet"),
            "columns": {"label": "label", "score": "challenger_score", "weight": weight},
            "threshold": 0.5,
            "groups": ["sex"],
            "confidence": 0.95,
            "transforms": {"champion": [{"use": {"score": "champion_score"}}]},
            "checks": [{"name": formula, "formula": formula} for formula in formulas],
        }
    )


def rates_by_key(result):
    rows = [row for row in result.statistics if row.statistic == "positive_rate"]
    return {tuple(row.key): row for row in rows}


def assert_same_comparison(row, wanted):
    for name, method in ("difference", "newcombe95"), ("ratio", "katz_log95"):
        ours = [row[name], row[f"{name}_low"], row[f"{name}_high"]]
        assert ours == pytest.approx([wanted[name], *wanted[f"{name}_{method}"]], abs=1e-8)
    assert row["z"] == pytest.approx(wanted["pooled_z"])


def test_berkeley_pooled(shared_data):
    wanted, result = expected(shared_data, "berkeley")["female_against_male"], berkeley(shared_data)
    assert (result.status, round(result.verdicts[0].value, 2)) == ("fail", 0.68)
    (row,) = result.verdicts[0].tables["significance"].to_dicts()
    assert_same_comparison(row, wanted["pooled"])
    rates = rates_by_key(result)
    blocks = {(): wanted["pooled"]} | {(name,): x for name, x in wanted["by_department"].items()}
    for department, block in blocks.items():
        for gender, side in ("Female", "group"), ("Male", "reference"):
            rate = rates[*department, gender]
            assert [rate.ci_low, rate.ci_high] == pytest.approx(block[f"{side}_wilson95"])


def test_berkeley_like_with_like(shared_data):
    wanted = expected(shared_data, "berkeley")["adjusted_for_department"]
    result = berkeley(shared_data, control="Dept")
    (verdict,) = result.verdicts
    women, men = wanted["rate_standardised_to_all_applicants"].values()
    assert (verdict.status, verdict.value) == ("pass", pytest.approx(men / women))
    (row,) = verdict.tables["adjusted"].to_dicts()
    names = "odds_ratio", "low", "high", "risk_ratio", "p", "homogeneity_p", "standardised"
    assert [row[name] for name in names] == pytest.approx(
        [
            wanted["mantel_haenszel_odds_ratio"],
            *wanted["odds_ratio_ci95"],
            wanted["mantel_haenszel_risk_ratio"],
            wanted["cmh_p"],
            wanted["breslow_day_p"],
            women,
        ]
    )
    assert verdict.tables["strata"].height == 12
    assert "is 1.11" in verdict.message
    assert "0.6818" in verdict.message
    assert "reverses" in str(result.warnings)
    assert "disagree" in str(result.warnings)


@pytest.mark.parametrize(
    ("block", "kept"),
    [
        ("all", "true"),
        ("captain", 'Position == "Captain"'),
        ("lieutenant", 'Position == "Lieutenant"'),
    ],
)
def test_ricci(shared_data, block, kept):
    wanted = expected(shared_data, "hiring")[f"ricci_pass_{block}"]["groups"]
    config = {
        "name": "ricci",
        "source": str(shared_data / "hiring" / "ricci.csv"),
        "columns": {"score": "Combine"},
        "threshold": 70,
        "prepare": [{"filter": kept}],
        "checks": [{"name": "c", "parity": "four_fifths", "by": "Race"}],
    }
    rows = fairpipe.check(config).verdicts[0].tables["significance"].to_dicts()
    assert [(row["group"], row["reference"]) for row in rows] == [(["B"], ["W"]), (["H"], ["W"])]
    for row in rows:
        group = wanted[row["group"][0]]
        assert row["ratio"] == pytest.approx(group["impact_ratio"])
        assert row["fisher_p"] == pytest.approx(group["fisher_p_against_highest"])
        assert row["fisher_p_corrected"] == pytest.approx(min(1, 3 * row["fisher_p"]))


def test_compas_false_positive_gap_is_significant(shared_data):
    wanted = expected(shared_data, "compas")["against_caucasian"]
    verdict = compas(
        shared_data, parity="false_positive_rate", by="race", reference="Caucasian", max_gap=0.05
    )
    rows = verdict.tables["significance"].to_dicts()
    assert len(rows) == 5
    for row in rows:
        block = wanted[row["group"][0]]["fpr"]
        assert_same_comparison(row, block)
        assert row["fisher_p"] == pytest.approx(block["fisher_two_sided_p"], rel=1e-6, abs=0)
        assert row["z_p"] == pytest.approx(block["pooled_z_p"], rel=1e-6, abs=0)
    assert "Fisher p = 2.5e-37, corrected for 5 pairs" in verdict.message


def test_compas_false_positives_concentrate_among_the_young_with_many_priors(shared_data):
    over = ["sex", "age", "race", "priors_count", "c_charge_degree"]
    verdict = compas(shared_data, scan="false_positive_rate", over=over, depth=3, max_gap=0.05)
    assert verdict.status == "fail"
    assert "age <=" in verdict.witness
    assert "priors_count >" in verdict.witness
    for row in verdict.tables["subgroups"].to_dicts():
        pasted = compas(shared_data, formula=f"given {row['formula']}: false_positive_rate >= 0")
        assert pasted.value == pytest.approx(row["value"])


def test_adult_gate_needs_the_paired_interval(shared_data):
    wanted = expected(shared_data, "adult")["comparison"]["female_minus_male"]
    result = adult(
        shared_data,
        "change(gap(false_positive_rate by sex) from champion) < -0.009",
        "change(gap(selection_rate by sex) from champion) < 0",
    )
    assert [verdict.status for verdict in result.verdicts] == ["pass", "inconclusive"]
    for bounds, name in zip(innermost(result).to_dicts(), ("fpr", "selection_rate"), strict=True):
        low, high = wanted[name]["paired_ci95"]
        assert -high - 0.0012 < bounds["low"] < -high
        assert -low < bounds["high"] < -low + 0.0012


def test_adults_gain_in_auc_is_shown(shared_data):
    (verdict,) = adult(shared_data, "change(auc from champion) > 0.015").verdicts
    assert (verdict.status, verdict.value) == ("pass", pytest.approx(0.927448609 - 0.905024244))


def test_adult_sampling_weights_use_the_effective_sample_size(shared_data):
    sizes = expected(shared_data, "adult")["kish_effective_n"]
    rates = rates_by_key(adult(shared_data, "true", weight="fnlwgt"))
    for key, size in ((), sizes["overall"]), (("Female",), sizes["Female"]):
        rate = rates[key]
        for end in rate.ci_low, rate.ci_high:
            score = abs(end - rate.value) / (end * (1 - end) / size) ** 0.5
            assert score == pytest.approx(stats.norm.isf(0.025))


def test_compas_auc_bounds_are_near_hanley_and_mcneils(shared_data):
    rows = pl.read_csv(shared_data / "compas" / "compas.csv")
    result = audit_compas(shared_data, formula="auc >= 0.68", confidence=0.95)
    (verdict,) = result.verdicts
    area, m = verdict.value, rows["two_year_recid"].sum()
    n = rows.height - m
    spread = (m - 1) * (area / (2 - area) - area**2) + (n - 1) * (
        2 * area**2 / (1 + area) - area**2
    )
    margin = 1.96 * ((area * (1 - area) + spread) / (m * n)) ** 0.5
    assert verdict.status == "pass"
    assert area - span(result)[0] == pytest.approx(margin, rel=0.05)
