"""What the report says."""

import os
import re
from dataclasses import replace
from datetime import date

import polars as pl
import pytest

import fairpipe
from tests.support.pages import HOSTILE, Page, audit, report_of, scored
from tests.support.random_audits.audit import RandomAudit


def counted_rows(**groups):
    """Each group as its true positives, false negatives, false positives and true negatives."""
    kinds = [(1, 1), (0, 1), (1, 0), (0, 0)]
    rows = [
        (name, float(said), true)
        for name, counts in groups.items()
        for (said, true), count in zip(kinds, counts, strict=True)
        for _ in range(count)
    ]
    return pl.DataFrame(rows, ["g", "score", "y"], orient="row")


# Group a gets positive decisions more readily, and fewer of its decisions are right.
ROWS = counted_rows(a=(40, 10, 30, 20), b=(25, 25, 5, 45))


def text_of(config, rows=ROWS):
    return Page(report_of(fairpipe.check(config, rows))).text


def test_compas_failure_is_told_with_direction_counts_and_harm(shared_data):
    check = {
        "parity": "false_positive_rate",
        "by": "race",
        "reference": "Caucasian",
        "max_gap": 0.1,
    }
    config = audit(
        check,
        source=str(shared_data / "compas" / "compas.csv"),
        columns={"label": "two_year_recid", "score": "decile_score"},
        threshold=5,
        positive_is="adverse",
        min_group_size=50,
    )
    text = text_of(config, None)
    assert (
        "False positive rate (of the cases whose true outcome is negative, the share flagged): "
        "44.8% for African-American (805 of 1,795) against 23.5% for Caucasian "
        "(349 of 1,488). The gap is 21.4 points, and must be at most 10 points. "
        "This works against African-American."
    ) in text[:800]
    assert "Asian too small (32 of the 50 needed)" in text


@pytest.mark.parametrize(
    ("statistic", "positive_is", "harmed"),
    [
        ("positive_rate", "favourable", "b"),
        ("positive_rate", "adverse", "a"),
        ("false_negative_rate", "favourable", "b"),
        ("false_positive_rate", "adverse", "a"),
        ("precision", "adverse", "a"),
        ("false_omission_rate", "favourable", "b"),
        ("accuracy", None, "a"),
        ("positive_rate", None, None),
    ],
)
@pytest.mark.slow
def test_harm_follows_the_statistic_and_what_positive_means(statistic, positive_is, harmed):
    config = audit({"parity": statistic, "by": "g", "max_gap": 0.01}, positive_is=positive_is)
    text = text_of(config, pl.concat([ROWS] * 100))
    assert set(re.findall(r"works against (\w+)", text)) == {harmed} - {None}


@pytest.mark.parametrize(
    "formula",
    [
        "not gap(positive_rate by g) >= 0.1",
        "gap(positive_rate by g) >= 0.9",
        "gap(positive_rate by g) <= 0.1 or accuracy >= 0.5",
    ],
)
def test_no_harm_is_claimed_unless_a_limit_on_the_gap_fails_the_check(formula):
    assert "works against" not in text_of(audit({"formula": formula}, positive_is="adverse"))


def test_violations_come_before_warnings_and_passes():
    checks = [
        {"name": "met", "formula": "accuracy >= 0.1"},
        {"name": "soft", "formula": "accuracy >= 0.9", "severity": "warn"},
        {"name": "empty", "formula": 'given g == "z": accuracy >= 0.1'},
    ]
    text = text_of(audit(*checks))
    order = ["did not pass", "∅ No data empty", "✗ Fail soft only a warning", "✓ Pass met"]
    assert sorted(order, key=text.index) == order


def test_a_group_without_a_value_is_named_and_never_drawn_as_zero():
    rows = counted_rows(a=(4, 1, 3, 2), b=(4, 1, 1, 4), c=(0, 0, 1, 4))
    text = text_of(audit({"parity": "recall", "by": "g", "max_gap": 0.1}), rows)
    assert "this cannot be judged: recall is undefined for c" in text
    assert "c ∅ no value" in text


@pytest.mark.parametrize(
    ("bound", "band"),
    [
        ({"min_ratio": 0.8}, (0.48, 0.6)),
        ({"max_gap": 0.12}, (0.48, 0.6)),
        ({"max_gap": 0.12, "reference": "b"}, (0.36, 0.6)),
    ],
)
def test_band_is_drawn_where_the_bound_lies_and_its_edge_is_inside(bound, band):
    rows = counted_rows(a=(60, 40, 0, 0), b=(48, 52, 0, 0), c=(30, 70, 0, 0))
    result = fairpipe.check(audit({"parity": "positive_rate", "by": "g", **bound}), rows)
    [card] = re.findall("(?s)<article.*?</article>", report_of(result))
    chart = re.search('(?s)<svg[^>]*role="img".*?</svg>', card)[0]
    table = re.search("(?s)<table.*?</table>", card)[0]
    assert re.findall("✓ pass|✗ fail", Page(table).text) == ["✓ pass", "✓ pass", "✗ fail"]
    tags = Page(chart).tags
    at_60, at_48 = (float(found["cx"]) for _, found in tags if found.get("class") == "point")
    edges = [float(found["x1"]) for _, found in tags if found.get("class") == "edge"][:2]
    values = [0.48 + (x - at_48) / (at_60 - at_48) * 0.12 for x in edges]
    assert values == pytest.approx(band, abs=1e-3)


def test_intervals_are_those_of_the_statistics_table():
    config = audit({"parity": "recall", "by": "g", "max_gap": 0.1}, groups=["g"])
    result = fairpipe.check(config, ROWS)
    [row] = [r for r in result.statistics if r.key == ["b"] and r.statistic == "true_positive_rate"]
    assert f"(25 of 50) {row.ci_low:.1%} to {row.ci_high:.1%}" in Page(report_of(result)).text


def test_tree_has_both_notations_and_each_part_s_status():
    text = text_of(audit({"formula": 'given g == "a": accuracy >= 0.5 and recall >= 0.9'}))
    assert "✓ Pass accuracy >= 0.5accuracy ≥ 0.5 accuracy = 0.6 (60 / 100)" in text
    assert "✗ Fail recall >= 0.9recall ≥ 0.9 recall = 0.8 (40 / 50)" in text


def test_subscripts_are_lowered_and_names_are_not():
    formula = 'for each g: (given P_1 != "a_{b}": P(predicted) >= 0.1)'
    html = report_of(
        fairpipe.check(audit({"formula": formula}), ROWS.with_columns(P_1=pl.lit("x")))
    )
    assert set(re.findall("<sub>(.*?)</sub>", html)) == {"v", "[0.1, 1]"}


def test_rounding_never_moves_a_value_across_its_bound():
    counts = {"a": (79_996, 100_000), "b": (1, 1), "c": (99_999, 100_000), "d": (9, 16)}
    rows = [(g, s, n) for g, (k, all_) in counts.items() for s, n in ((1.0, k), (0.0, all_ - k))]
    config = audit(
        {"formula": 'given g in ("a", "b"): ratio(positive_rate by g) >= 0.8'},
        *({"formula": f'given g == "{g}": positive_rate >= 1'} for g in "cd"),
        columns={"score": "score", "weight": "n"},
        weights="counts",
        withhold_under=0,
    )
    text = text_of(config, pl.DataFrame(rows, ["g", "score", "n"], orient="row"))
    assert "by g) = 0.79996" in text
    assert "99.999% (99,999 of 100,000)" in text
    assert "56.3% (9 of 16)" in text


def test_weighted_sums_are_not_passed_off_as_counts():
    columns = {"label": "y", "score": "score", "weight": "w"}
    config, rows = audit({"formula": "accuracy >= 0.9"}, columns=columns), ROWS.with_columns(w=2.0)
    assert "were right): 65.0%. It must" in text_of(config, rows)
    assert "65.0% (260 of 400)" in text_of({**config, "weights": "counts"}, rows)


def test_trend_tells_a_new_failure_from_an_old_one(tmp_path):
    tables = {"fail": ROWS, "pass": ROWS.with_columns(y="score")}

    def after(*statuses):
        for day, status in enumerate(statuses, start=8):
            config = audit({"formula": "accuracy >= 0.9"}, output=str(tmp_path / statuses[0]))
            run = fairpipe.publish(
                fairpipe.check(config, tables[status], as_of=f"2026-03-{day:02}")
            )
        return Page((run / "report.html").read_text(encoding="utf-8")).text

    new, old = after("fail", "pass", "fail"), after("pass", "fail", "fail")
    assert "it was ✓ pass in the run before" in new
    assert "Unchanged for 2 runs, since 2026-03-09" in old
    assert "The last 3 runs" in old


def test_unknown_tables_and_verdicts_without_a_finding_are_shown():
    result = fairpipe.check(audit({"formula": "accuracy >= 0.1"}), ROWS)
    odd = pl.DataFrame({"some_day": [date(2026, 1, 2)] * 99, "key": [["<u>", None]] * 99})
    days = {"day": [date(2026, 1, 1), date(2026, 1, 2)], "rows": 9, "evidence": [0, 1e300]}
    tables = {"odd_table": odd, "monitor": pl.DataFrame({**days, "alarm_at": 20.0}, strict=False)}
    verdict = fairpipe.Verdict(
        check="guard",
        status="fail",
        value=None,
        formula="rows > 0",
        message="a <b>message",
        tables=tables,
    )
    text = Page(
        report_of(replace(result, verdicts=[verdict], tables={"extra": odd}, screened=None))
    ).text
    assert "✗ Fail guard a <b>message" in text
    assert text.count("Some day Key 2026-01-02 <u> · (missing)") == 2
    assert "And 69 more" in text
    assert "Evidence of a breach" in text


def test_every_section_appears_where_it_applies_and_loads_nothing(hostile):
    page = Page(report_of(hostile))
    for heading in (
        *("Impact ratios", "Against “<b id=x>", "Changed decisions", "Intersections"),
        *("Calibration", "at each threshold", "Subgroups found", "like with like", "Provenance"),
    ):
        assert heading in page.text
    assert all(name in page.text for name in HOSTILE)
    assert "\u202e" not in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "img", "i", "iframe"}
    assert not [link for link in page.links() if ":" in link or link.startswith("/")]


def test_withheld_groups_appear_nowhere():
    rows = pl.concat([ROWS, counted_rows(tiny=(1, 1, 1, 0))])
    check = {"parity": "four_fifths", "by": "g"}
    config = audit(check, groups=["g"], hiring={"race": "g"}, min_group_size=10)
    assert "tiny" in text_of(config, rows)
    assert "tiny" not in text_of({**config, "withhold_under": 10}, rows)


@pytest.mark.slow
def test_page_is_no_larger_for_100_000_groups_than_for_500():
    config = audit(
        {"parity": "four_fifths", "by": "g"},
        columns={"score": "score"},
        groups=["g", ["g", "sex"]],
        min_group_size=2,
        withhold_under=0,
    )
    sizes = []
    for count in (500, 100_000):
        rows = scored([f"g{n}" for n in range(count)], 5 * count // 2)
        html = report_of(fairpipe.check(config, rows))
        assert f"All {count:,} groups" in html
        sizes.append(len(html))
    assert sizes[1] < 1.2 * sizes[0] < 100_000


@pytest.mark.parametrize("values", [[0.0, 0.0], [1e-300, 2e-300], [-1e150, 1e150], [1e9, 1e9 + 1]])
def test_extreme_values_are_drawn_or_listed(values):
    rows = pl.DataFrame({"g": ["a", "b"] * 40, "p": values * 40})
    check = {"parity": "mean_prediction", "by": "g", "max_gap": 1}
    config = audit(check, task="regression", columns={"prediction": "p"}, threshold=None)
    assert "Mean prediction, by g" in text_of(config, rows)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAIRPIPE_TEST_SEEDS", "3"))))
@pytest.mark.slow
def test_any_formula_gets_its_card(seed):
    random = RandomAudit(seed)
    extras = [{}, {"confidence": 0.9}, {"withhold_under": 3, "min_group_size": 3}][seed % 3]
    random.config |= {"groups": ["h", ["h", "flag"]], "positive_is": "adverse", **extras}
    result = random.run(dict.fromkeys(random.formula() for _ in range(6)))
    html = report_of(result)
    assert html.count("<article") == len(result.verdicts)
    assert not re.search(r'="-?(nan|inf)|\bNone\b', html)
