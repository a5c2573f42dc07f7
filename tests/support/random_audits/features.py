"""What a random audit may have, in the order in which it is added.

To add a feature, write a function under `@feature` that changes the audit's config, rows or checks.
Each has random numbers of its own, so the audits without the new one stay as they were. Teach the
naive evaluator what the manual says of it, or mark it `naive=False`. Until it is released, mark it
`released=False`, or the release would refuse the audits that it is compared on.
"""

import random
import re
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import polars as pl

from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from tests.support.random_audits.audit import EIGHTHS, GROUPINGS, TASKS
from tests.support.random_audits.combined import CombinedAudit

FEATURES = {}
# Each zone with a day soon after its clocks change, if they do.
ZONES = [
    ("UTC", date(2025, 1, 2)),
    ("America/New_York", date(2025, 3, 11)),
    ("America/New_York", date(2024, 11, 5)),
    ("Europe/Berlin", date(2025, 4, 1)),
    ("Asia/Kolkata", date(2024, 3, 2)),
    ("Australia/Lord_Howe", date(2025, 4, 8)),
]
WINDOWS = ["1d", "3d", "5d", "1w", "36h", "10d"]
DAYS = 16


def feature(chance, *, needs=(), unless=(), naive=True, released=True):
    """`needs` and `unless` name earlier features, a task, or "classes"."""

    def register(add):
        FEATURES[add.__name__] = add, chance, set(needs), set(unless), naive, released
        return add

    return register


def features_of(seed, *, only_naive=False, only_released=False):
    task, chosen = TASKS[seed % len(TASKS)], []
    for name, (_, chance, needs, unless, is_naive, is_released) in FEATURES.items():
        has = {*chosen, task, *(["classes"] if task in ("binary", "multiclass") else [])}
        fits = needs <= has and not unless & has and (is_naive or not only_naive)
        fits = fits and (is_released or not only_released)
        if fits and random.Random(f"{seed} has {name}").random() < chance:
            chosen.append(name)
    return chosen


def draw(seed, **only):
    audit = CombinedAudit(seed)
    for name in features_of(seed, **only):
        audit.rng = random.Random(f"{seed} {name}")
        audit.features.append(name)
        FEATURES[name][0](audit)
    return audit


# Rows and roles.


@feature(0.85)
def more_rows(audit):
    audit.rows = audit.draw_rows(audit.rng.choice([200, 400]), gaps=(0, 0, 0.05, 0.2))


@feature(0.3)
def complete_roles(audit):
    first = audit.rows[0]
    for row in audit.rows:
        for name in ("y", "p", "q", "whole_weight"):
            if row[name] is None or row[name] != row[name]:
                row[name] = first[name]


@feature(0.3)
def unweighted(audit):
    audit.config["columns"].pop("weight", None)
    audit.config.pop("weights", None)


@feature(0.3, needs=["binary"])
def decisions(audit):
    """Decisions in place of scores."""
    for row in audit.rows:
        row |= {name: int(row[name] >= 0.5) if row[name] in EIGHTHS else None for name in "pq"}
    config, rival = audit.config, [{"use": {"prediction": "q"}}]
    config["columns"]["prediction"] = config["columns"].pop("score")
    del config["threshold"], config["transforms"]["strict"], config["transforms"]["top"]
    config["transforms"] |= {"rival": rival, "both": config["transforms"]["some"] + rival}
    config["relations"]["near"]["worlds"] = ["self", "some", "rival"]


@feature(0.7)
def groupings(audit):
    audit.config["groups"] = [[*by] for by in audit.rng.sample(sorted({*GROUPINGS}), 2)]


@feature(0.5)
def no_expected_groups(audit):
    del audit.config["expect_groups"]


# Time.


@feature(0.75, needs=["more_rows"])
def times(audit):
    rng = audit.rng
    name, day = rng.choice(ZONES)
    audit.zone = ZoneInfo(name)
    as_of = datetime.combine(day, rng.choice([time(2), time(2), time(0), time(14, 30)]), audit.zone)
    audit.nights = [as_of]
    audit.config |= {"time": "at"} | ({} if name == "UTC" else {"timezone": name})

    def moment():
        """Many lie on a window's edge, or just before it."""
        edge = (as_of - timedelta(days=rng.randint(-2, DAYS))).astimezone(UTC)
        hours = timedelta(hours=rng.uniform(0, 24))
        return edge - rng.choice([timedelta(), timedelta(microseconds=1), *[hours] * 6])

    for row in audit.rows:
        row["at"] = moment()
    if audit.coin():
        audit.rows.sort(key=lambda row: row["at"])
    stored_in = rng.choice(["UTC", name, "Asia/Tokyo"])
    audit.types["at"] = pl.Datetime(rng.choice(["us", "ns"]), stored_in)


@feature(0.3, needs=["times"])
def dates(audit):
    for row in audit.rows:
        row["at"] = row["at"].astimezone(audit.zone).date()
    audit.types["at"] = pl.Date


@feature(0.4, needs=["times"], unless=["dates"])
def local_times(audit):
    for row in audit.rows:
        row["at"] = row["at"].astimezone(audit.zone).replace(tzinfo=None)
    audit.types["at"] = pl.Datetime(audit.types["at"].time_unit)


@feature(0.2, needs=["times"], unless=["complete_roles"])
def missing_times(audit):
    for row in audit.rng.sample(audit.rows, 5):
        row["at"] = None


@feature(0.8, needs=["times"])
def window(audit):
    audit.config["window"] = audit.rng.choice(WINDOWS[1:])


@feature(0.5, needs=["times"])
def nights(audit):
    audit.nights += [audit.nights[0] + timedelta(days=n + 1) for n in range(1 + audit.coin())]
    audit.config["fail_on"] = audit.rng.choice([[], [], [], ["fail"]])


@feature(0.5, needs=["nights"])
def rolling_source(audit):
    """Days come when they begin, and go after twelve."""
    audit.is_there = lambda row, as_of: (
        row["at"] is None or 0 <= as_of.toordinal() - row["at"].toordinal() <= 12
    )


@feature(0.25, needs=["times"])
def trouble(audit):
    """What the guards are for: the last days are lost or thin, or a group goes."""
    since = audit.nights[-1].toordinal() - audit.rng.choice([2, 3, 4])
    is_lost = audit.rng.choice(
        [lambda row: True, lambda row: audit.rng.random() < 0.85, lambda row: row["g"] == "c"]
    )
    audit.rows = [
        row
        for row in audit.rows
        if row["at"] is None or row["at"].toordinal() <= since or not is_lost(row)
    ]
    audit.config |= audit.rng.choice([{}, {}, {"max_age": "1d"}, {"min_volume": 0.9}])


@feature(0.4, needs=["window"], unless=["rolling_source"])
def old_rows(audit):
    """On most days of three months, and on some that no guard looks at."""
    dated = next(row["at"] for row in audit.rows if row["at"] is not None)
    newest = dated + timedelta(days=audit.nights[0].toordinal() - dated.toordinal())
    ages = 900, 400, 200, *(age for age in range(100, DAYS, -1) if audit.rng.random() < 0.9)
    old = (audit.rng.choice(audit.rows) | {"at": newest - timedelta(days=age)} for age in ages)
    audit.rows = [*old, *audit.rows]


# Joins.


def _add_join(audit, join, entries):
    source = f"data/{join['key']}.{audit.rng.choice(['parquet', 'parquet', 'csv'])}"
    audit.rng.shuffle(entries)
    audit.tables[source] = entries
    audit.config.setdefault("join", []).append({"source": source, **join})
    for row in audit.rows:
        for column in join["columns"]:
            del row[column]


def _keys(audit):
    """Small numbers, large and scattered ones, or text."""
    return audit.rng.choice([lambda n: n, lambda n: n * 10**12 - 7, lambda n: f"k{n}"])


@feature(0.4)
def joined_groups(audit):
    rng, key = audit.rng, _keys(audit)
    columns, table_key = (
        rng.choice([["g"], ["g", "h"], ["g", "flag"]]),
        rng.choice(["person", "no"]),
    )
    people = [
        {table_key: key(n)} | {column: row[column] for column in columns}
        for n, row in enumerate(audit.rows[: len(audit.rows) // 2])
    ]
    strangers = rng.choice([0, 3])
    for row in audit.rows:
        is_lost = strangers and rng.random() < 0.03
        row["person"] = None if is_lost else key(rng.randrange(len(people) + strangers))
    _add_join(audit, {"key": "person", "table_key": table_key, "columns": columns}, people)


@feature(0.2, needs=["joined_groups", "times"], unless=["complete_roles"])
def late_groups(audit):
    audit.config["join"][0]["maturity"] = "3d"


@feature(0.5)
def joined_labels(audit):
    key, lost = _keys(audit), 0 if "complete_roles" in audit.features else 0.05
    columns = audit.rng.choice([["y"], ["y"], ["y", "x"]])
    entries = []
    for n, row in enumerate(audit.rows):
        row["loan"] = None if n > 2 and audit.rng.random() < lost else key(n)
        if row["y"] is not None:
            entries.append({"loan": key(n)} | {column: row[column] for column in columns})
    _add_join(audit, {"key": "loan", "columns": columns}, entries)


@feature(0.75, needs=["joined_labels", "times"])
def maturity(audit):
    audit.config["join"][-1]["maturity"] = audit.rng.choice(["2d", "4d", "1w", "60h"])


@feature(0.5, needs=["joined_labels"], unless=["multiclass", "regression"])
def absent_negative(audit):
    join = audit.config["join"][-1]
    join["absent"] = "negative"
    audit.tables[join["source"]] = [row for row in audit.tables[join["source"]] if row["y"] == 1]


@feature(0.6, needs=["complete_roles"])
def missing_is_an_error(audit):
    del audit.config["missing"]


# Where the rows lie.


@feature(0.6, needs=["times"])
def daily_files(audit):
    suffix = audit.rng.choice(["parquet"] * 4 + ["csv"])
    layouts = ["{}", "{}", "day={}/part"] + ["at={}/part"] * ("dates" in audit.features)
    layout = "{}" if "missing_times" in audit.features else audit.rng.choice(layouts)
    audit.file_of = lambda row: f"data/rows/{layout.format(str(row['at'])[:10])}.{suffix}"
    audit.config["source"] = audit.rng.choice(["data/rows", f"data/rows/**/*.{suffix}"])


@feature(0.25, unless=["daily_files", "joined_groups"])
def folder_by_group(audit):
    audit.file_of = lambda row: f"data/rows/g={row['g'] or '__HIVE_DEFAULT_PARTITION__'}/0.parquet"
    audit.config["source"] = "data/rows"


@feature(0.7, unless=["daily_files", "folder_by_group"])
def one_file(audit):
    name = audit.config["source"] = f"data/rows.{audit.rng.choice(['parquet', 'parquet', 'csv'])}"
    audit.file_of = lambda row: name


@feature(0.6)
def row_groups(audit):
    audit.row_group_size = audit.rng.choice([7, 50])


@feature(0.25, needs=["joined_labels"])
def keys_as_text(audit):
    """The source spells as text what the table holds as numbers."""
    audit.spelt["loan"] = pl.col("loan").cast(pl.String)


# Steps.


def _prepare(audit, *steps):
    audit.config.setdefault("prepare", []).append(audit.rng.choice(steps))


@feature(0.4, needs=["more_rows"])
def prepare_by_row(audit):
    _prepare(
        audit,
        {"filter": "z >= 0 or flag"},
        {"drop_missing": ["z"]},
        {"recode": {"g": {"c": "b"}}},
        {"fill_missing": {"x": 0.5}},
        {"derive": {"x": "x + z"}},
        {"bin": {"column": "x", "edges": [0, 0.5], "labels": ["a", "b", "c"], "into": "g"}},
    )


@feature(0.2, needs=["more_rows"])
def prepare_all_rows(audit):
    by = ["person"] if "joined_groups" in audit.features else ["g", "z", "h", "flag"]
    _prepare(audit, {"deduplicate": {"by": by}})


# Checks.


@feature(0.5, unless=["multiclass", "regression", "decisions"])
def score_metrics(audit):
    audit.extra_terms += [lambda: s.Statistic("auc"), lambda: s.Statistic("calibration_error")]


@feature(1)
def formulas(audit):
    is_late = any("maturity" in join for join in audit.config.get("join", []))
    # Bounds are drawn from the values in this world.
    audit.world = audit.night(audit.nights[-1]).world(waits=is_late)
    audit.config["definitions"] = {"defined": to_text(audit.test())}
    for _ in range(audit.rng.randint(1, 4)):
        audit.add_check(audit.formula(audit.rng.choice([0, 1, 2, 3])))
    for term in audit.extra_terms:
        audit.add_check(audit.test(lambda term=term: _maybe_by_group(audit, term())))


def _maybe_by_group(audit, term):
    kind, by = audit.rng.choice(["gap", "ratio"]), audit.rng.choice(GROUPINGS)
    return audit.rng.choice([term, s.Disparity(kind, term, by)])


def _parity(audit, key, statistics):
    rng = audit.rng
    by = rng.choice(GROUPINGS)
    bound = rng.choice([{"min_ratio": 0.8}, {"max_gap": 0.15}, {"max_gap": 0.01}])
    reference = {"reference": "a"} if by == ("g",) and rng.random() < 0.3 else {}
    return {key: rng.choice(statistics), "by": [*by], **bound, **reference}


def _statistics(audit):
    if audit.task == "regression":
        return ["mean_absolute_error", "mean_squared_error"]
    return ["recall", "precision", "false_positive_rate", "accuracy"]


def _notions(audit):
    notions = ["demographic_parity", "equalized_odds"]
    return _statistics(audit) + ([] if audit.task == "regression" else notions * 2)


@feature(0.7)
def parity(audit):
    for _ in range(audit.rng.randint(1, 3)):
        audit.add_check(_parity(audit, "parity", _notions(audit)))


@feature(0.4, needs=["parity"], released=False)
def explanations(audit):
    audit.config["features"] = audit.rng.sample(["x", "z", "h", "flag", "g"], 3)


@feature(0.3, released=False)
def direction(audit):
    def side():
        return audit.rng.choice(["below", "above"])

    def term():
        kind = audit.rng.choice(["gap", "ratio"])
        inner = s.Disparity(kind, audit.term(0), ("g",), (s.Literal("a"),), direction=side())
        return audit.rng.choice([inner, inner, s.Change(inner, audit.name())])

    audit.add_check(audit.test(term))
    one_sided = {"by": "g", "reference": "a", "direction": side()}
    audit.add_check(_parity(audit, "parity", _notions(audit)) | one_sided)


@feature(0.3)
def performance(audit):
    statistic = audit.rng.choice(_statistics(audit))
    audit.add_check({"performance": statistic, "at_least": 0.41, "by": "g", "severity": "warn"})


@feature(0.3, needs=["classes"])
def control(audit):
    def term():
        kind, by = audit.rng.choice(["gap", "ratio"]), audit.rng.choice([("g",), ("flag",)])
        strata = audit.rng.choice([("h",), ("z",), ("h", "z")])
        return s.Disparity(kind, audit.probability(), by, None, strata)

    audit.add_check(audit.test(term))
    if audit.task == "binary":
        audit.add_check({"parity": "positive_rate", "by": "g", "control": "h", "min_ratio": 0.81})


@feature(0.35)
def gate(audit):
    than = audit.rng.choice(audit.deciding())
    by = audit.rng.choice([{}, {"by": "g"}, {"by": "h", "compare": "each"}])
    statistic = audit.rng.choice(_statistics(audit))
    audit.add_check({"no_worse": statistic, "than": than, "margin": 0.051, **by})
    if audit.has_classes:
        audit.add_check(audit.test(lambda: _maybe_by_group(audit, s.FlipRate(than))))


@feature(0.85, needs=["nights"])
def previous(audit):
    audit.reads_rows = False
    for _ in range(3):
        change = audit.test(lambda: s.Change(audit.term(1), "previous"))
        body = audit.rng.choice([change, change, s.After("previous", audit.test())])
        around = [s.Given(audit.row(), body), s.After(audit.name(), body), s.ForEach(("g",), body)]
        audit.add_check(audit.rng.choice([body, body, *around]))


@feature(0.4, needs=["times", "classes"])
def monitor(audit):
    if "weight" in audit.config["columns"]:
        audit.config["columns"]["weight"], audit.config["weights"] = "whole_weight", "counts"
    audit.add_check(_parity(audit, "monitor", _notions(audit)))


@feature(0.25, needs=["more_rows"], unless=["soft"], naive=False)
def scan(audit):
    of_class = {"class": "u"} if audit.task == "multiclass" else {}
    over, statistic = ["g", "x", "flag"], audit.rng.choice(_statistics(audit))
    audit.add_check({"scan": statistic, "over": over, "depth": 2, "max_gap": 0.01, **of_class})


@feature(
    0.4,
    needs=["more_rows"],
    unless=["multiclass", "regression", "decisions"],
    naive=False,
    released=False,
)
def risks(audit):
    names = ["mean_score", "brier_score", "oe_ratio", "calibration_slope", "calibration_intercept"]
    for name in audit.rng.sample(names, 2):
        audit.add_check(
            s.Test(_maybe_by_group(audit, s.Statistic(name)), s.Bound("<=", Fraction(1)))
        )


@feature(0.3, needs=["more_rows"], naive=False, released=False)
def smd(audit):
    audit.add_check({"formula": "smd(mean(x) by g) <= 0.2"})


def _fitted(audit):
    return {"binary": "positive_rate", "soft": "mean_score"}.get(audit.task, _statistics(audit)[0])


@feature(0.3, needs=["more_rows"], naive=False, released=False)
def adjust(audit):
    reference = audit.rng.choice([{}, {"reference": "a"}])
    keys = {"by": "g", "adjust": ["x", "flag"], "max_gap": 0.1, **reference}
    audit.add_check({"parity": _fitted(audit), **keys})


@feature(0.3, needs=["more_rows"], naive=False, released=False)
def probabilities(audit):
    _prepare(audit, {"derive": {"p_u": "(z + 2) / 5", "p_v": "(3 - z) / 5"}})
    audit.config["probabilities"] = {"guess": {"u": "p_u", "v": "p_v"}}
    audit.add_check({"parity": _fitted(audit), "by": "guess", "max_gap": 0.1})


@feature(0.2, naive=False)
def random_steps(audit):
    steps = [{"sample": 0.7}, {"balance": "h"}, {"noise": {"x": 0.3}}, {"swap": "flag"}]
    steps.append({"reweigh": {"by": "g", "to": "equal"}})
    audit.config["transforms"]["shaken"] = [audit.rng.choice(steps)]
    audit.config["seed"] = audit.rng.randrange(9)
    audit.add_check(s.After("shaken", audit.test()))
    if audit.rng.random() < 0.3:
        _prepare(audit, *steps[:3])


@feature(0.4, needs=["times"], naive=False, released=False)
def baseline(audit):
    end = audit.nights[0].date() - timedelta(days=3)
    audit.config["baseline"] = {"from": str(end - timedelta(days=DAYS)), "to": str(end)}
    change = s.Test(s.Change(audit.term(1), "baseline"), s.Bound("<=", Fraction(1, 20)))
    audit.add_check(audit.rng.choice([change, s.Given(audit.row(), change)]))
    audit.add_check(s.After(audit.name(), s.After("baseline", audit.test())))
    audit.add_check(s.ForEach(("g",), s.After(audit.name(), change)))


@feature(0.25, needs=["binary"], unless=["decisions", "risks"], naive=False, released=False)
def group_cuts(audit):
    _prepare(audit, {"threshold": {"by": "g", "at": {"a": 0.375, "b": 0.625}, "otherwise": 0.5}})


@feature(0.25, naive=False, released=False)
def waivers(audit):
    for check in audit.config["checks"][::2]:
        until = audit.nights[0].date() + timedelta(days=audit.rng.choice([-1, 0, 9]))
        check["waiver"] = {"until": str(until), "reason": "known", "owner": "risk"}


@feature(0.6, needs=["times"])
def own_windows(audit):
    for check in audit.config["checks"]:
        if "monitor" not in check and audit.rng.random() < 0.4:
            check["window"] = audit.rng.choice([*WINDOWS, "all"])


@feature(0.3)
def confidence(audit):
    """The audit's, or one check's."""
    where = audit.rng.choice([audit.config, audit.config, audit.config["checks"][-1]])
    where["confidence"] = audit.rng.choice([0.8, 0.95])
    if where is audit.config and audit.rng.random() < 0.3:
        audit.config["checks"][0]["confidence"] = False


@feature(0.3, released=False)
def clusters(audit):
    """They leave every value as it is."""
    households = audit.rng.choice([3, 40, 150])
    for row in audit.rows:
        row["household"] = audit.rng.choice([*range(households), None])
    audit.types["household"] = pl.Int64
    audit.config["columns"]["cluster"] = "household"


@feature(0.3, needs=["decisions"], unless=["joined_labels"])
def named_classes(audit):
    checks = str([audit.config["checks"], audit.config["definitions"]])
    if not re.search(r"\([01]\)", checks):
        audit.config["positive"] = "good"
        audit.spelt |= {name: pl.col(name).replace_strict({0: "bad", 1: "good"}) for name in "ypq"}


# What is published.


@feature(0.25, needs=["binary"])
def hiring(audit):
    unknown = audit.rng.choice([{}, {"unknown": ["c"]}, {"exclude_under_2_percent": True}])
    audit.config |= {"hiring": {"sex": "h", "race": "g", **unknown}, "positive_is": "favourable"}


@feature(0.5, needs=["hiring"], released=False)
def jobs(audit):
    audit.config["hiring"]["by"] = "flag"


@feature(0.15, released=False)
def own_words(audit):
    audit.config["about"] = {"purpose": "A <b>trial</b>"}
    audit.config["checks"][0]["description"] = "Why not"


@feature(0.15, unless=["monitor"], naive=False)
def withholding(audit):
    audit.config |= dict.fromkeys(["withhold_under", "min_group_size"], audit.rng.choice([5, 11]))


@feature(0.15)
def no_profiles(audit):
    audit.config["profiles"] = False


@feature(0.3, needs=["one_file", "more_rows"], unless=["nights", "random_steps"], naive=False)
def bulk(audit):
    """Enough rows for several batches, and for whatever an engine does only at size."""
    audit.copies, audit.row_group_size = 300_000 // len(audit.rows), 65_536
