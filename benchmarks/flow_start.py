"""`fairpipe run` on the demo, against an empty Prefect flow that imports the same libraries."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import race, report

DEMO = Path(__file__).resolve().parents[1] / "configs" / "demo.yaml"
EMPTY_FLOW = """
import great_expectations, polars, pyarrow, torch
from prefect import flow

@flow
def empty():
    pass

empty()
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "empty.py").write_text(EMPTY_FLOW)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")} | {
            "PREFECT_HOME": str(folder / "home"),
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }

        def python(*arguments: str | Path, status: int) -> bytes:
            command = [sys.executable, *arguments]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            assert done.returncode == status, done.stderr.decode()
            return done.stdout

        def audit(command: str = "run") -> object:
            return json.loads(python("-m", "fairpipe", command, DEMO, "--json", status=1))[
                "verdicts"
            ]

        # This also creates Prefect's database, which neither side should pay for.
        assert audit() == audit("check")
        ours, empty = race(audit, lambda: python("empty.py", status=0), rounds=3)
    report(
        "`fairpipe run` on the demo, against an empty flow",
        ours / empty,
        at_most=1.1,
        detail=f"{ours:.1f} s against {empty:.1f} s, each on an embedded server",
    )


if __name__ == "__main__":
    main()
