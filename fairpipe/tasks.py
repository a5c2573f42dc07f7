"""Each stage of an audit as a Prefect task, for your own flows."""

from fairpipe.orchestration.gating import ask_gate
from fairpipe.orchestration.server import connected
from fairpipe.orchestration.tasks import (
    compute_statistics,
    digest,
    judge,
    load,
    plan,
    publish,
    read,
    transform,
)

__all__ = [
    "ask_gate",
    "compute_statistics",
    "connected",
    "digest",
    "judge",
    "load",
    "plan",
    "publish",
    "read",
    "transform",
]
