"""StatEL, the language of checks. Standard library only."""

from fairpipe.statel.notation import to_notation
from fairpipe.statel.parser import parse
from fairpipe.statel.printer import to_text

__all__ = ["parse", "to_notation", "to_text"]
