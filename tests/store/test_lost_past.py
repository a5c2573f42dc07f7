"""A past that is lost is never taken for a clean one."""

import shutil
from datetime import timedelta

import polars as pl
import pytest

import fairpipe
from tests.support.nights import audit, config, day, days, night, run, statuses
from tests.support.publishing import latest, verified

STEADY = "change(positive_rate from previous) in [-0.1, 0.1]"
WATCH = {"monitor": "demographic_parity", "by": "g", "max_gap": 0.05}
UNFAIR_THEN_FAIR = pl.concat([days(range(5), rates=(0.8, 0.2)), days(range(5, 12))])
FAIR_REST = UNFAIR_THEN_FAIR.filter(pl.col("at") >= day(5))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rates(**by_group):
    rows = [(g, int(i < 100 * rate), 1) for g, rate in by_group.items() for i in range(100)]
    return pl.DataFrame(rows, ["g", "p", "y"], orient="row").with_row_index("id")


def without_cubes(folder):
    shutil.rmtree(folder / "cube")


def without_head(folder):
    for name in ("manifest.json", "summary.json"):
        (folder / name).write_text("{")


def without_pointer(folder):
    shutil.rmtree(folder)
    (folder.parent / "latest.json").unlink()


def without_audit(folder):
    shutil.rmtree(folder.parent)


LOSSES = [without_cubes, without_head, shutil.rmtree]


def watching(**keys):
    return config(WATCH | keys.pop("check", {}), time="at", output="out", **keys)


def alarmed(settings, rows=UNFAIR_THEN_FAIR):
    result = run(settings, night(11), data=rows)
    assert statuses(result)["c0"] == "fail"
    return result.run_dir


def same(rows, **options):
    return rows


@pytest.mark.parametrize(
    "settings",
    [config(STEADY), config(WATCH, time="at"), config(schedule="0 2 * * *")],
    ids=["previous", "monitor", "schedule"],
)
def test_an_audit_with_a_history_names_its_output(settings):
    with pytest.raises(fairpipe.ConfigError, match="name the `output`"):
        audit(settings, night(11), data=FAIR_REST)
    assert audit(settings, night(11), data=FAIR_REST, output="out").passed


@pytest.mark.slow
@pytest.mark.parametrize("lose", LOSSES)
@pytest.mark.parametrize("failed_since", [False, True])
def test_a_lost_previous_run_keeps_the_gate_shut_until_a_person_opens_it(lose, failed_since):
    settings, changed = config(STEADY, output="out"), rates(a=0.1)
    first = run(settings, night(0), data=rates(a=0.8))
    if failed_since:
        run(settings, night(1), data=changed)
    lose(first.run_dir)
    result = run(settings, night(2), data=changed)
    assert f"{first.run_dir.name}, are damaged or gone" in result.violations[0].message
    assert verified(result.run_dir)["verified"]
    assert not audit(settings, night(3), data=changed).passed
    run(config({"formula": STEADY, "severity": "warn"}, output="out"), night(3), data=changed)
    assert statuses(audit(settings, night(4), data=changed)) == {"c0": "pass"}


def test_a_candidate_does_not_pass_for_want_of_a_previous_run():
    result = audit(config(STEADY, source="own.csv", output="out"), data=rates(a=0.5))
    assert "nothing to be compared with" in result.violations[0].message


def test_a_new_group_does_not_excuse_an_old_one():
    formula = "for each g: after clean: change(positive_rate from previous) >= -0.03"
    settings = config(formula, transforms={"clean": [{"deduplicate": "id"}]}, output="out")
    run(settings, night(0), data=rates(n=0.8, s=0.8))
    result = run(settings, night(1), data=rates(n=0.1, s=0.8, w=0.8))
    assert [(v.status, v.witness) for v in result.violations] == [("fail", "g = n, after clean")]
    assert verified(result.run_dir)["verified"]
    assert not audit(settings, night(1), data=rates(x=0.1, z=0.1)).passed


def test_a_mistyped_year_is_neither_the_latest_run_nor_the_previous_one(tmp_path):
    settings = config(STEADY, output="out", retention=1)
    first = run(settings, night(0), data=rates(a=0.5))
    run(settings, "2262-01-01", data=rates(a=0.55))
    assert latest(tmp_path / "out", "n") == first.run_dir.name
    second = run(settings, night(1), data=rates(a=0.1))
    assert latest(tmp_path / "out", "n") == second.run_dir.name
    assert second.verdicts[0].value == pytest.approx(-0.4)


@pytest.mark.parametrize("options", [{"token_column": "x"}, {"url": "https://a.example/t?v=2"}])
def test_an_alarm_outlives_options_that_are_not_published(options):
    settings = watching(prepare=[{"python": {"function": f"{__name__}:same", "options": options}}])
    alarmed(settings)
    assert statuses(audit(settings, night(12), data=FAIR_REST))["c0"] == "fail"


@pytest.mark.parametrize("lose", [*LOSSES, without_pointer, without_audit])
def test_an_alarm_outlives_a_lost_run_until_since_is_moved(lose):
    lose(alarmed(watching()))
    with pytest.raises(fairpipe.InputError, match=f"damaged or gone.*`since: {day(5)}`"):
        audit(watching(), night(12), data=FAIR_REST)
    assert audit(watching(check={"since": day(5)}), night(12), data=FAIR_REST).passed


def test_an_older_ledger_stands_in_for_a_lost_one_where_the_source_has_the_days_since():
    run(watching(), night(6), data=UNFAIR_THEN_FAIR)
    without_cubes(alarmed(watching()))
    assert statuses(audit(watching(), night(12), data=FAIR_REST))["c0"] == "fail"


def test_an_alarm_outlives_a_rerun_a_cut_day_and_a_since_that_is_not_past_its_cause():
    alarmed(watching())
    cut = UNFAIR_THEN_FAIR.filter((pl.col("at") >= day(5)) | (pl.col("g") == "a"))
    for settings, as_of, rows in [
        (watching(), night(11), FAIR_REST),
        (watching(), night(12), cut),
        (watching(check={"since": day(1)}), night(12), FAIR_REST),
    ]:
        assert statuses(audit(settings, as_of, data=rows))["c0"] == "fail"


def test_an_alarm_outlives_a_change_of_steps():
    alarmed(watching())
    with pytest.raises(fairpipe.InputError, match="its alarm in the run"):
        audit(watching(prepare=[{"filter": "id >= 0"}]), night(12), data=FAIR_REST)


def test_an_alarm_outlives_the_rows_of_a_joined_table():
    settings = watching(join={"source": "people.parquet", "key": "id"})
    UNFAIR_THEN_FAIR.select("id", "g").write_parquet("people.parquet")
    alarmed(settings, UNFAIR_THEN_FAIR.drop("g"))
    FAIR_REST.select("id", "g").write_parquet("people.parquet")
    assert statuses(audit(settings, night(12), data=UNFAIR_THEN_FAIR.drop("g")))["c0"] == "fail"


@pytest.mark.parametrize("step", [{"threshold": {"top": 100}}, "above_median"])
def test_a_monitor_does_not_rank_all_of_history_at_once(step):
    with pytest.raises(fairpipe.ConfigError, match="all days at once"):
        audit(watching(columns={"score": "id"}, prepare=[step]), night(11), data=FAIR_REST)


def test_a_monitor_that_could_not_have_failed_says_so():
    rows = days(range(10), rates=(1, 0))
    few = pl.concat([rows.filter(g="a"), rows.filter(g="b").head(1)])
    (verdict,) = audit(watching(), night(9) + timedelta(hours=1), data=few).verdicts
    assert (verdict.status, "could not have failed" in verdict.message) == ("inconclusive", True)
