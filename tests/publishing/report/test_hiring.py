import json
import re
import statistics
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

import polars as pl
import pytest

import fairpipe
from fairpipe.base.errors import ConfigError, InputError
from tests.support.commands import command
from tests.support.pages import Page, report_of

SCORING = (
    "ll144_scoring_intersectional",
    {"prepare": [{"count_table": {"above_median": "above_median"}}]},
)
PASS_MARK = {"columns": {"score": "Combine"}, "threshold": 70, "prepare": []}
BOTH = ["sex", "race"]
PUBLISHED = {
    "ll144_selection_sex": ("ll144_selection_sex", {}, ["sex"]),
    "ll144_selection_race": ("ll144_selection_race", {}, ["race"]),
    "ll144_selection_intersectional": ("ll144_selection_intersectional", {}, BOTH),
    "ll144_scoring_intersectional": (*SCORING, BOTH),
    "ll144_scoring_sex": (*SCORING, ["sex"]),
    "ll144_scoring_race": (*SCORING, ["race"]),
    "eeoc_2023": ("eeoc_2023", {}, ["race"]),
    "eeoc_1979": ("eeoc_1979", {}, ["race"]),
    "ricci_pass_all": ("ricci", PASS_MARK, ["Race"]),
    **{
        f"ricci_pass_{rank.lower()}": (
            "ricci",
            {**PASS_MARK, "prepare": [{"filter": f'Position == "{rank}"'}]},
            ["Race"],
        )
        for rank in ("Captain", "Lieutenant")
    },
    "ricci_above_median": (
        "ricci",
        {"columns": {"score": "Combine"}, "prepare": ["above_median"]},
        ["Race"],
    ),
}


def hiring_audit(by=("race",), **keys):
    return {
        "name": "hiring",
        "prepare": ["count_table"],
        "hiring": {column.lower(): column for column in by},
        "checks": [{"name": "four-fifths", "parity": "four_fifths", "by": list(by)}],
        **keys,
    }


def counts(*rows):
    return pl.DataFrame(rows, ["race", "applicants", "selected"], orient="row", strict=False)


def categories(result, by):
    rows = result.tables["hiring"].iter_rows(named=True)
    return {" | ".join(filter(None, row["key"])): row for row in rows if row["by"] == list(by)}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_are_matched_to_the_printed_digits(shared_data, name):
    answers = json.loads((shared_data / "hiring" / "expected.json").read_text())
    assert answers.keys() - {"note"} == PUBLISHED.keys()
    expected, (file, keys, by) = answers[name]["groups"], PUBLISHED[name]
    source = str(shared_data / "hiring" / f"{file}.csv")
    result = fairpipe.check(hiring_audit(by, source=source, **keys))
    found = categories(result, by)
    assert found.pop("")["rows"] == 0
    assert found.keys() == expected.keys()
    for category, want in expected.items():
        row, kind = found[category], "selection" if "selected" in want else "scoring"
        assert row["kind"] == kind
        assert row["rows"] == want["applicants"]
        assert row["selected"] == want.get("selected", want.get("above_median"))
        assert row["rate"] == pytest.approx(want["rate"], abs=1e-11)
        assert row["impact_ratio"] == pytest.approx(want["impact_ratio"], abs=1e-11)
        assert (row["impact_ratio"] < 0.8) == want["below_four_fifths"]
        assert row["under_2_percent"] == want["under_2_percent"]
        if printed := want["published_impact_ratio"]:
            ours = Decimal(row["impact_ratio"]).quantize(Decimal(printed), ROUND_HALF_UP)
            assert str(ours) == printed
    assert result.passed != any(want["below_four_fifths"] for want in expected.values())


def test_exactly_four_fifths_passes():
    result = fairpipe.check(hiring_audit(), counts(("a", 100, 35), ("b", 100, 28)))
    assert result.passed
    assert categories(result, ["race"])["b"]["impact_ratio"] == 0.8


@pytest.mark.parametrize(("excludes", "ratios"), [(False, [0.5, 0.25, 1]), (True, [1, 0.5, None])])
def test_small_categories_are_listed_and_unknowns_only_counted(excludes, ratios):
    rows = counts(
        ("a", 900, 450), ("b", 20, 5), ("c", 19, 19), (None, 31, 31), ("Declined", 30, 30)
    )
    hiring = {"race": "race", "unknown": "Declined", "exclude_under_2_percent": excludes}
    result = fairpipe.check(hiring_audit(hiring=hiring), rows)
    found = categories(result, ["race"])
    assert [found[name]["impact_ratio"] for name in "abc"] == ratios
    assert [found[name]["under_2_percent"] for name in "abc"] == [False, False, True]
    text = Page(report_of(result)).text
    assert f"c 19 19 100.0% {'left out' if excludes else '1.000'}" in text
    assert "unknown: 61 applicants" in text
    assert "no legal conclusion" in text


@pytest.mark.parametrize("rows", [[("a", 5, 0), ("b", 5, 0)], [(None, 5, 1)]])
def test_no_ratio_exists_where_nobody_known_is_selected(rows):
    result = fairpipe.check(hiring_audit(), counts(*rows).cast({"race": pl.String}))
    assert result.tables["hiring"]["impact_ratio"].count() == 0
    assert "Impact ratios" in report_of(result)


@pytest.mark.parametrize("scores", [[1, 2, 3], [1, 2, 3, 4], [1, 2, 2, 3], [5, 5], [1, 1, 2, 2, 2]])
def test_scoring_rate_counts_those_strictly_above_the_median(scores):
    config = hiring_audit(columns={"score": "score"}, prepare=["above_median"])
    result = fairpipe.check(config, pl.DataFrame({"race": "a", "score": scores}))
    median = statistics.median(scores)
    assert categories(result, ["race"])["a"]["selected"] == sum(each > median for each in scores)
    assert f"above_median: the median score is {median:g}" in result.warnings


def test_impossible_counts_are_all_named():
    rows = counts(("a", 5.0, 6), ("b", 5.0, 5), ("c", None, 1), ("d", 2.5, 1), ("e", 3.0, -1))
    with pytest.raises(InputError) as raised:
        fairpipe.check(hiring_audit(), rows)
    assert "row 1: selected is 6 and applicants is 5" in str(raised.value)
    assert [f"row {n}:" in str(raised.value) for n in range(2, 6)] == [False, True, True, True]


def test_a_misspelt_unknown_gets_a_warning():
    config = hiring_audit(hiring={"race": "race", "unknown": "declined"})
    result = fairpipe.check(config, counts(("a", 9, 4), ("Declined", 9, 4)))
    assert "did you mean 'Declined'?" in " ".join(result.warnings)


def test_tables_are_refused_where_positive_is_not_selected():
    with pytest.raises(ConfigError, match="must mean selected"):
        fairpipe.check(hiring_audit(positive_is="adverse"), counts(("a", 9, 4)))


SMALL_AND_UNKNOWN = counts(("a", 900, 450), ("b", 900, 400), ("c", 30, 3), ("Declined", 170, 17))
EXCLUDING = {"race": "race", "unknown": "Declined", "exclude_under_2_percent": True}


def test_checks_leave_out_whom_the_tables_do_and_say_so():
    result = fairpipe.check(hiring_audit(hiring=EXCLUDING), SMALL_AND_UNKNOWN)
    (verdict,) = result.verdicts
    assert (verdict.status, verdict.coverage) == ("pass", 0.9)
    assert verdict.value == result.tables["hiring"]["impact_ratio"].min()
    assert "unknown or under 2% in `hiring`: Declined, c" in " ".join(result.warnings)
    assert "Not compared: Declined, c." in Page(report_of(result)).text
    whole = hiring_audit(hiring=EXCLUDING | {"applies_to_checks": False})
    assert fairpipe.check(whole, SMALL_AND_UNKNOWN).status == "fail"


def without_checks(**hiring):
    return {"name": "hiring", "prepare": ["count_table"], "hiring": {"race": "race", **hiring}}


def test_without_a_check_there_is_no_pass_mark_and_no_claim_to_have_passed():
    result = fairpipe.check(without_checks(), counts(("a", 100, 90), ("b", 100, 10)))
    text = Page(report_of(result)).text
    assert result.passed
    assert "hiring: impact ratios No pass mark is set" in text.replace("ratiosNo", "ratios No")
    assert "passed" not in text


@pytest.mark.parametrize("rows", [[("a", 9, 0), ("b", 9, 0)], [("a", 9, 4), (None, 9, 4)]])
def test_tables_that_compare_nobody_do_not_pass(rows):
    assert not fairpipe.check(without_checks(), counts(*rows)).passed


def jobs():
    clerks = counts(("a", 900, 450), ("b", 900, 400), ("c", 30, 3), (None, 7, 1))
    cooks = counts(("a", 40, 10), ("b", 30, 15), ("c", 30, 6))
    return {"clerk": clerks, "cook": cooks}


def test_each_job_s_table_is_that_of_its_rows_alone():
    rows = pl.concat(part.with_columns(role=pl.lit(job)) for job, part in jobs().items())
    formula = "for each role: ratio(positive_rate by race) >= 0.8"
    config = without_checks(by="role", exclude_under_2_percent=True)
    result = fairpipe.check(config | {"checks": [{"name": "c", "formula": formula}]}, rows)
    found = result.tables["hiring"].partition_by("job", include_key=False)
    for table, part in zip(found, [rows, *jobs().values()], strict=True):
        alone = fairpipe.check(without_checks(exclude_under_2_percent=True), part)
        assert table.equals(alone.tables["hiring"])
    assert result.verdicts[0].witness == "role = cook: c against b"
    assert "fails in 1 of 2 groups" in result.verdicts[0].message


def test_the_summary_for_posting_has_the_tables_and_nothing_internal(tmp_path):
    rows = pl.concat(part.with_columns(role=pl.lit(job)) for job, part in jobs().items())

    def posted(**summary):
        config = without_checks(by="role", exclude_under_2_percent=True, summary=summary)
        result = fairpipe.check(config | {"about": {"limitations": "Internal"}}, rows)
        run = fairpipe.publish(result, tmp_path)
        assert command("verify", str(run)).status == 0
        return Page((run / "hiring-summary.html").read_text(encoding="utf-8"))

    draft = posted(data="Our <b>own").text
    assert "yet to state: hiring.summary.distribution_date, hiring.summary.exclusions." in draft
    page = posted(data="Our <b>own", distribution_date=date(2025, 1, 6), exclusions="Too few")
    for words in ("Our <b>own", "2025-01-06", "c 30 3 10.0% left out", "c 30 6 20.0% 0.400"):
        assert words in page.text
    assert "unknown: 7 applicants" in page.text
    assert not re.search("draft|Internal|passed", page.text)
    assert page.links() == []


def test_nobody_selected_among_the_compared_does_not_pass():
    rows = counts(("a", 680, 0), ("b", 300, 0), ("Declined", 200, 190))
    assert fairpipe.check(without_checks(**EXCLUDING), rows).status == "fail"
    assert fairpipe.check(hiring_audit(hiring=EXCLUDING), rows).status == "no_data"
    with pytest.raises(ConfigError, match="applies_to_checks"):
        fairpipe.check(without_checks(**EXCLUDING, applies_to_checks=False), rows)


@pytest.mark.parametrize("selected", [(5, 0), (5, 5)])
def test_one_category_with_someone_selected_is_enough(selected):
    rows = counts(("a", 9, selected[0]), ("b", 9, selected[1]))
    assert fairpipe.check(without_checks() | {"confidence": 0.95}, rows).status == "pass"


def test_the_table_by_both_needs_someone_selected_too():
    rows = counts(("a", 9, 0), ("b", 9, 0), ("a", 9, 4), (None, 9, 4))
    rows = rows.with_columns(sex=pl.Series(["f", "m", None, "f"]))
    assert fairpipe.check(without_checks(sex="sex"), rows).status == "fail"


def summary_of(folder, people, data="Ours", **keys):
    config = without_checks(summary={"data": data, "distribution_date": "2025"})
    config |= {"prepare": [], "columns": {"prediction": "p"}, "missing": "skip", **keys}
    rows = pl.DataFrame(people, ["race", "p"], orient="row").with_columns(day=date(2025, 1, 6))
    run = fairpipe.publish(fairpipe.check(config, rows), folder)
    return Page((run / "hiring-summary.html").read_text(encoding="utf-8")).text


DECIDED = [("a", 1), ("a", 0), ("b", 1), ("b", 0)] * 10


def test_the_summary_counts_those_without_a_decision(tmp_path):
    text = summary_of(tmp_path, DECIDED + [("b", None)] * 7 + [("c", None), (None, None)] * 30)
    for words in ("b 20 10 50.0% 1.000 7", "c 0 0 – – 30", "no decision: 37", "unknown: 30"):
        assert words in text
    assert "draft" not in text


def test_the_summary_is_a_draft_without_words_or_sound_data(tmp_path):
    assert "yet to state: hiring.summary.data" in summary_of(tmp_path / "a", DECIDED, " \n")
    assert "failed a guard" in summary_of(tmp_path / "b", DECIDED, time="day", max_age="1d")
    assert "no impact ratios" in summary_of(tmp_path / "c", [("a", 0), ("b", 0)] * 10)


@pytest.mark.parametrize(
    ("undecided", "size", "status"), [("W", 30, "fail"), ("N", 10, "pass"), ("X", 0, "no_data")]
)
def test_a_check_takes_the_2_percent_of_those_with_a_decision(undecided, size, status):
    counts = [("W", 1, 245), ("W", 0, 245), ("B", 1, 240), ("B", 0, 240), ("N", 0, size)]
    rows = [(race, "j", d) for race, d, n in [*counts, (undecided, None, 600)] for _ in range(n)]
    checks = [
        {"name": "all", "parity": "four_fifths", "by": "race"},
        {"name": "jobs", "formula": "for each job: ratio(positive_rate by race) >= 0.8"},
    ]
    hiring = {"race": "race", "by": "job", "exclude_under_2_percent": True}
    config = {"name": "a", "columns": {"prediction": "d"}, "missing": "skip", "checks": checks}
    result = fairpipe.check(
        config | {"hiring": hiring}, pl.DataFrame(rows, ["race", "job", "d"], orient="row")
    )
    assert [verdict.status for verdict in result.verdicts] == [status] * 2
    assert result.tables["hiring"]["excluded"].any() == (status == "pass")
