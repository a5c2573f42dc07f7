"""`python -m benchmarks [TOPIC…]`: one Markdown table. Each topic gets a process of its own."""

import subprocess
import sys

TOPICS = (
    "counting",
    "scaling",
    "libraries",
    "csv_files",
    "incremental",
    "inference",
    "attack",
    "reports",
    "check_start",
    "flow_start",
)

print("| Measure | Result | Target | | Detail |\n|---|---|---|---|---|", flush=True)
statuses = [
    subprocess.call([sys.executable, "-m", f"benchmarks.{topic}"])
    for topic in sys.argv[1:] or TOPICS
]
sys.exit(any(statuses))
