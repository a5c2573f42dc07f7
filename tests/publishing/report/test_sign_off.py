"""The manual's commands for signing a run."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import fairpipe
from tests.support.pages import audit, scored
from tests.support.small_audits import FAIRPIPE

MANUAL = Path(__file__).resolve().parents[3] / "docs" / "reports.md"


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("ssh-keygen") is None, reason="there is no ssh-keygen")
def test_a_signature_on_the_manifest_covers_every_file(tmp_path):
    sign, verify = re.findall(r"(?s)```sh\n(ssh-keygen.*?)```", MANUAL.read_text())
    result = fairpipe.check(audit({"formula": "accuracy >= 0.1"}), scored(["a", "b"], 100))
    run = fairpipe.publish(result, tmp_path / "out")

    def succeeds(commands):
        script = commands.replace("~/.ssh/", "").replace(
            "fairpipe verify", f"{shlex.join(FAIRPIPE)} verify"
        )
        environment = os.environ | {"RUN": str(run)}
        return (
            subprocess.run(
                ["sh", "-c", script], cwd=tmp_path, env=environment, check=False
            ).returncode
            == 0
        )

    assert succeeds("ssh-keygen -q -t ed25519 -N '' -f id_ed25519")
    (tmp_path / "signers").write_text(f"reviewer {(tmp_path / 'id_ed25519.pub').read_text()}")
    assert succeeds(sign)
    assert succeeds(verify)
    for file in (run / "report.html", run / "manifest.json"):
        signed = file.read_bytes()
        file.write_bytes(signed + b" ")
        assert not succeeds(verify)
        file.write_bytes(signed)
