import sys
from types import ModuleType

import pytest


@pytest.fixture
def importable(monkeypatch):
    """Gives an object a `module:function` name that returns it."""

    def name(model):
        module = ModuleType("made_in_test")
        module.load = lambda: model
        monkeypatch.setitem(sys.modules, module.__name__, module)
        return "made_in_test:load"

    return name
