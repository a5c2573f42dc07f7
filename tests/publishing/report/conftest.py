import pytest

import fairpipe
from tests.support.pages import hostile_audit


@pytest.fixture(scope="session")
def hostile():
    return fairpipe.check(*hostile_audit())
