"""A Great Expectations context of our own, beside any that the caller has."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_ANALYTICS = "GX_ANALYTICS_ENABLED"
_turn = threading.RLock()


@contextmanager
def own_context(project: Path | None = None) -> Iterator[Any]:
    """A context in memory, or the file context whose folder is `project`.

    Great Expectations has one current context for the whole process, so the caller's is put back.
    """
    with _turn, _without_analytics():
        import great_expectations as gx
        from great_expectations.data_context.data_context.context_factory import project_manager
        from great_expectations.data_context.types.base import ProgressBarsConfig

        theirs = dict(vars(project_manager))
        try:
            if project is not None:
                yield gx.get_context(mode="file", context_root_dir=project)
                return
            context = gx.get_context(mode="ephemeral")
            context.variables.progress_bars = ProgressBarsConfig(globally=False)
            if any(theirs.values()):
                # Our batches know their context, and the caller's other threads may need theirs.
                vars(project_manager).update(theirs)
            yield context
        finally:
            vars(project_manager).update(theirs)


@contextmanager
def _without_analytics() -> Iterator[None]:
    had_choice = _ANALYTICS in os.environ
    os.environ.setdefault(_ANALYTICS, "false")
    try:
        yield
    finally:
        if not had_choice:
            del os.environ[_ANALYTICS]
