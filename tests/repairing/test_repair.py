"""A repair passes the checks at the least cost, as trying every threshold on the rows shows."""

from datetime import date, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
import yaml

import fairpipe
from tests.support.commands import command, command_on

GAP = {"parity": "demographic_parity", "by": "g", "max_gap": 0.05}


def people(size=3000, seed=0, groups="ab", decimals=2):
    """SYNTHETIC. Each later group has lower scores, which are calibrated."""
    random = np.random.default_rng(seed)
    group = random.integers(len(groups), size=size)
    score = 1 / (1 + np.exp(-random.normal(0.4 - 0.9 * group / (len(groups) - 1), 1.5)))
    columns = {"g": np.array([*groups])[group], "s": score.round(decimals)}
    columns |= {"y": (random.random(size) < score).astype(int), "w": random.integers(1, 5, size)}
    return pl.DataFrame(columns | {"r": random.choice(["north", "south"], size)})


ROWS = people()


def settings(*checks, **keys):
    listed = ({"formula": each} if isinstance(each, str) else each for each in checks or [GAP])
    named = [{"name": f"c{place}", **check} for place, check in enumerate(listed)]
    columns = {"label": "y", "score": "s"}
    return {"name": "r", "columns": columns, "threshold": 0.5, "checks": named} | keys


def pasted(config, repair, rows=ROWS, **options):
    return fairpipe.check(
        config | {"prepare": [*config.get("prepare", []), repair.step]}, rows, **options
    )


def best_of(repair, name="accuracy"):
    return repair.frontier.filter("chosen")[name].item()


class Naive:
    """Rates from the rows, for all rules at once."""

    def __init__(self, rows, *, by, weighted=False):
        groups = sorted(rows["g"].unique())
        cuts = np.append(np.unique(rows["s"]), np.inf)
        places = range(len(cuts))
        rules = product(places, repeat=len(groups)) if by else ([i] * len(groups) for i in places)
        self.rules, self.groups = np.array([*rules]), groups
        self.rows, self.y = rows, rows["y"].to_numpy() == 1
        self.said = rows["s"].to_numpy() >= cuts[:, None]
        self.w = rows["w"].to_numpy() * 1.0 if weighted else np.ones(len(rows))

    def rate(self, event, among=True, **values):
        for column, value in values.items():
            among = among & (self.rows[column] == value).to_numpy()

        def total(cells):
            cells = np.broadcast_to(cells, self.said.shape)
            each = (cells @ (self.w * (self.rows["g"] == g).to_numpy()) for g in self.groups)
            return sum(sums[self.rules[:, place]] for place, sums in enumerate(each))

        with np.errstate(invalid="ignore"):
            return total(event & among) / total(among)

    def spread(self, event, among=True, **values):
        rates = [self.rate(event, among, g=group, **values) for group in self.groups]
        return np.min(rates, axis=0), np.max(rates, axis=0)

    def gap(self, *arguments, **values):
        return np.subtract(*self.spread(*arguments, **values)[::-1])

    def accuracy(self):
        return self.rate(self.said == self.y)


def standardised_gap(n):
    shares = {r: np.average(n.rows["r"] == r, weights=n.w) for r in ("north", "south")}
    a, b = (sum(m * n.rate(n.said, g=g, r=r) for r, m in shares.items()) for g in "ab")
    return abs(a - b)


LOOSE = GAP | {"max_gap": 0.15}
CASES = {
    "gap": ([LOOSE], lambda n: n.gap(n.said) <= 0.15),
    "ratio": (
        [{"parity": "four_fifths", "by": "g"}],
        lambda n: n.spread(n.said)[0] >= 0.8 * n.spread(n.said)[1],
    ),
    "odds": (
        [GAP | {"parity": "equalized_odds", "max_gap": 0.1}],
        lambda n: (n.gap(n.said, n.y) <= 0.1) & (n.gap(n.said, ~n.y) <= 0.1),
    ),
    "several checks": (
        [LOOSE, {"performance": "recall", "by": "g", "at_least": 0.9}],
        lambda n: (n.gap(n.said) <= 0.15) & (n.spread(n.said, n.y)[0] >= 0.9),
    ),
    "given": (
        ['given r == "north": gap(positive_rate by g) <= 0.12'],
        lambda n: n.gap(n.said, r="north") <= 0.12,
    ),
    "control": ([LOOSE | {"control": "r"}], lambda n: standardised_gap(n) <= 0.15),
    "direction": (
        [LOOSE | {"reference": "a", "direction": "below"}],
        lambda n: n.rate(n.said, g="a") - n.rate(n.said, g="b") <= 0.15,
    ),
    "logic": (
        ["not (precision < 0.85 and P(predicted | actual) < 0.97)"],
        lambda n: (n.rate(n.y, n.said) >= 0.85) | (n.rate(n.said, n.y) >= 0.97),
    ),
    "given the decision": (
        ['given predicted: P(g == "b") >= 0.43'],
        lambda n: n.rate((n.rows["g"] == "b").to_numpy(), n.said) >= 0.43,
    ),
}


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("case", CASES)
def test_it_finds_the_most_accurate_rule_that_passes(case, by):
    checks, passes = CASES[case]
    is_weighted = case in ("ratio", "control")
    keys = {"columns": {"label": "y", "score": "s", "weight": "w"}} if is_weighted else {}
    repair = fairpipe.repair(settings(*checks, **keys), ROWS, by=by)
    naive = Naive(ROWS, by=by, weighted=is_weighted)
    assert best_of(repair) == pytest.approx(naive.accuracy()[passes(naive)].max(), abs=1e-9)
    overall = repair.result.statistics_frame.filter(statistic="accuracy")
    assert repair.result.passed
    assert overall["value"][0] == pytest.approx(best_of(repair))


def test_three_groups_and_another_objective():
    rows = people(groups="abc", decimals=1)
    repair, naive = (
        fairpipe.repair(settings(), rows, by="g", maximize="f_score"),
        Naive(rows, by=True),
    )
    precision, recall = naive.rate(naive.y, naive.said), naive.rate(naive.said, naive.y)
    f_score = (2 * precision * recall / (precision + recall + 1e-300))[
        naive.gap(naive.said) <= 0.05
    ]
    assert best_of(repair, "f_score") == pytest.approx(np.nanmax(f_score))


def test_the_frontier_and_the_changes_are_those_of_the_rows():
    repair = fairpipe.repair(settings(LOOSE, groups="r"), ROWS)
    naive = Naive(ROWS, by=False)
    gaps, accuracies = naive.gap(naive.said), naive.accuracy()
    assert len(repair.frontier) > 5
    for gap, accuracy, passes in repair.frontier["disparity", "accuracy", "passes"].rows():
        assert accuracy == pytest.approx(accuracies[gaps <= gap + 1e-12].max())
        assert passes == (gap <= 0.15)
    now, then = pl.col("s") >= 0.5, pl.col("s") >= repair.step["threshold"]
    for by in ("g", "r"):
        want = ROWS.group_by(by).agg(gained=(then & ~now).sum(), lost=(now & ~then).sum()).sort(by)
        got = repair.changes.filter(pl.col("by") == [by])
        assert got.select(pl.col("key").list.first(), "gained", "lost").rows() == want.rows()


@pytest.mark.parametrize(
    "score",
    [
        pl.col("s") * 1e-6,
        (pl.col("s") - 0.5) * 20,
        (pl.col("s") * 500 + 1000).round().cast(pl.Int32),
        pl.col("s") / 1000 + 0.499,
        pl.col("s").cast(pl.Float32),
        (pl.col("s") + 1e6).round(2),
        (pl.col("s") * 100).round().cast(pl.Int64) - 10**13,
    ],
)
def test_the_scale_of_the_scores_does_not_matter(score):
    rows = ROWS.with_columns(s=score, p=pl.col("s") >= 0.5)
    columns = {"label": "y", "score": "s", "prediction": "p"}
    repair, naive = (
        fairpipe.repair(settings(columns=columns, threshold=None), rows, by="g"),
        Naive(ROWS, by=True),
    )
    assert best_of(repair) == pytest.approx(naive.accuracy()[naive.gap(naive.said) <= 0.05].max())


@pytest.mark.parametrize(
    ("rows", "checks", "why"),
    [
        (
            ROWS.with_columns(s=(pl.col("g") == "a") / 2 + 0.25, y=(pl.col("g") == "a") * 1),
            [GAP],
            "passes c0",
        ),
        (ROWS.with_columns(pl.col("y").shuffle(1)), [LOOSE], "beyond chance"),
        (ROWS, [LOOSE, "auc > 0.99"], "passes c1"),
        (ROWS, ["recall > 0.9", "precision > 0.85"], "all checks at once"),
        (ROWS, [{"formula": "auc > 0.99", "severity": "warn"}], "c0 is fail"),
    ],
)
def test_it_says_when_there_is_none(rows, checks, why):
    repair = fairpipe.repair(settings(*checks), rows)
    assert (repair.found, repair.step, repair.result) == (False, None, None)
    assert why in repair.summary
    assert "No repair was found" in repair.to_html()


def test_a_waived_check_is_repaired_and_a_hopeless_warning_is_named():
    waiver = {"until": "2999-01-01", "reason": "for now", "owner": "risk"}
    checks = LOOSE | {"waiver": waiver}, {"formula": "auc > 0.99", "severity": "warn"}
    repair = fairpipe.repair(settings(*checks), ROWS)
    assert [each.status for each in repair.result.verdicts] == ["pass", "fail"]
    assert "leaves c1 unmet" in repair.summary


def test_a_check_that_no_histogram_gives_is_left_to_the_audit():
    config = settings({"scan": "positive_rate", "over": ["g"], "max_gap": 0.1})
    assert not fairpipe.check(config, ROWS).passed
    assert pasted(config, fairpipe.repair(config, ROWS, by="g")).passed


def test_without_labels_it_changes_the_fewest_decisions():
    config = settings(columns={"score": "s"})
    repair, naive = (
        fairpipe.repair(config, ROWS, by="g", maximize="agreement"),
        Naive(ROWS, by=True),
    )
    agreement = naive.rate(naive.said == (ROWS["s"] >= 0.5).to_numpy())
    assert best_of(repair, "agreement") == pytest.approx(
        agreement[naive.gap(naive.said) <= 0.05].max()
    )


def test_confidence_leaves_room_for_new_rows_and_clusters_more():
    rows = people(20_000, decimals=3).with_columns(
        c=pl.format("{}{}", "g", (pl.col("s") * 300).round())
    )
    gaps = []
    for keys in ({}, {"confidence": 0.95}):
        repair = fairpipe.repair(settings(**keys), rows, by="g")
        gaps.append(repair.result.verdicts[0].value)
        assert "margin" not in repair.summary
    assert 0.045 < gaps[0] <= 0.05
    assert 0.015 < gaps[1] < 0.032
    clustered = {"confidence": 0.95, "columns": {"label": "y", "score": "s", "cluster": "c"}}
    repair = fairpipe.repair(settings(GAP | {"max_gap": 0.25}, **clustered), rows, by="g")
    assert repair.result.verdicts[0].value < 0.15


def test_other_scores_are_compared_as_alternatives():
    blind = (pl.col("s") + (pl.col("g") == "b") * 0.15).round(2)
    rows = ROWS.with_columns(blind=blind, noise=pl.col("s").shuffle(3))
    repair = fairpipe.repair(settings(), rows, scores=["noise", "blind"])
    naive = Naive(rows.with_columns(s="blind"), by=False)
    assert repair.step["use"]["score"] == "blind"
    assert best_of(repair) == pytest.approx(naive.accuracy()[naive.gap(naive.said) <= 0.05].max())
    assert repair.alternatives["score", "passes"].rows()[2:] == [("noise", False), ("blind", True)]
    assert pasted(settings(), repair, rows).passed


def test_a_nightly_audit_with_late_labels_a_baseline_and_a_champion(tmp_path):
    days = [date(2026, 1, 1) + timedelta(number % 30) for number in range(6000)]
    rows = people(6000).with_columns(
        at=pl.Series(days), id=pl.int_range(6000), old=pl.col("s") ** 2
    )
    rows.select("id", "y").write_parquet(tmp_path / "labels.parquet")
    config = settings(
        GAP,
        {"no_worse": "accuracy", "margin": 0.02},
        {"no_worse": "demographic_parity", "by": "g", "than": "baseline", "margin": 0.05},
        time="at",
        window="10d",
        join={"source": str(tmp_path / "labels.parquet"), "key": "id", "maturity": "10d"},
        baseline={"from": "2026-01-01", "to": "2026-01-11"},
        transforms={"champion": [{"use": {"score": "old", "threshold": 0.5}}]},
        output=str(tmp_path),
    )
    repair = fairpipe.repair(config, rows.drop("y"), by="g", as_of="2026-01-31")
    assert "refused" not in repair.summary
    assert pasted(config, repair, rows.drop("y"), as_of="2026-01-31").passed
    cut = pl.col("g").replace_strict(repair.step["threshold"]["at"])
    mature = rows.filter(pl.col("at").dt.day().is_between(11, 20))
    assert best_of(repair) == pytest.approx(
        mature.select(((pl.col("s") >= cut) == (pl.col("y") == 1)).mean()).item()
    )
    run = fairpipe.publish(repair.result)
    assert command("verify", run).status == 0
    assert not (run.parent / "latest.json").exists()


@pytest.mark.parametrize("term", ["gap(positive_rate by g)", "gap(positive_rate by g adjust (w))"])
def test_it_does_not_pass_by_making_the_baseline_worse(tmp_path, term):
    fair = ROWS.with_columns(pl.col("g").shuffle(2))
    gone = fair.head(300).with_columns(g=pl.lit("gone"), s=0.0)
    pl.concat([fair, gone.head(0 if "adjust" in term else 300)]).write_parquet(
        tmp_path / "fair.parquet"
    )
    baseline = {"source": str(tmp_path / "fair.parquet")}
    config = settings(f"change({term} from baseline) <= 0.02", baseline=baseline)
    repair = fairpipe.repair(config, ROWS, by="g")
    assert repair.found or "adjust" in term
    if repair.found:
        alone = settings(f"{term} >= 0")
        then, now = fairpipe.check(alone, fair), pasted(alone, repair)
        assert now.verdicts[0].value - then.verdicts[0].value <= 0.02
        assert pasted(config, repair).passed


def test_missing_and_tiny_groups_share_a_cut_and_are_not_named():
    few = (
        pl.when(pl.int_range(3000) < 3).then(pl.lit("tiny")).when(pl.int_range(3000) > 50).then("g")
    )
    repair = fairpipe.repair(settings(min_group_size=5), ROWS.with_columns(g=few), by="g")
    assert [*repair.step["threshold"]] == ["by", "at", "otherwise"]
    assert "tiny" not in repair.to_html()


@pytest.mark.parametrize(
    ("keys", "options", "problem"),
    [
        ({"columns": {"label": "y", "prediction": "y2"}, "threshold": None}, {}, "needs scores"),
        ({"threshold": "soft"}, {}, "needs scores and decisions"),
        ({"columns": {"score": "s"}}, {}, "maximize `agreement`"),
        ({}, {"maximize": "false_positive_rate"}, "cannot maximize"),
        ({}, {"by": "G"}, "'G' is absent"),
        ({}, {"by": "s"}, "1 to 50"),
        ({}, {"scores": "r"}, "'r'"),
        ({}, {"scores": "y"}, "is the label"),
        ({"prepare": [{"derive": {"z": "y / 2"}}]}, {"scores": "z"}, "is the label"),
        ({"missing": "skip"}, {"scores": "seen"}, "does not score the rows"),
        (
            {"columns": {"label": "y", "score": "seen", "prediction": "y2"}, "threshold": None}
            | {"missing": "skip"},
            {},
            "does not score the rows",
        ),
        (
            {"transforms": {"champion": [{"use": {"score": "w"}}]}}
            | {"checks": [{"name": "c", "no_worse": "accuracy"}]},
            {},
            "no threshold of its own",
        ),
        ({}, {"scores": "w", "by": "g"}, "leave `by` out"),
        (
            {"columns": {"label": "seen", "score": "s"}, "missing": "skip"},
            {},
            "follow the decision",
        ),
    ],
)
def test_what_cannot_be_repaired_is_refused(keys, options, problem):
    rows = ROWS.with_columns(y2="y", seen=pl.when(pl.col("s") >= 0.5).then("y"))
    with pytest.raises(fairpipe.InputError, match=problem):
        fairpipe.repair(settings(**keys), rows, **options)


def test_the_command_prints_a_step_that_pastes_and_draws_the_frontier(tmp_path):
    rows, chart = (
        ROWS.with_columns(pl.col("g").replace({"a": "no", "b": "<i>: 1"})),
        tmp_path / "f.html",
    )
    for _ in range(2):
        ran = command_on(tmp_path, "repair", settings(), rows, "--by", "g", "--chart", chart)
    assert (ran.status, "unlawful" in ran.err) == (0, True)
    step = yaml.safe_load(ran.out.split("\n\n")[1])
    assert fairpipe.check(settings(**step), rows).passed
    page = chart.read_text()
    assert ("<svg" in page, "<i>" in page, "unlawful" in page) == (True, False, True)

    none = command_on(tmp_path, "repair", settings("auc > 0.99"), rows, "--json")
    assert (none.status, none.json()["found"]) == (1, False)
    chart.write_text("mine")
    assert command_on(tmp_path, "repair", settings(), rows, "--chart", chart).status == 2
    assert chart.read_text() == "mine"


@pytest.mark.parametrize("prepare", [[], [{"deduplicate": ["s", "g", "y", "w", "r"]}]])
def test_a_database_gives_the_same_repair(tmp_path, prepare):
    duckdb, rows = pytest.importorskip("duckdb"), ROWS.to_arrow()
    with duckdb.connect(tmp_path / "d.duckdb") as database:
        database.from_arrow(rows).create("decisions")
    source = {"database": str(tmp_path / "d.duckdb"), "table": "decisions"}
    here = fairpipe.repair(settings(prepare=prepare), ROWS, by="g")
    there = fairpipe.repair(settings(prepare=prepare, source=source), by="g")
    assert here.found
    assert there.step == here.step


def test_a_first_night_has_no_previous_run_to_hold_it_back(tmp_path):
    config = settings(GAP, "change(recall from previous) >= 0", output=str(tmp_path))
    assert "leaves c1 unmet" in fairpipe.repair(config, ROWS, by="g").summary
