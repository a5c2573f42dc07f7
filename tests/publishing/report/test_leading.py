"""What the report says first."""

import re
from pathlib import Path

import polars as pl
import pytest

import fairpipe
from fairpipe.metrics.catalog import METRICS, named
from fairpipe.publishing.report.words import better_side
from fairpipe.statel.syntax import Statistic
from tests.support.pages import Page, audit, report_of

GAP = {"parity": "positive_rate", "by": "g"}
RATIO = {"parity": "positive_rate", "by": "g", "min_ratio": 0.8}
DECISIONS = {"columns": {"prediction": "p"}, "threshold": None, "positive_is": "favourable"}


def rows(**groups):
    """Each group as those selected, and all."""
    cases = [(g, int(i < selected)) for g, (selected, n) in groups.items() for i in range(n)]
    return pl.DataFrame(cases, ["g", "p"], orient="row")


def summary(result):
    return Page(re.search(r'(?s)<ul class="summary">.*?</ul>', report_of(result))[0]).text


def said(data, *checks, **keys):
    return summary(fairpipe.check(audit(*checks, **DECISIONS, **keys), data))


def test_compas_leads_with_its_large_group_and_names_the_small_ones(shared_data):
    config = audit(
        {"parity": "false_positive_rate", "by": "race", "reference": "Caucasian", "min_ratio": 0.8},
        source=str(shared_data / "compas" / "compas.csv"),
        columns={"label": "two_year_recid", "score": "decile_score"},
        threshold=5,
        positive_is="adverse",
    )
    result = fairpipe.check(config)
    assert (
        "44.8% for African-American (805 of 1,795) against 23.5% for Caucasian (349 of 1,488). "
        "The ratio (23.5% over 44.8%) is 0.523, and must be at least 0.8. "
        "This works against African-American. Also out of bounds: Other (14.8%). "
        "Out of bounds, but too few cases to tell from chance: "
    ) in (text := summary(result))
    assert "Asian (2 of 23)" in text
    assert "Native American (3 of 8)" in text
    assert "The worst ratio is 0.371." in text
    verdict = result.verdicts[0]
    assert (round(verdict.value, 3), verdict.witness) == (0.371, "Asian against Caucasian")
    assert "on the strongest evidence, Caucasian has 0.2345 (349 of 1,488), Afr" in verdict.message


def test_a_tiny_group_at_the_top_is_not_what_the_rest_are_told_against():
    text = said(rows(tiny=(6, 6), a=(500, 1000), b=(300, 1000), c=(480, 1000)), RATIO)
    assert "30.0% for b (300 of 1,000) against 50.0% for a (500 of 1,000)" in text
    assert "c against tiny (6 of 6), a against tiny (6 of 6)" in text


def test_no_harm_is_claimed_on_a_handful():
    text = said(rows(a=(500, 1000), b=(2, 9)), RATIO)
    assert "too few cases to tell this from chance" in text
    assert "works against" not in text


def test_a_group_exactly_at_the_bound_is_inside():
    text = said(rows(a=(3500, 10_000), b=(2800, 10_000), c=(1000, 10_000)), RATIO)
    assert "works against c" in text
    assert "bounds" not in text


def test_a_group_on_the_other_side_of_a_direction_is_not_named():
    check = RATIO | {"reference": "w", "direction": "below"}
    text = said(rows(w=(500, 1000), high=(900, 1000), low=(300, 1000), few=(5, 10)), check)
    assert "high" not in text
    assert "In bounds, but too few cases to rule out a breach: few (5 of 10)." in text


def test_the_other_side_of_a_breach_is_not_called_in_bounds():
    text = said(rows(a=(50, 100), b=(45, 100), c=(47, 100)), {**GAP, "max_gap": 0.01})
    assert "Out of bounds, but too few cases" in text
    assert "In bounds" not in text


def test_the_manual_lists_each_statistic_for_which_someone_is_named_as_harmed():
    manual = (Path(__file__).parents[3] / "docs" / "reports.md").read_text(encoding="utf-8")
    listed = re.findall(r"(?m)^\| (`.*`) \| the (\w+) value \| the (\w+) \|$", manual)
    sides = {
        named(name).name: ends for names, *ends in listed for name in re.findall(r"\w+", names)
    }
    for name in METRICS:
        signs = (better_side(Statistic(name), each) for each in ("favourable", "adverse"))
        found = [{1: "lower", -1: "higher"}[each] for each in signs if each]
        assert found == sides.get(name, []), name


def test_of_several_failing_tests_the_surest_leads():
    check = {"performance": "positive_rate", "by": "g", "at_least": 0.5}
    text = said(rows(few=(1, 6), a=(400, 1000), b=(440, 1000), c=(600, 1000)), check)
    assert "where g is “a”: 40.0%" in text
    assert "Also failing: b (44.0%)." in text
    assert "too few cases to tell from chance: few (16.7%)." in text


def test_a_control_s_significance_is_like_with_like():
    """Both groups have the same rate in each stratum, and very different ones pooled."""
    easy, hard = rows(a=(720, 900), b=(80, 100)), rows(a=(20, 100), b=(180, 900))
    data = pl.concat([easy.with_columns(s=1), hard.with_columns(s=2)])
    result = fairpipe.check(audit(RATIO | {"control": "s"}, **DECISIONS), data)
    (row,) = result.verdicts[0].tables["significance"].to_dicts()
    assert (row["difference"], row["z_p"]) == pytest.approx((0, 1), abs=1e-9)
    assert "Like with like, could it be chance?" in report_of(result)


@pytest.mark.parametrize(
    ("step", "names"),
    [
        ({"bin": {"g": [9, 100]}}, ["<9", "9 to <100", ">=100"]),
        ({"bin": {"column": "g", "edges": [9, 100], "labels": [*"cab"]}}, [*"cab"]),
        (
            {"recode": {"g": {5: "Less than 9", 50: "9 - 99", 500: "Greater than 99"}}},
            ["Less than 9", "9 - 99", "Greater than 99"],
        ),
    ],
)
def test_bands_are_in_their_own_order(step, names):
    data = rows(**{"5": (5, 10), "50": (8, 10), "500": (2, 10)}).cast({"g": pl.Int64})
    config = audit(RATIO, **DECISIONS, prepare=[step], groups=["g"])
    html = report_of(fairpipe.check(config, data))
    in_chart = re.findall(r'<text class="name".*?</text>', html)
    in_table = re.findall("<tr><td>(.*?)</td>", html[html.index('id="groups"') :])[1:4]
    assert [Page(each).text for each in in_chart + in_table] == names * 2


def test_the_error_rate_is_said_to_be_each_check_s_own():
    data, sure = rows(a=(5, 10), b=(5, 10)), RATIO | {"confidence": 0.95}
    html = report_of(fairpipe.check(audit(sure, sure, RATIO, **DECISIONS), data))
    assert "95% confidence: 2 of 3 checks. The error rate is each check’s own" in html
    assert "error rate" not in report_of(fairpipe.check(audit(RATIO, **DECISIONS), data))


def test_the_author_s_words_stay_text():
    about = {"purpose": "Ranks <b>renewals</b>\nand {{ 7*7 }}", "<i>": 2, "signed_off": True}
    config = audit(RATIO | {"description": "Policy <u>7</u>"}, **DECISIONS, about=about)
    page = Page(report_of(fairpipe.check(config, rows(a=(5, 10), b=(5, 10)))))
    top = page.text[: page.text.index("Beside this page")]
    assert all(text in top for text in ("<b>renewals</b> and {{ 7*7 }}", "Policy <u>7</u>", "<i>"))
    assert not {tag for tag, _ in page.tags} & {"i", "u"}


def test_the_standardised_mean_difference_names_each_group_by_its_own_spread():
    """All three lie 1 below the reference, which is much only for those that vary little."""
    spreads = {"w": (1, 1), "tight": (0, 1), "narrow": (0, 2), "wide": (0, 9)}
    scores = [(g, mean + side * sd) for g, (mean, sd) in spreads.items() for side in (-1, 1) * 500]
    check = {"parity": "mean_score", "by": "g", "reference": "w", "max_smd": 0.5}
    config = audit(check, columns={"score": "score"})
    text = summary(fairpipe.check(config, pl.DataFrame(scores, ["g", "score"], orient="row")))
    assert "0 for tight against 1 for w. The standardised mean difference (the gap in" in text
    assert "Also out of bounds: narrow (0)." in text
    assert "wide" not in text


def test_a_regression_and_estimated_groups_are_explained():
    result = fairpipe.check(Path(__file__).resolve().parents[3] / "configs" / "lending.yaml")
    text, tables = Page(report_of(result)).text, {v.check: v.tables for v in result.verdicts}
    (fit,) = tables["like-for-like"]["regression"].to_dicts()
    assert f"{fit['odds_ratio']:.3f} ({fit['low']:.3f} to {fit['high']:.3f})" in text
    assert "adjusted for income and debt_ratio" in text
    for row in tables["approvals-by-race"]["proxy_estimates"].to_dicts():
        assert all(
            f"{row[name]:.1%} ({row[name + '_low']:.1%}" in text for name in ("weighted", "linear")
        )
    assert "As the two do not agree, the check is left open." in text
    assert "At 0% confidence" not in text


def test_a_withheld_group_that_was_judged_is_not_called_uncompared():
    data = rows(a=(100, 300), b=(200, 300), c=(4, 4))
    page = report_of(fairpipe.check(audit(RATIO, **DECISIONS), data).shared())
    assert "omit groups of fewer than 5 people, but they count for the verdict" in page
    assert "ot compared" not in page
    page = report_of(fairpipe.check(audit(RATIO, **DECISIONS, min_group_size=5), data).shared())
    assert "Not compared" in page
