"""The only importer of Prefect: a task for each stage, the flows, serving and notifications."""

import os
import sys

# Prefect reports its use from its import on. A program that imported it first has made its choice.
if "prefect" not in sys.modules:
    os.environ.setdefault("DO_NOT_TRACK", "1")
