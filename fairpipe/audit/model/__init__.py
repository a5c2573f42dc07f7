"""The cubes of all worlds, as the structure that StatEL formulas are judged in."""

from fairpipe.audit.model.structure import Model, RowsNeededError

__all__ = ["Model", "RowsNeededError"]
