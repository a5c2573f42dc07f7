"""fairpipe as a user installs it: outside the checkout, from a wheel and from a git URL."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """A folder that holds the package alone; its dependencies are this environment's."""
    if request.param == "wheel":
        pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("fairpipe_audit-*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    pip("install", "--no-deps", "--no-build-isolation", "--target", site, requirement)
    return site


def test_an_installed_copy_audits_and_publishes(installed, tmp_path):
    program = (
        "import sys, fairpipe; print(fairpipe.__file__);"
        "print(fairpipe.publish(fairpipe.check(sys.argv[1])))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, ROOT / "configs" / "demo.yaml"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
        check=True,
    )
    module, run = map(Path, ran.stdout.splitlines())
    assert module.is_relative_to(installed)
    assert json.loads((run / "manifest.json").read_text())["status"] == "fail"
    assert "four-fifths-by-sex" in (run / "report.html").read_text()
