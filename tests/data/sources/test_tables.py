import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fairpipe.base.addresses import without_passwords
from fairpipe.base.errors import ConfigError, InputError
from tests.support import inner
from tests.support.audits import settings, validate
from tests.support.sources import FRAME, ROWS, WANTED, collect


def rows_of(table):
    return collect(inner.opened_table(table, WANTED))[0]


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.lazy().rename({"g": " G"}),
        FRAME.to_arrow(),
        FRAME.to_arrow().to_reader(),
        FRAME.to_pandas(),
        FRAME.to_pandas().set_index("g"),
        FRAME.to_pandas().astype({"g": "category", "y": "Int64", "s": str}),
        FRAME.to_pandas().assign(unused=[object(), 1, "a", {}]),
        FRAME.to_dict(as_series=False),
    ],
    ids=lambda table: type(table).__name__,
)
def test_tables_in_memory_give_their_rows(table):
    assert rows_of(table).rows() == ROWS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Series(["a", np.nan], dtype=object), ["a", None]),
        (pd.Series(["a", 1, None], dtype=object), ["a", "1", None]),
        (pd.cut([20, 99], [0.5, 40.5]), ["(0.5, 40.5]", None]),
    ],
)
def test_pandas_columns_keep_their_names_and_gaps(values, expected):
    assert rows_of(pd.DataFrame({"g": values}))["g"].cast(pl.String).to_list() == expected


@pytest.mark.parametrize(
    "table", [pd.DataFrame([[1, 2]], columns=["g", "g"]), pa.table([[1], [2]], names=["g", "g"])]
)
def test_a_column_that_is_there_twice_is_refused(table):
    with pytest.raises(InputError, match="twice"):
        rows_of(table)


def test_what_is_not_a_table_is_refused():
    with pytest.raises(InputError, match="not ndarray"):
        rows_of(np.zeros((2, 2)))


def test_a_spec_survives_json_and_keeps_its_options_at_another_path():
    spec = inner.source_spec({"path": "a.csv", "separator": "tab", "missing": {"x": -1}})
    assert inner.source_spec(spec.model_dump(mode="json")) == spec
    assert spec.at("b.csv") == spec.model_copy(update={"path": "b.csv"})


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hun/ter2@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=hunter2",
        "host=127.0.0.1 password=hunter2",
        "password=hunter2 host=127.0.0.1",
        "postgresql://127.0.0.1/db?pass%77ord=hunter2",
        "postgresql://127.0.0.1/db?user=me&ssl%70assw%6Frd=hunter2",
        "postgresql://127.0.0.1/db?PASSWORD=hunter2",
        "postgresql://127.0.0.1/db?oauth_client_secret=hunter2",
        "postgresql://me%3Ahunter2@127.0.0.1/db",
        "sc://127.0.0.1/;Token=hunter2",
    ],
)
def test_a_password_in_the_config_is_refused_without_being_shown(address):
    with pytest.raises(ConfigError, match="password_env") as caught:
        validate(settings("true", source={"database": address, "query": "SELECT 1"}))
    assert "ter2" not in str(caught.value)
    assert "ter2" not in without_passwords(address)


def test_an_address_may_name_a_password_file_and_a_user_with_an_at_sign():
    address = "postgresql://127.0.0.1:5432/db?user=me%40corp&passfile=/run/password"
    assert inner.source_spec({"database": address, "table": "t"}).database == address
