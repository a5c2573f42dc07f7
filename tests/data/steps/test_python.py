import json
import os
import sys
from datetime import date

import pytest

import fairpipe
from fairpipe.base.errors import ConfigError, InputError
from tests.support.audits import settings
from tests.support.steps import HIDDEN, rows, run

MODULE = """
import random
import polars as pl

def add(table, amount): return table.with_columns(pl.col("x") + amount)
def by_pandas(table): return table.to_pandas().assign(x=7)
def seeded(table, seed): return table.with_columns(x=seed)
def unseeded(table):
    return table.with_columns(pl.col("x").map_elements(lambda _: random.random(), pl.Float64))
def broken(table): return 1 / 0
def leaves(table): raise SystemExit(0)
def nothing(table): pass
def narrow(table): return table.select("x")
def shorter(table): return table.head(1)
def denies(table): return table.to_pandas().replace("approve", "deny").fillna(0)[::-1]
def repeats(table): return pl.concat([table.head(1)] * 2)
def heavier(table): return table.with_columns(w=3)
def late(table): return table.with_columns(pl.lit("a").cast(pl.Int64))
"""


@pytest.fixture
def after(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    table = {"x": [1, 2], HIDDEN + "row": [0, 1]}

    def apply(name, audit_seed=0, **options):
        step = {"python": {"function": f"mine:{name}", **options}}
        return run(table, [step], folder=tmp_path, seed=audit_seed, prediction="x")

    return apply


def test_a_function_gets_the_rows_and_its_options(after):
    assert rows(after("add", options={"amount": 5})) == {"x": [6, 7]}
    assert rows(after("by_pandas")) == {"x": [7, 7]}
    assert rows(after("seeded")) == rows(after("seeded")) != rows(after("seeded", audit_seed=1))


def test_same_rows_guards_what_each_row_was_and_its_weight(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    table = {"p": ["approve", "deny"], "w": [1, 2], HIDDEN + "before": ["approve", None]}

    def after(name):
        step = {"python": {"function": f"mine:{name}", "same_rows": True}}
        return run(table, [step], folder=tmp_path, prediction="p", weight="w").frame.collect()

    assert after("denies").rows() == [("deny", 2, None), ("deny", 1, "approve")]
    with pytest.raises(InputError, match="with its weight"):
        after("heavier")


def test_hidden_columns_keep_their_type_through_pandas(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    table = {"x": [1], HIDDEN + "day": [date(2026, 1, 2)]}
    world = run(table, "[python: mine:by_pandas]", folder=tmp_path, prediction="x")
    assert world.frame.collect().row(0) == (7, date(2026, 1, 2))


def test_a_random_function_gives_the_same_rows_on_every_read(after):
    world = after("unseeded", lazy=True)
    assert rows(world) == rows(world)


@pytest.mark.parametrize(
    ("name", "options", "mention"),
    [
        ("broken", {}, r"raised ZeroDivisionError: division by zero \(mine.py, line 10\)"),
        ("leaves", {}, "raised SystemExit"),
        ("nothing", {}, "must return a table"),
        ("narrow", {}, f"lacks {HIDDEN}row"),
        ("shorter", {"same_rows": True}, "did not return each row once"),
        ("repeats", {"same_rows": True, "lazy": True}, "did not return each row once"),
        ("late", {"lazy": True}, "raised InvalidOperationError"),
        ("brokn", {}, "did you mean 'broken'"),
    ],
)
def test_a_fault_in_the_function_names_the_step(after, name, options, mention):
    with pytest.raises(InputError, match=r"step 1 \(python\): .*" + mention):
        after(name, **options)


def loaded(reference, folder):
    """The value that a config in this folder gets from the function, as a column."""
    step = {"python": {"function": reference, "adds": ["x"]}}
    config = settings("mean(x) > 0", prepare=[step])
    (folder / "audit.json").write_text(json.dumps(config))
    return fairpipe.check(folder / "audit.json", {"y": [0, 1], "p": [0, 1]}).verdicts[0].value


ADDS_VALUE = "\ndef f(rows): return rows.with_columns(x=VALUE)"


def test_each_folder_gets_its_own_modules(tmp_path):
    for name in "12":
        (tmp_path / name / "parts").mkdir(parents=True)
        (tmp_path / name / "same.py").write_text("from parts.inner import VALUE" + ADDS_VALUE)
        (tmp_path / name / "parts" / "inner.py").write_text(f"VALUE = {name}")
    path = list(sys.path)
    assert [loaded("same:f", tmp_path / name) for name in "1212"] == [1, 2, 1, 2]
    assert sys.path == path
    with pytest.raises(ConfigError, match="cannot import 'same'"):
        loaded("same:f", tmp_path)


def test_a_module_is_imported_once_until_it_is_edited(tmp_path):
    logs_import = "open(__file__ + '.log', 'a').write('imported ')\n"
    (file := tmp_path / "edited.py").write_text(logs_import + "VALUE = 1" + ADDS_VALUE)
    assert loaded("edited:f", tmp_path) == loaded("edited:f", tmp_path) == 1
    assert (tmp_path / "edited.py.log").read_text() == "imported "
    file.write_text(logs_import + "VALUE = 2" + ADDS_VALUE)
    os.utime(file, (0, file.stat().st_mtime + 5))
    assert loaded("edited:f", tmp_path) == 2


def test_a_module_that_cannot_be_used_is_a_config_error(tmp_path):
    (tmp_path / "faulty.py").write_text("def (")
    (tmp_path / "os.py").write_text("VALUE = 1")
    for reference, mention in [("faulty:f", "SyntaxError"), ("os:VALUE", "rename"), ("f", "form")]:
        with pytest.raises(ConfigError, match=mention):
            loaded(reference, tmp_path)
