"""Drivers that only some sources need."""

from importlib import import_module
from typing import Any

from fairpipe.base.errors import InputError


def driver(module: str, extra: str, needed_for: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"reading {needed_for} needs a driver: pip install 'fairpipe-audit[{extra}]'"
        ) from None
