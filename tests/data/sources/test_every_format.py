"""One awkward table gives one audit, however it is stored."""

import csv
import gzip
import io
import random
import sqlite3
import unicodedata
from collections import Counter
from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest

import fairpipe
from tests.support.audits import settings

openpyxl = pytest.importorskip("openpyxl")
deltalake = pytest.importorskip("deltalake")
pytest.importorskip("python_calamine")

NAMES = [
    ["F", "M", "M ", " F", "\\N", "NULL", "#N/A", "", None],
    ["Zoë", "Zoe\u0308", "Śląsk", "東京", "a\xa0", "a"],
    ["1.1", "1.10", "1.2", "1.20", "2"],
    ["01", "1", "001", None],
    ["123456789012345601.0", "123456789012345602.0", "12345678901234567890"],
    ["a,b", 'a "b"', "a\nb", "a;b", "a\tb", "'", "NA", "None"],
    ["Total", "None", "Partial", "g"],
    ["1,000", "1000", "1e3", "true", "TRUE"],
]
DAYS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d %b %Y", "%Y-%m-%dT00:00:00"]
CUT = date(2026, 2, 10)


def awkward(seed):
    """The rows, and the day that each stands for."""
    chance = random.Random(seed)
    names, spelling = NAMES[seed % len(NAMES)], chance.choice(DAYS)
    days = [CUT + timedelta(chance.randint(-40, 40)) for _ in range(chance.choice([60, 300]))]
    rows = {
        "g": chance.choices(names, k=len(days)),
        "y": chance.choices(chance.choice([(0, 1), ("No", "Yes "), (False, True)]), k=len(days)),
        "s": [chance.choice([0.125, 0.5, 1.125, 1e-7, chance.randint(0, 99) / 100]) for _ in days],
        "t": [day.strftime(spelling) for day in days],
        "unused": chance.choices([name for each in NAMES for name in each], k=len(days)),
    }
    return pl.DataFrame(rows), days


def stored(rows, folder):
    """Each way to keep the rows, as a `source` or a table."""
    lines = [rows.columns, *rows.rows()]
    for separator, encoding in ((",", "utf-8"), ("\t", "utf-16"), ("|", "utf-8-sig")):
        csv.writer(text := io.StringIO(), delimiter=separator).writerows(lines)
        (path := folder / f"{encoding}.csv.gz").write_bytes(
            gzip.compress(text.getvalue().encode(encoding))
        )
        yield path
    for kind in ("csv", "ndjson", "json", "parquet", "ipc", "ipc_stream", "delta"):
        getattr(rows, f"write_{kind}")(folder / kind)
        yield folder / kind
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    book.save(folder / "book.xlsx")
    yield folder / "book.xlsx"
    with closing(sqlite3.connect(folder / "a.db")) as database, database:
        database.execute(f"CREATE TABLE t ({', '.join(rows.columns)})")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows.rows())
    yield {"database": folder / "a.db", "query": "SELECT * FROM t"}
    yield from (rows, rows.to_arrow(), rows.to_pandas().astype({"g": "category"}))


def name_of(cell):
    name = unicodedata.normalize("NFC", (cell or "").strip())
    return None if name in ("", "\\N", "NULL", "#N/A") else name


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2 * len(NAMES)))
def test_every_format_gives_the_audit_that_the_rows_call_for(tmp_path, seed):
    rows, days = awkward(seed)
    terms = {
        f'count(t >= "{CUT}")': sum(day >= CUT for day in days),
        "count(actual)": sum(label in (1, "Yes ") for label in rows["y"]),
        "mean(s)": pytest.approx(rows["s"].mean()),
    }
    names = [*map(name_of, rows["g"])]
    chosen = Counter(name for name, score in zip(names, rows["s"], strict=True) if score >= 0.5)
    keys = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5, "groups": ["g"]}
    config = settings(*(f"{term} >= 0" for term in terms), **keys)
    for source in stored(rows, tmp_path):
        if hasattr(source, "columns"):
            result = fairpipe.check(config, source)
        else:
            result = fairpipe.check(config | {"source": source})
        rates = (row for row in result.statistics if row["statistic"] == "positive_rate")
        found = {row["key"][0]: (row["numerator"], row["rows"]) for row in rates if row["key"]}
        assert found == {name: (chosen[name], size) for name, size in Counter(names).items()}, (
            source
        )
        assert [verdict.value for verdict in result.verdicts] == [*terms.values()], source
