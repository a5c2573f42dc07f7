import gzip
import hashlib
import io
import json
import sys

import pytest

import fairpipe
from fairpipe import InputError, TransientError
from tests.support import services
from tests.support.publishing import manifest_of
from tests.support.sources import CLEAN, FRAME, GROUPS, joined_groups

CONFIG = {
    "name": "lake",
    "columns": {"label": "y", "score": "s"},
    "threshold": 0.6,
    "groups": ["g"],
    "checks": [{"name": "mean", "formula": "mean(s) > 0"}],
}
WHOLE = (GROUPS, pytest.approx(0.6))


def audit(path, groups=("g",), **options):
    return fairpipe.check(CONFIG | {"source": {"path": path, **options}, "groups": list(groups)})


def found(result):
    """The rows of each group, and the mean score."""
    groups = {row["key"][0]: row["rows"] for row in result.statistics if row["key"]}
    return groups, result.verdicts[0].value


def test_a_delta_table_gives_one_version_without_its_removed_files(tmp_path):
    pytest.importorskip("deltalake")
    FRAME.head(2).write_delta(table := tmp_path / "t", delta_write_options={"partition_by": ["g"]})
    first = audit(table)
    FRAME.write_delta(table, mode="overwrite")
    latest, again = audit(table), audit(table, version=0)
    assert found(latest) == WHOLE
    assert found(first) == found(again) == ({"Métis": 2}, pytest.approx(0.7))
    (old,), (same,), (new,) = (
        manifest_of(fairpipe.publish(each, tmp_path / "out"))["inputs"]
        for each in (first, again, latest)
    )
    assert old["fingerprint"] != new["fingerprint"]
    assert old["modified"] == same["modified"] != new["modified"]
    with pytest.raises(InputError, match="cannot be read"):
        audit(table, version=7)


@pytest.mark.parametrize("feature", [None, "columnMapping", "typeWidening", "ofTheFuture"])
def test_a_delta_feature_that_cannot_be_read_is_named(tmp_path, feature):
    pytest.importorskip("deltalake")
    FRAME.write_delta(tmp_path)
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    if feature:
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": [feature], "writerFeatures": [feature]}
    (tmp_path / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    message = f"^the Delta table .*{feature or 'column mapping'}.*; copy the rows .*feature$"
    with pytest.raises(InputError, match=message):
        audit(tmp_path)


@pytest.mark.parametrize("damage", ["log", "rows"])
def test_a_damaged_delta_table_is_bad_input(tmp_path, damage):
    pytest.importorskip("deltalake")
    FRAME.write_delta(tmp_path)
    if damage == "log":
        (tmp_path / f"_delta_log/{1:020}.json").write_text('{"add":')
    else:
        next(tmp_path.rglob("*.parquet")).unlink()
    with pytest.raises(InputError, match="cannot be read"):
        audit(tmp_path)


@pytest.mark.parametrize("pattern", ["", "table/**/*.parquet"])
def test_a_delta_table_is_never_read_as_loose_files(tmp_path, pattern):
    pytest.importorskip("deltalake")
    for mode in ("error", "overwrite"):
        FRAME.write_delta(tmp_path / "table", mode=mode)
    with pytest.raises(InputError, match="part of a Delta table"):
        audit(tmp_path / pattern)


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


@pytest.mark.slow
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
def test_a_file_in_a_bucket_gives_its_rows_and_no_file_holds_the_key(
    server, upload, name, content, tmp_path
):
    result = audit(upload(name, content), endpoint=server[0], region="us-east-1")
    assert found(result) == WHOLE
    run = fairpipe.publish(result, tmp_path)
    assert manifest_of(run)["inputs"][0]["sha256"] == hashlib.sha256(content).hexdigest()
    assert not any(services.PASSWORD.encode() in file.read_bytes() for file in run.rglob("*.*"))


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["hive", "hive/", "hive/*/*.parquet", "hive/**/a.*"])
def test_folders_in_a_bucket_are_partitions(upload, pattern):
    upload("hive/_SUCCESS", b"")
    for site in ("01", "02"):
        upload(f"hive/site={site}/a.parquet", written(FRAME.head(2).write_parquet))
    assert found(audit(f"s3://audits/{pattern}", ["site"]))[0] == {"01": 2, "02": 2}


@pytest.mark.slow
def test_an_object_replaced_during_the_audit_is_seen(upload, monkeypatch):
    def replace(rows):
        upload("replaced.csv", CLEAN.replace("0.9", "0.1").encode())
        return rows

    monkeypatch.setattr(sys.modules[__name__], "replace", replace, raising=False)
    source = upload("replaced.csv", CLEAN.encode())
    with pytest.raises(TransientError, match="changed"):
        fairpipe.check(CONFIG | {"source": source, "prepare": [{"python": f"{__name__}:replace"}]})


@pytest.mark.slow
def test_a_delta_table_in_a_bucket_gives_its_rows_and_can_be_joined(upload, tmp_path):
    pytest.importorskip("deltalake")
    FRAME.write_delta(tmp_path)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        upload(f"delta/{path.relative_to(tmp_path)}", path.read_bytes())
    assert found(audit("s3://audits/delta")) == WHOLE
    assert joined_groups("s3://audits/delta") == joined_groups(tmp_path) == GROUPS


@pytest.mark.slow
def test_a_delta_table_in_a_bucket_is_never_read_as_loose_files(upload):
    upload("lake/table/_delta_log/00000000000000000000.json", b"{}")
    for key in ("lake/table/day=1/a.parquet", "lake/beside.parquet"):
        upload(key, written(FRAME.write_parquet))
    for pattern in ("", "table/day=1", "table/day=1/*.parquet", "table/*/*.parquet", "*/day=1"):
        with pytest.raises(InputError, match="part of a Delta table"):
            audit(f"s3://audits/lake/{pattern}")
    assert found(audit("s3://audits/lake/*.parquet")) == WHOLE


@pytest.mark.slow
def test_a_file_in_a_bucket_can_be_joined(upload):
    assert joined_groups(upload("people.parquet", written(FRAME.write_parquet))) == GROUPS


@pytest.mark.slow
@pytest.mark.usefixtures("server")
@pytest.mark.parametrize("address", ["s3://audits/absent.csv", "s3://absent/a.csv", "s3://"])
def test_an_absent_object_is_bad_input(address):
    with pytest.raises(InputError):
        audit(address)


@pytest.mark.slow
def test_a_wrong_key_is_bad_input_and_is_not_shown(upload, monkeypatch):
    address = upload("a.csv", CLEAN.encode())
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as caught:
        audit(address)
    assert "hunter2" not in str(caught.value)


@pytest.mark.slow
@pytest.mark.usefixtures("server")
def test_a_bucket_that_is_down_is_a_passing_fault():
    with services.refusing_port() as port, pytest.raises(TransientError):
        audit("s3://audits/a.csv", endpoint=f"http://127.0.0.1:{port}")
