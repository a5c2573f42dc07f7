import sys
from types import ModuleType

import pytest
import torch


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """On small tensors and a busy machine, threads spend their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def importable(monkeypatch):
    """Gives an object a `module:function` name that returns it."""

    def name(model):
        module = ModuleType("made_in_test")
        module.load = lambda: model
        monkeypatch.setitem(sys.modules, module.__name__, module)
        return "made_in_test:load"

    return name
