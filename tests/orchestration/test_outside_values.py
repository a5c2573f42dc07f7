"""Times and values of other libraries give the audit that plain ones give."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from prefect.types import DateTime

import fairpipe

ROWS = pl.DataFrame(
    {
        "at": [datetime(2026, 3, day, 12) for day in range(1, 11)] * 2,  # noqa: DTZ001
        "group": [1] * 10 + [2] * 10,
        "score": [0.7] * 16 + [0.1] * 4,
    }
)
CONFIG = {
    "name": "values",
    "time": "at",
    "timezone": "America/New_York",
    "window": "7d",
    "columns": {"score": "score"},
    "threshold": 0.7,
    "min_group_size": 2,
    "cache_megabytes": 0,
    "expect_groups": {"group": [1, 2]},
    "checks": [
        {"name": "alike", "parity": "positive_rate", "by": "group", "min_ratio": 0.8},
        {"name": "watch", "monitor": "positive_rate", "by": "group", "max_gap": 0.1},
    ],
}
DUE = datetime(2026, 3, 10, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    "as_of",
    [
        DateTime(2026, 3, 10, 4, tzinfo=UTC),
        pd.Timestamp("2026-03-10", tz="America/New_York"),
        pd.Timestamp("2026-03-10"),
        np.datetime64("2026-03-10T00:00:00.000000000"),
        np.datetime64("2026-03-10"),
        date(2026, 3, 10),
        "2026-03-10T04:00Z",
    ],
    ids=repr,
)
def test_any_librarys_time_is_a_plain_as_of_time(as_of, tmp_path):
    result = fairpipe.check(CONFIG, ROWS, as_of=as_of, output=tmp_path)
    assert (type(result.as_of), result.as_of, result.rows) == (datetime, DUE, 14)
    assert result.verdicts == fairpipe.check(CONFIG, ROWS, as_of=DUE, output=tmp_path).verdicts


@pytest.mark.parametrize("as_of", [pd.NaT, np.datetime64("NaT", "s"), 1.5, ""], ids=repr)
def test_what_is_no_time_is_refused(as_of):
    with pytest.raises(fairpipe.ConfigError, match="as-of time"):
        fairpipe.check(CONFIG, ROWS, as_of=as_of)


@pytest.mark.parametrize(
    "since", [date(2026, 3, 2), pd.Timestamp("2026-03-02"), np.datetime64("2026-03-02")], ids=repr
)
def test_a_config_may_hold_the_values_of_numpy_pandas_and_yaml(since, tmp_path):
    alike, watch = CONFIG["checks"]
    plain = CONFIG | {"checks": [alike, watch | {"since": "2026-03-02"}]}
    foreign = CONFIG | {
        "threshold": np.float32(0.7),
        "min_group_size": np.int64(2),
        "cache_megabytes": np.int64(0),
        "expect_groups": {np.str_("group"): pd.Series([1, 2])},
        "checks": [alike | {"min_ratio": np.float32(0.8)}, watch | {"since": since}],
    }
    ours, theirs = (fairpipe.check(c, ROWS, as_of=DUE, output=tmp_path) for c in (plain, foreign))
    assert theirs.verdicts == ours.verdicts
    assert ours.verdicts[0].value == 4 / 7
