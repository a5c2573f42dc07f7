"""The measures for lending and health on public data, and where they meet other features."""

import json
import pickle
from datetime import date

import duckdb
import polars as pl
import pytest
from scipy.special import expit

import fairpipe
from tests.support.applicants import PROBABILITIES, applicants, audit, config
from tests.support.audits import innermost

OF_COUNTS = [
    *(f"gap({name} by g) <= 0.1" for name in ("mean_score", "brier_score", "oe_ratio")),
    "net_benefit >= 0",
    "smd(mean_score by g against 'w') <= 0.3",
]
OF_ROWS = [
    "gap(calibration_slope by g) <= 0.1",
    "calibration_intercept <= 0",
    {"parity": "recall", "by": "g", "adjust": ["region", "income"], "max_gap": 0.1},
    {"parity": "recall", "by": "race", "max_gap": 0.1},
]
KEYS = {
    "columns": {"prediction": None, "score": "risk"},
    "threshold": 0.4,
    "probabilities": PROBABILITIES,
    "confidence": 0.9,
}


@pytest.fixture(scope="module")
def rows():
    day = pl.lit(date(2026, 1, 1)) + pl.duration(days=pl.row_index() % 30)
    rows = applicants().with_columns(day=day)
    return rows.with_columns(risk=expit(rows["rate"].to_numpy() / 2))


def figures(result):
    limits = innermost(result)
    assert None not in [each.value for each in result.verdicts]
    return [*(each.value for each in result.verdicts), *limits["low"], *limits["high"]]


def test_they_keep_to_their_window(rows):
    timed = {"time": "day", "window": "10d", **KEYS}
    found = fairpipe.check(config(*OF_COUNTS, *OF_ROWS, **timed), rows, as_of="2026-01-31")
    recent = rows.filter(pl.col("day") >= date(2026, 1, 21))
    assert figures(found) == pytest.approx(figures(audit(recent, *OF_COUNTS, *OF_ROWS, **KEYS)))
    assert pickle.loads(pickle.dumps(found.verdicts)) == found.verdicts  # noqa: S301


def test_they_change_from_a_baseline_period(rows):
    terms = [
        "oe_ratio",
        "calibration_slope",
        "smd(mean_score by g)",
        "gap(recall by g adjust income)",
    ]
    period = {
        "time": "day",
        "window": "10d",
        "baseline": {"from": "2026-01-01", "to": "2026-01-11"},
    }
    changes = config(*(f"change({term} from baseline) <= 0" for term in terms), **KEYS, **period)
    found = fairpipe.check(changes, rows, as_of="2026-01-31").verdicts
    now, before = (
        audit(rows.filter(days), *(f"{term} <= 0" for term in terms), **KEYS).verdicts
        for days in (pl.col("day") >= date(2026, 1, 21), pl.col("day") < date(2026, 1, 11))
    )
    expected = [a.value - b.value for a, b in zip(now, before, strict=True)]
    assert [each.value for each in found] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [{}, {"cluster": "branch"}])
def test_a_database_gives_the_same(rows, tmp_path, cluster):
    with duckdb.connect(tmp_path / "rows.duckdb") as database:
        database.from_arrow(rows.to_arrow()).create("decisions")
    keys = KEYS | {"columns": KEYS["columns"] | cluster}
    source = {"database": str(tmp_path / "rows.duckdb"), "table": "decisions"}
    for checks, engine in ((OF_COUNTS, "sql"), (OF_ROWS, "auto")):
        found = audit(None, *checks, **keys, source=source, engine=engine)
        assert figures(found) == pytest.approx(figures(audit(rows, *checks, **keys)))
    with pytest.raises(fairpipe.FairpipeError, match="engine: sql"):
        audit(None, OF_ROWS[2], **keys, source=source, engine="sql")


def test_probabilities_come_from_a_joined_table_of_names(rows, tmp_path):
    columns = [*PROBABILITIES["race"].values()]
    names = rows.head(36).select(*columns, surname=pl.format("NAME{}", pl.row_index()))
    names.write_csv(tmp_path / "surnames.csv")
    people = rows.drop(columns).with_columns(surname=pl.format("NAME{}", "branch"))
    join = [{"source": str(tmp_path / "surnames.csv"), "key": "surname"}]
    found = audit(people, OF_ROWS[3], **KEYS, join=join)
    whole = audit(people.join(names, "surname"), OF_ROWS[3], **KEYS)
    assert figures(found) == pytest.approx(figures(whole))
    assert found.verdicts[0].coverage == pytest.approx((rows["branch"] < 36).mean())


def test_adjust_gives_propublicas_coefficient(shared_data):
    rows = pl.read_csv(shared_data / "compas/compas.csv")
    rows = rows.filter(pl.col("days_b_screening_arrest").is_between(-30, 30))
    check = {"parity": "positive_rate", "by": "race", "reference": "Caucasian", "max_gap": 0.05}
    check["adjust"] = ["sex", "age_cat", "priors_count", "c_charge_degree", "two_year_recid"]
    columns = {"label": None, "prediction": None, "score": "decile_score"}
    table = audit(rows, check, columns=columns, threshold=5).verdicts[0].tables["regression"]
    found = table.filter(group="African-American")["coefficient", "std_error"].row(0)
    assert found == pytest.approx((0.47721, 0.06935), abs=5e-6)


def test_surnames_neither_clear_compas_nor_convict_it(shared_data):
    expected = json.loads((shared_data / "proxy/expected.json").read_text())
    rows = pl.read_csv(shared_data / "proxy/compas_surnames.csv")
    check = {"parity": "positive_rate", "by": "race", "reference": "white", "direction": "below"}
    (found,) = audit(
        rows.with_columns(p=pl.col("decile_score") < 5, y="two_year_recid"),
        check | {"min_ratio": 0.8},
        probabilities={"race": {name: f"p_{name}" for name in expected["true"]["rate"]}},
    ).verdicts
    assert (found.status, found.witness) == ("inconclusive", "black against white")
    ratios = [expected[name]["black_over_white"] for name in ("linear", "weighted")]
    assert [found.finding.bounds.low, found.finding.bounds.high] == pytest.approx(ratios)
