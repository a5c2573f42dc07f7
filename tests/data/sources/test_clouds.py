"""gs:// and az://, on emulators."""

import io
import sys

import polars as pl
import pytest

import fairpipe
from fairpipe import InputError, TransientError
from tests.support import services

pytestmark = pytest.mark.slow

ROWS = pl.DataFrame({"sex": list("FFMM"), "pred": [1, 0, 1, 1]})
CSV = ROWS.write_csv().encode()
ROWS.write_parquet(PARQUET := io.BytesIO())


class Bucket:
    def __init__(self, scheme, endpoint, put):
        self.scheme, self.endpoint, self.put = scheme, endpoint, put

    def audit(self, key, **config):
        config |= {"name": "cloud", "columns": {"prediction": "pred"}}
        config["source"] = {"path": f"{self.scheme}://audits/{key}", "endpoint": self.endpoint}
        config["checks"] = [{"name": "c", "formula": "ratio(positive_rate by sex) >= 0.8"}]
        result = fairpipe.check(config)
        return result.rows, result.verdicts[0].value


@pytest.fixture(scope="module")
def gs():
    with services.google("audits") as server:
        yield Bucket("gs", *server)


@pytest.fixture(scope="module")
def az():
    with services.azure("audits") as server:
        yield Bucket("az", *server)


@pytest.fixture(params=["gs", "az"])
def bucket(request):
    return request.getfixturevalue(request.param)


def test_files_folders_and_globs_give_their_rows(bucket):
    bucket.put("days/day=1/a.csv", CSV)
    bucket.put("days/day=2/a.parquet", PARQUET.getvalue())
    assert bucket.audit("days/day=1/a.csv") == bucket.audit("days/*/*.parquet") == (4, 0.5)
    assert bucket.audit("days") == (8, 0.5)
    with pytest.raises(InputError, match="no data files"):
        bucket.audit("absent.csv")


def test_a_tables_folder_is_not_read_file_by_file(bucket):
    bucket.put("hudi/.hoodie/hoodie.properties", b"hoodie.table.name=t")
    bucket.put("hudi/day=1/a.parquet", PARQUET.getvalue())
    for key in ("hudi", "hudi/day=1"):
        with pytest.raises(InputError, match="part of a Hudi table"):
            bucket.audit(key)


def test_an_object_replaced_by_one_of_the_same_size_is_seen(bucket, monkeypatch):
    def replace(rows):
        bucket.put("replaced.csv", CSV.replace(b"0", b"1"))
        return rows

    monkeypatch.setattr(sys.modules[__name__], "replace", replace, raising=False)
    bucket.put("replaced.csv", CSV)
    with pytest.raises(TransientError, match="changed"):
        bucket.audit("replaced.csv", prepare=[{"python": f"{__name__}:replace"}])


def test_a_server_that_is_down_is_a_passing_fault(bucket):
    with services.refusing_port() as port, pytest.raises(TransientError):
        Bucket(bucket.scheme, f"http://{services.HOST}:{port}", None).audit("a.csv")


def test_a_delta_table_on_azure_gives_its_latest_rows(az, tmp_path):
    pytest.importorskip("deltalake")
    ROWS.with_columns(pred=pl.lit(1, pl.Int64)).write_delta(tmp_path)
    ROWS.write_delta(tmp_path, mode="overwrite")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        az.put(f"delta/{path.relative_to(tmp_path)}", path.read_bytes())
    assert az.audit("delta") == (4, 0.5)


@pytest.mark.parametrize(("name", "value"), [("KEY", "aHVudGVyMg=="), ("KEY", ""), ("NAME", "")])
def test_wrong_or_absent_credentials_for_azure_are_named(az, monkeypatch, name, value):
    az.put("a.csv", CSV)
    monkeypatch.setenv(f"AZURE_STORAGE_ACCOUNT_{name}", value)
    with pytest.raises(InputError, match=f"AZURE_STORAGE_ACCOUNT_{name}") as caught:
        az.audit("a.csv")
    assert "aHVudGVyMg" not in str(caught.value)
