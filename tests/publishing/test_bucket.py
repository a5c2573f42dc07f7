import json
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest
from pyarrow import fs

import fairpipe
from tests.support import services
from tests.support.commands import command
from tests.support.publishing import audit, listed

pytestmark = pytest.mark.slow

KILLED_AT_THE_MANIFEST = """
import os, pickle, signal, sys
from pyarrow import fs

class Doomed(fs.S3FileSystem):
    def open_output_stream(self, path, *arguments, **options):
        if path.endswith("manifest.json"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().open_output_stream(path, *arguments, **options)

fs.S3FileSystem = Doomed
import fairpipe
fairpipe.publish(pickle.load(sys.stdin.buffer), sys.argv[1])
"""


@pytest.fixture(scope="module")
def client():
    with services.s3("audits") as (_, client):
        yield client


def files_in(client, address):
    key = address.removeprefix("s3://")
    found = client.get_file_info(fs.FileSelector(key, allow_not_found=True, recursive=True))
    return [info.path.removeprefix(f"{key}/") for info in found if info.is_file]


def content_of(client, address):
    with client.open_input_stream(address.removeprefix("s3://")) as stream:
        return stream.read()


def latest(client, output):
    return json.loads(content_of(client, f"{output}/loans/latest.json"))["run_id"]


def test_runs_on_s3_are_published_listed_verified_and_removed(client):
    output = "s3://audits/team a/é"
    results = [audit("true", as_of=f"2026-01-0{day}") for day in (2, 1)]
    with ThreadPoolExecutor(2) as pool:
        new, old = pool.map(lambda result: fairpipe.publish(result, output), results)
    assert [f"{output}/loans/{run}" for run in listed(f"{output}/loans")] == [old, new]
    assert new.endswith(latest(client, output))
    ran = command("verify", f"{output}/loans")
    assert ran.status == 0
    assert f"{new} is verified" in ran.out
    with client.open_input_stream(f"{new.removeprefix('s3://')}/report.html") as page:
        assert page.metadata()["Content-Type"] == b"text/html"
    index = content_of(client, f"{output}/index.html")
    assert b"loans" in index
    assert b"1 of 1 audit" in index

    newest = fairpipe.publish(audit("true", as_of="2026-01-03", retention=2), output)
    assert [f"{output}/loans/{run}" for run in listed(f"{output}/loans")] == [new, newest]
    assert files_in(client, old) == []


def test_a_killed_upload_is_ignored_and_is_swept_when_its_lock_has_lapsed(client):
    """It waits the 60 seconds for which a dead process holds the lock."""
    output = "s3://audits/killed"
    doomed = [sys.executable, "-c", KILLED_AT_THE_MANIFEST, output]
    ended = subprocess.run(doomed, input=pickle.dumps(audit(as_of="2026-02-01")), check=False)
    assert ended.returncode == -signal.SIGKILL
    [dead] = {
        name.partition("/")[0] for name in files_in(client, f"{output}/loans") if name[0] != "."
    }
    assert "cube/0.arrow" in files_in(client, f"{output}/loans/{dead}")
    assert command("history", f"{output}/loans").status == 2
    run = fairpipe.publish(audit(as_of="2026-01-01"), output)
    assert run == f"{output}/loans/{latest(client, output)}"
    assert files_in(client, f"{output}/loans/{dead}") == []


def test_the_lock_on_s3_admits_one_holder_at_a_time(client, monkeypatch):
    written = []

    class Watched(fs.S3FileSystem):
        def open_output_stream(self, path, *arguments, **options):
            written.append(path)
            return super().open_output_stream(path, *arguments, **options)

    monkeypatch.setattr(fs, "S3FileSystem", Watched)
    # Another region, so that no client from an earlier test is used again.
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    output = "s3://audits/rivals"
    results = [audit(as_of=f"2026-01-0{day}") for day in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        runs = [*pool.map(lambda result: fairpipe.publish(result, output), results)]
    writers = (run for path in written for run in runs if f"s3://{path}".startswith(run))
    assert sorted(run for run, _ in groupby(writers)) == runs
    assert runs[-1].endswith(latest(client, output))


def test_a_wrong_key_is_a_publish_error_that_does_not_show_it(client, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    with pytest.raises(fairpipe.PublishError, match="s3://audits/denied/loans") as raised:
        fairpipe.publish(audit(), "s3://audits/denied")
    assert "mistyped-secret" not in str(raised.value)
