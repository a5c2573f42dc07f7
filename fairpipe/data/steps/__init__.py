"""The steps of a transformation Δ_T. Each maps a world to a world."""

from fairpipe.data.models import AnyModel
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.steps.catalog import AnyStep
from fairpipe.data.steps.chain import (
    apply_steps,
    can_change_decisions,
    can_pair_rows,
    columns_changed,
    columns_read,
    numbers_read,
    problems_in,
)

__all__ = [
    "AnyModel",
    "AnyStep",
    "Step",
    "StepContext",
    "apply_steps",
    "can_change_decisions",
    "can_pair_rows",
    "columns_changed",
    "columns_read",
    "numbers_read",
    "problems_in",
]
