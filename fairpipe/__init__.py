"""Batch audits of a model's predictions for fairness and performance.

Names load on first use, so that `import fairpipe` costs nothing and `fairpipe.statistics` needs
only torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairpipe.base.errors import (
    ConfigError,
    FairpipeError,
    InputError,
    PublishError,
    TransientError,
)
from fairpipe.base.version import __version__ as __version__

if TYPE_CHECKING:
    from fairpipe.audit.api import check
    from fairpipe.audit.result import Result, ViolationsError
    from fairpipe.checks.verdict import Verdict
    from fairpipe.orchestration.flow import audit_flow
    from fairpipe.publishing.run import publish
    from fairpipe.repairing.answer import Repair
    from fairpipe.repairing.api import repair

__all__ = [
    "ConfigError",
    "FairpipeError",
    "InputError",
    "PublishError",
    "Repair",
    "Result",
    "TransientError",
    "Verdict",
    "ViolationsError",
    "audit_flow",
    "check",
    "publish",
    "repair",
]

_HOMES = {
    "check": "fairpipe.audit.api",
    "Result": "fairpipe.audit.result",
    "ViolationsError": "fairpipe.audit.result",
    "Verdict": "fairpipe.checks.verdict",
    "audit_flow": "fairpipe.orchestration.flow",
    "publish": "fairpipe.publishing.run",
    "repair": "fairpipe.repairing.api",
    "Repair": "fairpipe.repairing.answer",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("statistics", "tasks"):
            return import_module(f"fairpipe.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fairpipe' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
