"""What `fairpipe check` costs beyond importing the two libraries that it cannot do without."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import race, report

DEMO = Path(__file__).resolve().parents[1] / "configs" / "demo.yaml"


def python(*arguments: str, status: int) -> None:
    finished = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if finished.returncode != status:
        raise SystemExit(finished.stderr)


def main() -> None:
    ours, imports = race(
        lambda: python("-m", "fairpipe", "check", str(DEMO), status=1),
        lambda: python("-c", "import torch, polars", status=0),
        rounds=5,
    )
    measure = "`fairpipe check` on the demo, against importing torch and Polars"
    report(measure, ours / imports, at_most=1.3, detail=f"{ours:.2f} s against {imports:.2f} s")


if __name__ == "__main__":
    main()
