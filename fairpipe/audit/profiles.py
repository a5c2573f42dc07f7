"""Tables about the audit as a whole, which its report draws on."""

from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from fairpipe.audit.model import Model
    from fairpipe.audit.planner import Planner


def plan_profiles(planner: "Planner") -> None:
    """Ask for the cubes that the tables are made from."""


def profile_tables(model: "Model") -> dict[str, pl.DataFrame]:
    return {}
