"""A Great Expectations context of our own, beside any that the caller has."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

_ANALYTICS = "GX_ANALYTICS_ENABLED"
_turn = threading.RLock()


@contextmanager
def own_context(project: Path | None = None) -> Iterator[Any]:
    """A context in memory, or the file context whose folder is `project`.

    `get_context` would make it the whole process's current context, in place of the caller's.
    """
    with _turn, _without_analytics():
        from great_expectations.data_context import (  # type: ignore[attr-defined]
            EphemeralDataContext,
            FileDataContext,
        )
        from great_expectations.data_context.types.base import (
            DataContextConfig,
            InMemoryStoreBackendDefaults,
        )

        _have_a_current_context()
        if project is not None:
            yield FileDataContext(context_root_dir=project)
            return
        stores = InMemoryStoreBackendDefaults()
        context = EphemeralDataContext(DataContextConfig(store_backend_defaults=stores))
        with without_progress_bars(context):
            yield context


@contextmanager
def without_progress_bars(context: Any) -> Iterator[None]:
    """In a project only while nothing is saved, or the setting would land in the team's file."""
    from great_expectations.data_context.types.base import ProgressBarsConfig

    theirs = context.variables.progress_bars
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    try:
        yield
    finally:
        context.variables.progress_bars = theirs


def _have_a_current_context() -> None:
    """Nothing validates without one. No public call tells if there is one, but this needs it."""
    import great_expectations as gx
    from great_expectations.exceptions.exceptions import DataContextRequiredError
    from great_expectations.expectations.core import expect_table_row_count_to_equal as counting

    try:
        unsaved = gx.ExpectationSuite(name=uuid4().hex)
        unsaved.add_expectation(counting.ExpectTableRowCountToEqual(value=0))
    except DataContextRequiredError:
        gx.get_context(mode="ephemeral")


@contextmanager
def _without_analytics() -> Iterator[None]:
    had_choice = _ANALYTICS in os.environ
    os.environ.setdefault(_ANALYTICS, "false")
    try:
        yield
    finally:
        if not had_choice:
            del os.environ[_ANALYTICS]
