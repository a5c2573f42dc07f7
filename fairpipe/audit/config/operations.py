"""When an audit runs, and who hears of it."""

from fairpipe.schema import Section


class OperationSettings(Section):
    """When an audit runs, and who hears of it."""
