"""Rows that come in clusters: every interval allows for them, and no value changes."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import fairpipe
from benchmarks.clustered_audits import TRANSFORMS, population
from tests.support import nights, publishing
from tests.support.audits import audit, settings, span, statuses

ROLES = {"label": "outcome", "score": "score"}
PLAIN = {"columns": ROLES, "threshold": 0.5, "confidence": 0.95, "transforms": TRANSFORMS}
CLUSTERED = PLAIN | {"columns": ROLES | {"cluster": "cluster"}}
PARITY = {"name": "c", "parity": "positive_rate", "by": "group", "max_gap": 0.5}
TERMS = [
    "recall",
    "mean(amount)",
    "gap(positive_rate by group)",
    "ratio(precision by group)",
    "gap(auc by group)",
    "calibration_error",
    "brier_score",
    "calibration_slope",
    "flip_rate(champion)",
    "gap(positive_rate by group control stratum)",
    "change(positive_rate from champion)",
    "change(gap(recall by group) from typical)",
    "tv(predicted, group == 0, group == 1)",
]


@pytest.fixture(scope="module")
def people():
    """Each is a cluster of one row."""
    rows = population(np.random.default_rng(0), False, False, 1500)
    return rows.unique("cluster", keep="first", maintain_order=True)


@pytest.fixture(scope="module")
def branches():
    return population(np.random.default_rng(0), True, False, 300)


def significance(rows, **keys):
    return (
        fairpipe.check(settings(**keys), rows).verdicts[0].tables["significance"].row(0, named=True)
    )


@pytest.mark.parametrize("outcome", ["awards", "sch.wide"])
def test_the_standard_error_of_the_schools_is_cr2(shared_data, outcome):
    wanted = json.loads((shared_data / "clusters/expected.json").read_text())[outcome]
    rows = pl.read_csv(shared_data / "clusters/schools.csv").filter(pl.col("stype") != "M")
    columns, checks = {"prediction": outcome, "cluster": "dnum"}, [PARITY | {"by": "stype"}]
    found = significance(rows, columns=columns, positive="Yes", checks=checks)
    assert found["std_error"] == pytest.approx(wanted["std_error"]["cr2"], rel=1e-9)
    design = sm.add_constant((rows["stype"] == "E").cast(float).to_numpy())
    model = sm.OLS((rows[outcome] == "Yes").cast(float).to_numpy(), design)
    error = model.fit(cov_type="cluster", cov_kwds={"groups": rows["dnum"].to_numpy()}).bse[1]
    assert error < found["std_error"] < 1.05 * error
    low, high = wanted["interval95"]["cr2_bell_mccaffrey"]
    assert found["difference_high"] - found["difference_low"] == pytest.approx(high - low, rel=0.25)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_small_clusters_give_the_standard_error_of_statsmodels(is_weighted):
    rows = population(np.random.default_rng(1), True, False, 20_000)
    weight = rows["amount"].to_numpy() if is_weighted else 1.0
    columns = CLUSTERED["columns"] | ({"weight": "amount"} if is_weighted else {})
    found = significance(rows, **CLUSTERED | {"columns": columns, "checks": [PARITY]})
    said, design = (rows["score"] >= 0.5).cast(float), sm.add_constant(rows["group"].to_numpy())
    model = sm.WLS(said.to_numpy(), design, weight)
    error = model.fit(cov_type="cluster", cov_kwds={"groups": rows["cluster"].to_numpy()}).bse[1]
    assert found["std_error"] == pytest.approx(error, rel=2e-3)


@pytest.mark.parametrize("term", TERMS)
def test_copies_of_a_row_add_no_confidence(people, term):
    once = audit(people, f"{term} <= 1", **PLAIN)
    copied = audit(pl.concat([people] * 12), f"{term} <= 1", **CLUSTERED)
    assert copied.verdicts[0].value == pytest.approx(once.verdicts[0].value)
    assert np.ptp(span(copied)) == pytest.approx(np.ptp(span(once)), rel=0.2)


def test_counts_in_a_cluster_are_as_many_rows_in_it(branches):
    counted = branches.with_columns(times=pl.int_range(pl.len()) % 3 + 1)
    spelt_out = counted[np.repeat(np.arange(counted.height), counted["times"])]
    keys = {"columns": CLUSTERED["columns"] | {"weight": "times"}, "weights": "counts"}
    for formula in ("gap(recall by group) <= 1", "auc <= 1", "mean(amount) <= 1"):
        wanted = span(audit(spelt_out, formula, **CLUSTERED))
        assert span(audit(counted, formula, **CLUSTERED | keys)) == pytest.approx(wanted, rel=1e-3)


def test_the_type_of_the_ids_makes_no_difference(branches):
    kinds = [pl.col("cluster"), pl.col("cluster") * 10**15, pl.format("branch {}", "cluster")]
    first, *others = (
        span(audit(branches.with_columns(cluster=ids), "recall <= 1", **CLUSTERED)) for ids in kinds
    )
    assert others == [pytest.approx(first)] * 2


@pytest.mark.parametrize(
    "cluster", [pl.col("group"), pl.lit(None, pl.Int64), pl.col("cluster") % 2]
)
def test_too_few_clusters_settle_nothing(branches, cluster):
    rows = branches.with_columns(cluster=cluster)
    result = audit(rows, "gap(positive_rate by group) <= 0.9", "recall >= 0.01", **CLUSTERED)
    assert statuses(result) == ["inconclusive"] * 2
    assert "too few clusters" in result.verdicts[0].message
    assert result.statistics_frame["ci_low"].is_null().all()


def test_a_rate_of_zero_rests_on_the_clusters_alone():
    rows = {"p": [0] * 3000, "y": [0] * 3000, "id": np.arange(3000) // 50}
    columns = {"prediction": "p", "cluster": "id"}
    high = span(audit(rows, "positive_rate <= 1", columns=columns, confidence=0.95))[1]
    assert high == pytest.approx(1 - 0.025 ** (1 / 60), rel=0.06)


def test_what_branches_do_to_both_groups_alike_cancels():
    random, branch = np.random.default_rng(0), np.arange(40_000) % 40
    said = random.random(40_000) < random.uniform(0.1, 0.9, 40)[branch]
    rows = {"p": said, "g": random.integers(0, 2, 40_000), "branch": branch}
    keys = {"columns": {"prediction": "p", "cluster": "branch"}, "confidence": 0.95}
    result = audit(rows, "gap(positive_rate by g) <= 0.06", "positive_rate in [0.45, 0.55]", **keys)
    assert statuses(result) == ["pass", "inconclusive"]


def joined(tmp_path, rows, **columns):
    rows.select("cluster", "group").unique("cluster").write_parquet(tmp_path / "people.parquet")
    join = {"source": str(tmp_path / "people.parquet"), "key": "cluster"}
    keys = PLAIN | {"join": join, "columns": ROLES | columns}
    return audit(rows.drop("group"), "gap(positive_rate by group) <= 1", **keys)


@pytest.mark.parametrize(
    ("clusters", "rows_each", "is_clustered"), [(300, 15, True), (50, 15, False), (300, 1, False)]
)
def test_a_joins_key_is_the_default_if_it_has_many_values_that_repeat(
    tmp_path, clusters, rows_each, is_clustered
):
    rows = population(np.random.default_rng(0), False, True, clusters).gather_every(15 // rows_each)
    default, named, off = (joined(tmp_path, rows, cluster=c) for c in (None, "cluster", False))
    assert span(named) != span(off)
    assert span(default) == span(named if is_clustered else off)
    assert any("one cluster" in each for each in default.warnings) == is_clustered


@pytest.mark.slow
@pytest.mark.parametrize("withhold", [{}, {"withhold_under": 11, "min_group_size": 11}])
def test_a_run_verifies_and_holds_no_cluster(branches, tmp_path, withhold):
    is_rare = pl.int_range(pl.len()) < 3
    rows = branches.with_columns(
        cluster=pl.format("secret {}", "cluster"), group=pl.when(is_rare).then(7).otherwise("group")
    )
    formulas = [f"{term} <= 1" for term in TERMS if "auc" not in term and "calib" not in term]
    keys = CLUSTERED | {"groups": ["group"], "output": str(tmp_path), "min_group_size": 5}
    run = fairpipe.publish(audit(rows, *formulas, **keys | withhold))
    found = publishing.verified(run)
    assert found["verified"], found
    assert not [each for each in found["not_recomputed"] if "'c2'" in each or "statistics" in each]
    assert not [
        path for path in tmp_path.rglob("*.*") if path.is_file() and b"secret" in path.read_bytes()
    ]
    spreads = [publishing.table_of(run, path) for path in run.glob("cube/*.arrow")]
    assert min(table["n"].min() for table in spreads if "comparison" in table) >= 5


def customers(days, rates=(0.5, 0.5), count=40):
    """The same few come every day, each with a leaning of their own."""
    random, who = np.random.default_rng(0), np.tile(np.arange(count), 5 * len(days))
    leaning = np.where(who % 2, rates[1], rates[0]) + random.uniform(-0.4, 0.4, count)[who]
    at = np.repeat([nights.day(number) for number in days], 5 * count).tolist()
    said = (random.random(len(who)) < leaning).astype(int)
    return pl.DataFrame({"who": who, "g": who % 2, "at": at, "p": said, "y": said})


def test_the_previous_run_brings_its_clusters(tmp_path):
    customers(range(20)).write_parquet(tmp_path / "rows.parquet")
    widths = []
    for name, cluster in (("plain", False), ("clustered", "who")):
        config = nights.config(
            "after previous: positive_rate >= 0.01",
            name=name,
            columns={"prediction": "p", "cluster": cluster},
            time="at",
            window="10d",
            confidence=0.95,
            output=str(tmp_path),
            source=str(tmp_path / "rows.parquet"),
        )
        nights.run(config, nights.night(18))
        result = nights.run(config, nights.night(19))
        assert publishing.verified(result.run_dir)["verified"]
        widths.append(np.ptp(span(result)))
    assert 2.5 * widths[0] < widths[1] < 5 * widths[0]
    after_a_plain_run = nights.audit(config | {"name": "plain"}, nights.night(19))
    assert np.ptp(span(after_a_plain_run)) > widths[1]


@pytest.mark.parametrize(
    "check",
    [
        {"monitor": "positive_rate", "by": "g", "max_gap": 0},
        {"scan": "positive_rate", "over": ["g"], "max_gap": 0},
    ],
)
def test_a_few_customers_raise_no_alarm_unless_the_gap_is_wide(tmp_path, check):
    def status(rows, cluster):
        columns = {"prediction": "p", "cluster": cluster}
        config = nights.config(check, columns=columns, time="at", output=str(tmp_path))
        return fairpipe.check(config, rows, as_of=nights.night(99)).verdicts[0].status

    alike, apart = customers(range(100)), customers(range(100), (0.3, 0.7), 200)
    assert [status(alike, False), status(alike, "who")] == ["fail", "pass"]
    assert status(apart, "who") == "fail"


def test_a_filter_on_a_joined_column_brings_the_default_too(tmp_path):
    rows = population(np.random.default_rng(0), False, True, 300)
    rows.select("cluster", "group").unique().write_parquet(tmp_path / "people.parquet")
    keys = PLAIN | {"join": {"source": str(tmp_path / "people.parquet"), "key": "cluster"}}
    given = audit(rows.drop("group"), "given group == 1: recall <= 1", **keys)
    filtered = audit(rows.drop("group"), "recall <= 1", prepare=[{"filter": "group == 1"}], **keys)
    assert any("one cluster" in each for each in filtered.warnings)
    assert span(filtered) == pytest.approx(span(given))


def test_rows_without_a_cluster_are_pointed_out(branches):
    rows = branches.with_columns(cluster=pl.when(pl.int_range(pl.len()) >= 50).then("cluster"))
    assert "missing in 50 rows" in " ".join(audit(rows, "recall <= 1", **CLUSTERED).warnings)


def test_too_many_clusters_are_refused(branches):
    with pytest.raises(fairpipe.InputError, match="max_clusters"):
        audit(branches, "recall <= 1", **CLUSTERED, limits={"max_clusters": 100})


def test_a_night_on_which_every_group_is_small_is_published(branches, tmp_path):
    rows = branches.group_by("group").head(4).with_columns(cluster=pl.int_range(pl.len()) % 4)
    result = audit(rows, "gap(positive_rate by group) <= 0.5", **CLUSTERED)
    assert publishing.verified(fairpipe.publish(result, tmp_path))["differences"] == []
