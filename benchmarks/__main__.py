"""`python -m benchmarks [TOPIC…]`: one Markdown table. Each topic gets a process of its own."""

import os
import subprocess
import sys

TOPICS = (
    "nightly",
    "databases",
    "features",
    "incidents",
    "counting",
    "scaling",
    "growth",
    "libraries",
    "csv_files",
    "incremental",
    "inference",
    "widths",
    "attack",
    "repair",
    "reports",
    "check_start",
    "flow_start",
)

# An installed package has its bytecode, and so must a checkout whose start is timed.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print("| Measure | Result | Target | | Detail |\n|---|---|---|---|---|", flush=True)
statuses = [
    subprocess.call([sys.executable, "-m", f"benchmarks.{topic}"])
    for topic in sys.argv[1:] or TOPICS
]
sys.exit(any(statuses))
