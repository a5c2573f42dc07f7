import json
import shutil
import sys

import polars as pl
import pytest

import fairpipe
from tests.support.commands import command, command_on
from tests.support.publishing import (
    HOSTILE,
    PARITY,
    ROWS,
    audit,
    people,
    plus_one,
    rewrite,
    settings,
    table_of,
    verified,
)

WORLDS = {"transforms": {"strict": [{"threshold": 0.7}]}, "relations": {"r": ["self", "strict"]}}
CHECKS = [
    PARITY,
    PARITY | {"name": "controlled", "control": "h"},
    "known r: for each g: given age > 30: recall >= 0.5",
    "change(gap(accuracy by g) from strict) <= 0.1 and mean(age) > 18",
    "tv(predicted, age < 40, age >= 40) <= 0.2",
]
OWN_CODE = """
import pathlib
from fairpipe.statistics import LinearFractionalStatistic

pathlib.Path(__file__).with_name("imported").touch()

class Cost(LinearFractionalStatistic):
    def num_intercept(self, label): return 0.3 * label
    def num_slope(self, label): return 1 - 1.3 * label
    def denom_intercept(self, label): return 1.0
    def denom_slope(self, label): return 0.0

def keep(rows):
    return rows
"""


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return fairpipe.publish(audit(*CHECKS, **WORLDS), tmp_path_factory.mktemp("out"))


@pytest.fixture
def run(published, tmp_path):
    shutil.copytree(published.parents[1], tmp_path / "copy")
    return tmp_path / "copy" / published.relative_to(published.parents[1])


def differences(run):
    return "\n".join(verified(run)["differences"])


def test_an_untouched_run_verifies_wherever_it_is_moved(run):
    (run / ".DS_Store").touch()
    ran = command("verify", str(run), "--json")
    assert ran.status == 0
    found = json.loads(ran.out)
    assert sum(text.startswith("check ") for text in found["confirmed"]) == len(CHECKS)
    assert "the statistics" in found["confirmed"]
    assert len(found["not_recomputed"]) == 1


def test_a_run_that_is_moved_alone_lacks_only_the_counts_behind_its_profiles(published, tmp_path):
    found = verified(shutil.copytree(published, tmp_path / "alone"))
    assert found["differences"] == []
    assert sum(text.startswith("check ") for text in found["confirmed"]) == len(CHECKS)
    assert found["not_recomputed"][:-1] == [
        "the tables tables/thresholds.arrow, tables/calibration.arrow: the run's private file is "
        "not here"
    ]


@pytest.mark.parametrize(
    ("checks", "keys"),
    [
        (CHECKS, {"confidence": 0.9, **WORLDS}),
        (CHECKS, {"columns": {"label": "y", "score": "s", "weight": "w"}, **WORLDS}),
        ([PARITY], {"threshold": "soft"}),
        (
            [PARITY],
            {"task": "multiclass", "threshold": None, "columns": {"label": "h", "prediction": "k"}},
        ),
        (
            ["gap(mean_error by g) < 1"],
            {"task": "regression", "threshold": None, "columns": {"label": "y", "prediction": "s"}},
        ),
    ],
    ids=["confidence", "weights", "soft", "multiclass", "regression"],
)
def test_every_kind_of_audit_is_recomputed(tmp_path, checks, keys):
    found = verified(fairpipe.publish(audit(*checks, **keys), tmp_path))
    assert found["differences"] == []
    assert sum(text.startswith("check ") for text in found["confirmed"]) == len(checks)


def test_a_changed_or_absent_file_is_named(run):
    (run / "report.html").write_text("all is well")
    (run / "cube/0.arrow").unlink()
    ran = command("verify", str(run))
    assert ran.status == 1
    printed = ran.out
    assert "report.html does not have the hash" in printed
    assert "cube/0.arrow is absent" in printed


def test_one_more_row_in_any_cube_is_noticed_though_the_hashes_match(tmp_path):
    run = fairpipe.publish(
        audit(PARITY, "P(predicted | age > 30) > 0.1", withhold_under=0), tmp_path
    )
    cubes = sorted(run.glob("cube/*.arrow"))
    assert len(cubes) > 3
    for path in cubes:
        cube = pl.read_ipc(path.read_bytes())
        altered = plus_one(plus_one(plus_one(cube, "n", 0), "w", 0), "w2", 0)
        rewrite(run, f"cube/{path.name}", altered)
        assert "do not add up" in differences(run), path.name
        rewrite(run, f"cube/{path.name}", cube)


@pytest.mark.parametrize(
    ("name", "column", "row"),
    [
        ("statistics.arrow", "numerator", 20),
        ("evidence.arrow", "denominator", 2),
        ("verdicts.arrow", "value", 0),
        ("expectations.arrow", "value", 1),
        ("tables/parity--significance.arrow", "fisher_p", 0),
        ("tables/calibration.arrow", "rows", 0),
    ],
)
@pytest.mark.slow
def test_one_changed_figure_in_a_table_is_noticed_though_the_hashes_match(run, name, column, row):
    rewrite(run, name, plus_one(table_of(run, name), column, row))
    found = differences(run)
    assert f"{column} is " in found
    assert "in csv/" not in found


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("csv/statistics.csv", b",120,", b",121,"),
        ("summary.json", b'"rows": 300', b'"rows": 301'),
        ("suite.json", b'"min_value": 0.8', b'"min_value": 0.1'),
        ("validation.json", b'"observed_value": 1.0', b'"observed_value": 2.0'),
        ("cube/index.json", b'"worlds"', b'"words"'),
        ("cube/1.arrow", b"ARROW1", b"broken"),
    ],
)
def test_a_changed_copy_or_a_broken_file_is_a_difference(run, name, old, new):
    content = (run / name).read_bytes()
    assert old in content
    rewrite(run, name, content.replace(old, new))
    assert differences(run)


def test_a_dropped_verdict_and_a_loosened_config_are_noticed(run):
    manifest = json.loads((run / "manifest.json").read_bytes())
    manifest["config"]["checks"][0]["min_ratio"] = "0.1"
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert "check 'parity'" in differences(run)
    del manifest["config"]["checks"][0]
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert "the list of checks" in differences(run)


def test_checks_that_need_rows_are_named(tmp_path):
    scan = {"name": "scan", "scan": "positive_rate", "over": ["g", "h"], "max_gap": 0.5}
    result = audit("auc > 0.5", 'winf(age, g == "a", g == "b") < 99', scan, PARITY)
    found = verified(fairpipe.publish(result, tmp_path))
    assert found["differences"] == []
    named = [text.split("'")[1] for text in found["not_recomputed"] if "needs the rows" in text]
    assert named == ["check 0", "check 1", "scan"]


def test_own_statistics_are_recomputed_without_running_their_code(tmp_path, monkeypatch):
    (tmp_path / "own_audit_code.py").write_text(OWN_CODE)
    monkeypatch.chdir(tmp_path)
    own = {
        "statistics": {"cost": "own_audit_code:Cost"},
        "prepare": [{"python": "own_audit_code:keep"}],
    }
    run = fairpipe.publish(audit("gap(cost by g) <= 0.1", **own), tmp_path)
    (tmp_path / "imported").unlink()
    for name in [name for name in sys.modules if "own_audit_code" in name]:
        del sys.modules[name]
    found = verified(run)
    assert found["differences"] == []
    assert "check 'check 0'" in found["confirmed"]
    assert not (tmp_path / "imported").exists()
    assert not [name for name in sys.modules if "own_audit_code" in name]


def test_what_is_no_run_is_bad_input(run, tmp_path):
    ran = command("verify", str(tmp_path / "absent"))
    assert ran.status == 2
    assert "not a published run" in ran.err
    manifest = json.loads((run / "manifest.json").read_bytes())
    manifest["files"]["../outside"] = "0"
    (run / "manifest.json").write_text(json.dumps(manifest))
    ran = command("verify", str(run))
    assert ran.status == 2
    assert "is damaged" in ran.err


def test_explain_shows_the_same_tree_from_a_config_and_from_its_run(published, tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    config = tmp_path / "audit.json"
    config.write_text(json.dumps(settings(*CHECKS, **WORLDS, source="rows.csv")))
    trees = []
    for target in (config, published, published.parent):
        ran = command("explain", str(target), "check 2")
        assert ran.status == 0
        trees.append(ran.out)
    assert len(set(trees)) == 1
    chosen = ROWS.filter(pl.col("age") > 30, g="b", y=1)
    assert f"({(chosen['s'] >= 0.7).sum()} / {chosen.height})" in trees[0]
    assert "[after strict]" in trees[0]
    assert "parity" not in trees[0]
    ran = command("explain", str(published), "parrity")
    assert ran.status == 2
    assert "did you mean 'parity'" in ran.err


def test_explain_puts_failures_first_and_prints_no_control_character(tmp_path):
    rows = people(dict.fromkeys([*map(str, range(30)), *HOSTILE], 3))
    rows.with_columns(s=(pl.col("g") != HOSTILE[-1]) * 1.0).write_parquet(tmp_path / "rows.parquet")
    config = tmp_path / "audit.json"
    config.write_text(json.dumps(settings("for each g: positive_rate > 0", source="rows.parquet")))
    short = command("explain", str(config)).out
    assert "|- FAIL  positive_rate > 0  [g = \\u202eשלום\\x1b[31m\\nx]" in short
    assert "and 25 more" in short
    whole = command("explain", str(config), "--all").out
    assert all(name in whole for name in HOSTILE[:-1])
    assert "\x1b" not in whole


def test_a_nightly_run_is_recomputed_without_the_runs_before_it(tmp_path):
    monitor = {"name": "monitor", "monitor": "positive_rate", "by": "g", "max_gap": 0.5}
    checks = [monitor, "change(accuracy from previous) >= -1"]
    keys = {"time": "day", "window": "5d", "output": str(tmp_path), "min_volume": 0}
    for night, first_day in ((6, 1), (11, 6), (14, 6)):
        rows = ROWS.with_columns(day=pl.date(2026, 1, first_day + pl.int_range(pl.len()) % 5))
        result = audit(*checks, rows=rows, as_of=f"2026-01-{night:02}", **keys)
        run = shutil.copytree(fairpipe.publish(result), tmp_path / str(night))
        found = verified(run)
        assert found["differences"] == []
        assert {"check 'monitor'", "check 'check 1'"} < set(found["confirmed"])
    assert result.verdicts[1].value is not None
    assert any(text.startswith("guard 'fresh data'") for text in found["not_recomputed"])


def test_explain_keeps_the_two_groups_that_make_a_gap(tmp_path):
    rows = people({f"g{n:02}": 2 for n in range(40)})
    decisions = pl.col("g").replace_strict({"g30": 0, "g31": 1}, default=pl.int_range(80) % 2)
    config = settings("gap(positive_rate by g) < 1")
    lines = command_on(tmp_path, "explain", config, rows.with_columns(s=decisions)).out.splitlines()
    groups = [line.strip(" |`-") for line in lines if line.strip(" |`-")[:1] == "g" and "/" in line]
    assert groups[:2] == ["g30: 0 (0 / 2)", "g31: 1 (2 / 2)"]
    assert len(groups) == 12
