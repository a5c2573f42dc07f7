"""Prefect records every error's text, so a task raises one that quotes no cell and no secret."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from fairpipe.base.errors import FairpipeError, InputError, shared_text

P = ParamSpec("P")
T = TypeVar("T")


def discreet(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if (shown := for_the_record(error)) is error:
                raise
        # Out here, so that no traceback leads back to the whole text.
        raise shown

    return wrapper


def for_the_record(error: BaseException) -> BaseException:
    """The error itself, or a stand-in whose `whole` it is."""
    text = shared_text(error)
    if isinstance(error, FairpipeError) and text == str(error):
        return error
    kind = type(error) if isinstance(error, InputError) else FairpipeError
    shown = kind(text, shared=text)
    shown.whole = error
    return shown
