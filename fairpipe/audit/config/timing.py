"""Time, windows, joined tables and history."""

from fairpipe.schema import Section


class TimeSettings(Section):
    """Time, windows, joined tables and history."""
