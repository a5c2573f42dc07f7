import gzip
import hashlib
import io
import pickle

import pytest

from fairpipe.data.sources import Wanted
from fairpipe.errors import InputError, TransientError
from tests.support import services
from tests.support.sources import (
    CLEAN,
    FRAME,
    GROUPS,
    ROWS,
    after_pickling,
    collect,
    joined_groups,
    opened,
    read,
)


def test_a_delta_table_gives_one_version_without_its_removed_files(tmp_path):
    pytest.importorskip("deltalake")
    FRAME.head(1).write_delta(tmp_path, delta_write_options={"partition_by": ["g"]})
    first = opened(tmp_path)
    FRAME.write_delta(tmp_path, mode="overwrite")
    latest = opened(tmp_path)
    assert (
        sorted(collect(latest)[0].rows()) == sorted(after_pickling(latest).rows()) == sorted(ROWS)
    )
    assert collect(first)[0].rows() == read(tmp_path, version=0).rows() == ROWS[:1]
    assert first.parts[0].fingerprint != latest.parts[0].fingerprint
    assert first.parts[0].modified == opened(tmp_path, version=0).parts[0].modified
    assert first.parts[0].modified < latest.parts[0].modified
    with pytest.raises(InputError, match="cannot be read"):
        opened(tmp_path, version=7)


@pytest.mark.parametrize("pattern", ["", "table/**/*.parquet"])
def test_a_delta_table_is_never_read_as_loose_files(tmp_path, pattern):
    pytest.importorskip("deltalake")
    for mode in ("error", "overwrite"):
        FRAME.write_delta(tmp_path / "table", mode=mode)
    with pytest.raises(InputError, match="part of a Delta table"):
        opened(tmp_path / pattern)


@pytest.fixture(scope="module")
def server():
    with services.s3("audits") as server:
        yield server


@pytest.fixture
def upload(server):
    def put(key, content):
        with server[1].open_output_stream(f"audits/{key}", compression=None) as stream:
            stream.write(content)
        return f"s3://audits/{key}"

    return put


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN.encode()),
        ("a b.csv.gz", gzip.compress(CLEAN.replace(",", ";").encode("utf-16"))),
        ("a.jsonl", written(FRAME.write_ndjson)),
        ("a.parquet", written(FRAME.write_parquet)),
        ("a.arrow", written(FRAME.write_ipc)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_in_a_bucket_gives_its_rows_and_carries_no_key(server, upload, name, content):
    rows, source = collect(opened(upload(name, content), endpoint=server[0], region="us-east-1"))
    assert rows.rows() == after_pickling(source).rows() == ROWS
    assert source.parts[0].sha256() == hashlib.sha256(content).hexdigest()
    assert services.PASSWORD.encode() not in pickle.dumps(source.parts)


@pytest.mark.parametrize("pattern", ["hive", "hive/", "hive/*/*.parquet", "hive/**/a.*"])
def test_folders_in_a_bucket_are_partitions(upload, pattern):
    upload("hive/_SUCCESS", b"")
    for site in ("01", "02"):
        upload(f"hive/site={site}/a.parquet", written(FRAME.head(1).write_parquet))
    rows = read(f"s3://audits/{pattern}", Wanted(names=frozenset(["site", "y"])))
    assert rows.rows() == [(1, "01"), (1, "02")]


def test_an_object_replaced_at_once_is_seen(upload):
    source = opened(upload("replaced.csv", CLEAN.encode()))
    source.confirm_unchanged()
    upload("replaced.csv", CLEAN.replace("0.9", "0.1").encode())
    with pytest.raises(TransientError, match="changed"):
        source.confirm_unchanged()


def test_a_delta_table_in_a_bucket_gives_its_rows_and_can_be_joined(upload, tmp_path):
    pytest.importorskip("deltalake")
    FRAME.write_delta(tmp_path)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        upload(f"delta/{path.relative_to(tmp_path)}", path.read_bytes())
    assert read("s3://audits/delta").rows() == ROWS
    assert joined_groups("s3://audits/delta") == joined_groups(tmp_path) == GROUPS


def test_a_delta_table_in_a_bucket_is_never_read_as_loose_files(upload):
    upload("lake/table/_delta_log/00000000000000000000.json", b"{}")
    for key in ("lake/table/day=1/a.parquet", "lake/beside.parquet"):
        upload(key, written(FRAME.write_parquet))
    for pattern in ("", "table/day=1", "table/day=1/*.parquet", "table/*/*.parquet", "*/day=1"):
        with pytest.raises(InputError, match="part of a Delta table"):
            opened(f"s3://audits/lake/{pattern}")
    assert read("s3://audits/lake/*.parquet").rows() == ROWS


def test_a_file_in_a_bucket_can_be_joined(upload):
    assert joined_groups(upload("people.parquet", written(FRAME.write_parquet))) == GROUPS


@pytest.mark.usefixtures("server")
@pytest.mark.parametrize("address", ["s3://audits/absent.csv", "s3://absent/a.csv", "s3://"])
def test_an_absent_object_is_bad_input(address):
    with pytest.raises(InputError):
        opened(address)


def test_a_wrong_key_is_bad_input_and_is_not_shown(upload, monkeypatch):
    address = upload("a.csv", CLEAN.encode())
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as caught:
        opened(address)
    assert "hunter2" not in str(caught.value)


@pytest.mark.usefixtures("server")
def test_a_bucket_that_is_down_is_a_passing_fault():
    with services.refusing_port() as port, pytest.raises(TransientError):
        opened("s3://audits/a.csv", endpoint=f"http://127.0.0.1:{port}")
