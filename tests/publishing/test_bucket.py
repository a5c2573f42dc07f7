import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import fairpipe
from fairpipe.audit.archive import Store, bucket, open_run
from fairpipe.cli import main
from tests.support import services
from tests.support.publishing import audit

KILLED_AT_THE_MANIFEST = """
import os, signal, sys
from fairpipe.audit.archive import Store, bucket

write = bucket.Bucket.write
def doomed(self, path, content):
    if path.endswith("manifest.json"):
        os.kill(os.getpid(), signal.SIGKILL)
    write(self, path, content)
bucket.Bucket.write = doomed
Store(sys.argv[1]).add("loans", sys.argv[2], {"manifest.json": b"{}", "cube/0.arrow": b"x"})
"""


@pytest.fixture(scope="module")
def client():
    with services.s3("audits") as (_, client):
        yield client


def test_runs_on_s3_are_published_listed_verified_and_removed(client, capsys):
    output = "s3://audits/team a/é"
    results = [audit(as_of=f"2026-01-0{day}") for day in (2, 1)]
    with ThreadPoolExecutor(2) as pool:
        new, old = pool.map(lambda result: fairpipe.publish(result, output), results)
    store = Store(output)
    assert store.audits() == ["loans"]
    assert [store.address("loans", run.run_id) for run in store.runs("loans")] == [old, new]
    assert new.endswith(json.loads(store.read("loans/latest.json"))["run_id"])
    assert main(["verify", f"{output}/loans"]) == 0
    assert f"{new} is verified" in capsys.readouterr().out
    with client.open_input_stream(f"{new.removeprefix('s3://')}/report.html") as page:
        assert page.metadata()["Content-Type"] == b"text/html"
    assert b"loans" in store.read("index.html")

    store.remove("loans", old.rpartition("/")[2])
    assert len(Store(output).runs("loans")) == 1
    assert open_run(old).stored_names() == []


def test_a_killed_upload_is_ignored_and_is_swept_when_its_lock_has_lapsed(client, monkeypatch):
    output, dead = "s3://audits/killed", "20270101T000000Z-abc"
    command = [sys.executable, "-c", KILLED_AT_THE_MANIFEST, output, dead]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    store = Store(output)
    assert store.open("loans", dead).stored_names() == ["cube/0.arrow"]
    assert store.runs("loans") == []
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 1.0)
    assert fairpipe.publish(audit(), output) == open_run(f"{output}/loans").address
    assert store.open("loans", dead).stored_names() == []


def test_the_lock_on_s3_admits_one_holder_at_a_time(client):
    def increment(_):
        store = Store("s3://audits/counter")
        with store.lock("loans"):
            count = int(store.read("loans/count") or 0)
            time.sleep(0.05)
            store.write("loans/count", b"%d" % (count + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(4)))
    assert Store("s3://audits/counter").read("loans/count") == b"4"


def test_a_wrong_key_is_a_publish_error_that_does_not_show_it(client, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    with pytest.raises(fairpipe.PublishError, match="s3://audits/denied/loans") as raised:
        fairpipe.publish(audit(), "s3://audits/denied")
    assert "mistyped-secret" not in str(raised.value)
