"""`lint-imports` holds the order of the folders. This holds that no modules form a cycle."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def order_imports(*packages):
    """Imports inside functions and those for type checkers count too."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    return [*TopologicalSorter(imports).static_order()]


def test_no_modules_import_each_other():
    assert "fairpipe.audit.stages" in order_imports("fairpipe", "flows")


def test_a_cycle_through_a_function_is_found(tmp_path, monkeypatch):
    (package := tmp_path / "knotted").mkdir()
    (package / "__init__.py").touch()
    (package / "one.py").write_text("import knotted.other\n")
    (package / "other.py").write_text("def late():\n    import knotted.one\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CycleError):
        order_imports("knotted")
