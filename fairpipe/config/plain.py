"""A config that a program has built, as the plain values that its file would give."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from fairpipe.base.errors import ConfigError
from fairpipe.config.document import MAX_DEPTH


def plain(value: Any, depth: int = 0) -> Any:
    """Dates become text, and numpy's and pandas' values Python's own. The rest is left as it is."""
    if depth > MAX_DEPTH:
        raise ConfigError(f"the config nests more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        return {plain(key): plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, depth + 1) for each in value]
    if isinstance(value, date | np.datetime64):
        return str(value)
    if isinstance(value, np.floating):
        # A float32's 0.8 means 0.8, not 0.800000011920929.
        return float(str(value))
    if isinstance(value, np.generic):
        return value.item()
    if getattr(value, "ndim", None) == 1:
        return plain(list(np.asarray(value)), depth)
    return value
