"""A first config, from a look at the data."""

from fairpipe.audit.drafting.draft import draft, name_for
from fairpipe.audit.drafting.guesses import Hints

__all__ = ["Hints", "draft", "name_for"]
