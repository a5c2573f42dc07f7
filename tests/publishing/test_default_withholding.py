"""With no option set, what is published says nothing of a few people, and nothing else changes."""

import shutil
import stat

import polars as pl
import pytest

import fairpipe
from tests.support import nights
from tests.support.publishing import (
    PARITY,
    audit,
    manifest_of,
    people,
    plus_one,
    rewrite,
    table_of,
    verified,
)

RARE = "Zyzzyva"
ONE = people({"a": 150, "b": 120, RARE: 1}).with_row_index("id")
ROWS = ONE.with_columns(s=pl.when(g=RARE).then(0.013).otherwise("s"))
KEYS = {
    "groups": ["g", ["g", "h"]],
    "expect_groups": {"g": ["a", "b"]},
    "transforms": {"once": [{"deduplicate": "id"}], "strict": [{"threshold": 0.7}]},
}
CHECKS = [
    PARITY | {"min_ratio": 0.5},
    PARITY | {"name": "crossed", "by": ["g", "h"], "min_ratio": 0.99},
    PARITY | {"name": "by k", "by": "k", "control": "g", "min_ratio": 0.1},
    "for each g: after once: positive_rate <= 1",
    "gap(auc by g) <= 0.5",
    {"name": "gate", "no_worse": "accuracy", "than": "strict", "by": "g", "margin": 0.5},
    {"name": "scan", "scan": "positive_rate", "over": ["g", "h"], "max_gap": 0.1},
    "accuracy >= 0.5",
]


def holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file() and ".private" not in path.parts)
    return [path.name for path in files if text.encode() in path.read_bytes()]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    found = audit(*CHECKS, rows=ROWS, **KEYS)
    fairpipe.publish(found, tmp_path_factory.mktemp("out"))
    return found


@pytest.fixture
def copy(result, tmp_path):
    shutil.copytree(result.run_dir.parents[1], tmp_path / "out")
    return tmp_path / "out/loans" / result.run_dir.name


def test_one_person_is_in_the_result_and_in_no_published_file(result):
    assert RARE in result.verdicts[0].message
    assert RARE in result.to_json()
    output = result.run_dir.parents[1]
    assert holding(output, RARE) == []
    assert stat.S_IMODE((output / ".private/loans").stat().st_mode) == 0o700
    assert "fewer than 5 people are withheld" in manifest_of(result.run_dir)["warnings"][0]


def test_a_failure_that_rests_on_one_person_still_fails_and_says_where_to_look(result):
    published = table_of(result.run_dir, "verdicts.arrow")
    assert published["status"].to_list() == [each.status for each in result.verdicts]
    rests, crossed, *_, overall = published.iter_rows(named=True)
    assert (rests["status"], rests["value"]) == ("fail", None)
    assert "`fairpipe explain`" in rests["message"]
    assert "Without them it is pass" in rests["message"]
    assert (crossed["value"], "This leaves out groups" in crossed["message"]) == (None, True)
    assert overall["value"] == result.verdicts[-1].value


def test_verify_recomputes_every_check_from_the_private_counts(copy):
    found = verified(copy)
    assert found["differences"] == []
    expected = {"check 'parity'", "check 'by k'", "check 'check 3'", "the statistics"}
    assert expected | {"the tables about the whole audit"} < set(found["confirmed"])
    cube = next(p for p in sorted(copy.glob("cube/*.arrow")) if "key:g" in pl.read_ipc_schema(p))
    name = f"cube/{cube.name}"
    rewrite(copy, name, plus_one(table_of(copy, name), "n", 0))
    assert verified(copy)["differences"]


def test_without_the_private_counts_verify_recomputes_what_is_published(copy):
    (private,) = copy.parents[1].glob(".private/loans/*")
    private.write_bytes(b"rot")
    assert "private file has changed" in verified(copy)["differences"][0]
    private.unlink()
    found = verified(copy)
    assert found["differences"] == []
    assert {"the statistics", "check 'crossed'", "check 'check 7'"} < set(found["confirmed"])
    assert "check 'parity': it rests on counts that are withheld" in found["not_recomputed"]


def test_profiles_are_published_in_steps_of_five_people_or_more(tmp_path):
    run = fairpipe.publish(audit(rows=ROWS), tmp_path)
    assert table_of(run, "tables/calibration.arrow")["rows"].min() >= 5
    edges = table_of(run, "tables/thresholds.arrow")["threshold"].to_list()
    assert len(edges) > 5
    between = ROWS.filter(pl.col("g") != RARE).group_by(
        "g", pl.sum_horizontal(pl.col("s") >= edge for edge in edges)
    )
    assert between.len()["len"].min() >= 5
    assert not [p for p in run.glob("cube/*.arrow") if "bin:score" in pl.read_ipc_schema(p)]


def test_zero_turns_it_off(tmp_path):
    run = fairpipe.publish(audit(rows=ROWS, withhold_under=0), tmp_path)
    assert {"statistics.arrow", "report.html"} < {*holding(run, RARE)}
    assert not (tmp_path / ".private").exists()
    assert verified(run)["verified"]


def test_the_hiring_tables_stay_whole(tmp_path):
    run = fairpipe.publish(audit(rows=ROWS, hiring={"race": "g"}), tmp_path)
    assert [RARE] in table_of(run, "tables/hiring.arrow")["key"].to_list()


@pytest.mark.parametrize("keys", [{}, {"min_group_size": 30, "withhold_under": 11}])
@pytest.mark.parametrize("formula", ["mean(bonus) >= 0", "gap(mean(bonus) by h) >= 0"])
def test_the_mean_of_one_value_is_not_published(tmp_path, formula, keys):
    bonus = pl.when(id=7).then(123_456).when(pl.col("h") != ROWS["h"][7]).then(0)
    rows = ROWS.with_columns(bonus=bonus if "gap" in formula else pl.when(id=7).then(123_456))
    run = fairpipe.publish(audit(formula, rows=rows, **keys), tmp_path)
    assert holding(run, "123,456") == holding(run, "123456") == []
    tables = (pl.read_ipc(path) for path in run.rglob("*.arrow"))
    assert not [c for t in tables for c in t if c.dtype.is_float() and (c == 123_456).any()]


@pytest.mark.parametrize("keys", [{}, {"min_group_size": 30, "withhold_under": 11}])
def test_a_vanished_group_of_one_is_not_named(tmp_path, keys):
    rows = nights.days(range(8)).with_columns(
        g=pl.when(id=10_007).then(pl.lit(RARE)).otherwise("g")
    )
    settings = nights.config(PARITY, time="at", window="4d", output=str(tmp_path), **keys)
    nights.run(settings, nights.night(7), data=rows)
    assert holding(tmp_path, RARE) == []


@pytest.mark.parametrize("keys", [{}, {"min_group_size": 30, "withhold_under": 5}])
@pytest.mark.parametrize("days", [(1, 2, 3, 4, 12), (1, 2, 8, 9, 10, 11, 12)])
def test_the_guards_cubes_tell_nothing_of_a_rare_group(tmp_path, keys, days):
    """It has one person a day, and five in the window or only with the window before."""
    is_rare = pl.col("id").is_in([7 + 10_000 * day for day in days])
    rows = nights.days(range(14)).with_columns(g=pl.when(is_rare).then(pl.lit(RARE)).otherwise("g"))
    settings = nights.config(PARITY, time="at", window="7d", output=str(tmp_path), **keys)
    run = nights.run(settings, nights.night(13), data=rows).run_dir
    cubes = [pl.read_ipc(path) for path in run.glob("cube/*.arrow")]
    named = [cube for cube in cubes if "key:g" in cube and RARE in cube["key:g"]]
    assert bool(named) == (len(days) > 5)
    assert not [cube for cube in named if any("day" in name for name in cube.columns)]
    assert verified(run)["differences"] == []
    shutil.rmtree(tmp_path / ".private", ignore_errors=True)
    assert verified(run)["differences"] == []


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"min_group_size": 30, "withhold_under": 11}])
def test_a_class_of_one_is_not_named(tmp_path, keys):
    rows = nights.days(range(3)).with_columns(pl.col("p", "y").cast(pl.String))
    rows = rows.with_columns(y=pl.when(id=7).then(pl.lit(RARE)).otherwise("y"))
    checks = "accuracy > 0.1", PARITY, PARITY | {"name": "odds", "parity": "equalized_odds"}
    settings = nights.config(*checks, task="multiclass", time="at", output=str(tmp_path), **keys)
    run = nights.run(settings, nights.night(2), data=rows).run_dir
    assert holding(tmp_path, RARE) == []
    assert not [p for p in run.rglob("*.arrow") if RARE in str(pl.read_ipc(p).rows())]
    assert {*table_of(run, "statistics.arrow")["class"]} == {None, "0", "1"}
    assert verified(run)["differences"] == []
    shutil.rmtree(tmp_path / ".private", ignore_errors=True)
    assert verified(run)["differences"] == []


@pytest.mark.parametrize(("earners", "published"), [(1, None), (20, 918_273)])
def test_winf_is_not_published_where_it_may_be_one_persons_value(tmp_path, earners, published):
    rows = ROWS.with_columns(pay=pl.when(pl.col("id") < earners).then(918_273).otherwise(0))
    found = audit('winf(pay, g == "a", g == "b") <= 1', rows=rows.filter(pl.col("g") != RARE))
    run = fairpipe.publish(found, tmp_path)
    assert found.verdicts[0].value == 918_273
    assert table_of(run, "verdicts.arrow")["status", "value"].rows() == [("fail", published)]
    assert bool(holding(run, "918273") + holding(run, "918,273")) == bool(published)


@pytest.mark.parametrize("keys", [{}, {"withhold_under": 0}])
def test_a_hint_is_for_the_terminal_alone(tmp_path, keys):
    email = pl.when(id=7).then(pl.lit("tess@clinic.example")).otherwise(pl.format("p{}@x", "id"))
    step = {"filter": 'email != "test@clinic.example"'}
    found = audit(rows=ROWS.with_columns(email=email), prepare=[step], **keys)
    assert "tess@clinic.example" in " ".join(found.warnings)
    assert holding(fairpipe.publish(found, tmp_path), "tess@clinic.example") == []


def test_previous_and_monitors_go_on_from_the_whole_counts(tmp_path):
    watch = {"monitor": "positive_rate", "by": "g", "max_gap": 0.5}
    steady = "for each g: change(positive_rate from previous) <= 1"
    rare = pl.when(pl.col("id") % 10_000 == 7).then(pl.lit(RARE)).otherwise("g")
    found = []
    for name, keys in {"default": {}, "off": {"withhold_under": 0}}.items():
        settings = nights.config(watch, steady, time="at", output=str(tmp_path / name), **keys)
        for number in (0, 1):
            rows = nights.decisions(number).with_columns(g=rare)
            last = nights.run(settings | {"retention": 1}, nights.night(number), data=rows)
        assert verified(last.run_dir)["verified"]
        found.append((last.verdicts[0].tables["monitor"].rows(), last.evidence_frame.rows()))
    assert found[0] == found[1]
    assert len(found[0][0]) == 2
    assert holding(tmp_path / "default", RARE) == []

    shutil.rmtree(tmp_path / "default/.private")
    with pytest.raises(fairpipe.InputError, match="damaged or gone"):
        nights.audit(
            settings | {"output": str(tmp_path / "default")},
            nights.night(5),
            data=nights.decisions(5),
        )


def test_retention_removes_a_runs_private_counts_with_it(tmp_path):
    runs = [
        fairpipe.publish(audit("true", rows=ROWS, as_of=f"2026-0{n}-01", retention=1), tmp_path)
        for n in (1, 2, 3)
    ]
    kept = sorted(path.stem for path in (tmp_path / ".private/loans").iterdir())
    assert kept == [run.name for run in runs[1:]]
