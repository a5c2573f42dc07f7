"""A Great Expectations context of our own, beside any that the caller has."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_turn = threading.RLock()


@contextmanager
def own_context(project: Path | None = None) -> Iterator[Any]:
    """A context in memory, or the file context in `project`.

    Great Expectations keeps one current context for the whole process, so the caller's is put back.
    """
    with _turn:
        had_choice = "GX_ANALYTICS_ENABLED" in os.environ
        os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
        import great_expectations as gx
        from great_expectations.data_context.data_context.context_factory import project_manager
        from great_expectations.data_context.types.base import ProgressBarsConfig

        theirs = dict(vars(project_manager))
        try:
            if project is None:
                context = gx.get_context(mode="ephemeral")
            else:
                context = gx.get_context(mode="file", project_root_dir=project)
            yield context if project else _quiet(context, ProgressBarsConfig(globally=False))
        finally:
            vars(project_manager).update(theirs)
            if not had_choice:
                del os.environ["GX_ANALYTICS_ENABLED"]


def _quiet(context: Any, bars: Any) -> Any:
    context.variables.progress_bars = bars
    return context
