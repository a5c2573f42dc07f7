"""Reading a source the way an audit does."""

import pickle

import polars as pl

import fairpipe
from tests.support import inner

Wanted = dict
"""What an audit asks of a source: `names`, `numbers`, `times`, `everything` and so on."""
CLEAN = "y,s,g\n1,0.9,Métis\n0,0.5,Métis\n1,0.75,b\n0,0.25,b\n"
ROWS = [(1, 0.9, "Métis"), (0, 0.5, "Métis"), (1, 0.75, "b"), (0, 0.25, "b")]
FRAME = pl.DataFrame(ROWS, ["y", "s", "g"], orient="row")
WANTED = Wanted(names=frozenset("yg"), numbers=frozenset("s"))
GROUPS = {"Métis": 2, "b": 2}
LATE = 20_000
"""More rows than any sample holds."""


def opened(path, wanted=WANTED, **options):
    given = options if path is None else {"path": path, **options}
    return inner.opened_source(given, wanted)


def collect(source):
    """The rows and the source that gave them, after a second look where the sample misled."""
    try:
        rows = source.scan().collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        source = source.reconsider(error)
        rows = source.scan().collect()
    assert rows.schema == source.schema
    return rows, source


def read(path, wanted=WANTED, **options):
    return collect(opened(path, wanted, **options))[0]


def joined_groups(table):
    """Each group's rows, in an audit whose groups come from joining this source on `s`."""
    config = {
        "name": "joined",
        "columns": {"prediction": "y"},
        "join": [{"source": table, "key": "s", "columns": ["g"]}],
        "groups": ["g"],
        "checks": [{"name": "any", "formula": "positive_rate > 0"}],
    }
    statistics = fairpipe.check(config, FRAME.drop("g")).statistics
    return {row["key"][0]: row["rows"] for row in statistics if row["key"]}


def after_pickling(source):
    """The rows as another process would read them."""
    parts = pickle.loads(pickle.dumps(source.parts))  # noqa: S301
    return pl.concat(part.scan() for part in parts).collect()


def notes(source):
    return tuple(map(str, source.notices))
