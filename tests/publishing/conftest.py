import pytest


@pytest.fixture(autouse=True)
def nothing_fails_quietly(caplog):
    """Publishing survives a failed report or index with a warning, which no test may overlook."""
    yield
    assert not [r.getMessage() for r in caplog.get_records("call") if r.name == "fairpipe"]
