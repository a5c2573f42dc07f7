import pytest

import fairpipe.orchestration  # noqa: F401 (before Prefect, to turn its usage reports off)
from tests.support import receivers
from tests.support.prefect_server import prefect_server  # noqa: F401


@pytest.fixture
def hook(monkeypatch):
    with receivers.webhook() as receiver:
        monkeypatch.setenv("HOOK", receiver.address)
        yield receiver
