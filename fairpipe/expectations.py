"""An expectation for Great Expectations checkpoints. Importing this module registers it."""

from fairpipe.publishing.gx.formula import ExpectFormulaToHold

__all__ = ["ExpectFormulaToHold"]
