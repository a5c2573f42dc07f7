"""Texts planted in the rows and the config reach no published file, message or Prefect record."""

import json
import sqlite3
from contextlib import closing

import pytest
import yaml

import fairpipe
from tests.support.prefect_server import wait_for

CANARY = "canary"
CODE = """
def same(rows, **options):
    return rows

def crash(rows, **options):
    raise ValueError(f"{rows['id'][0]} {options}")
"""
QUERY = f"SELECT * FROM people WHERE id <> '{CANARY}-in-the-query'"
TWICE = "SELECT id, 1 AS z FROM people, (SELECT 1 UNION SELECT 2)"
EACH = {"name": "each", "formula": "for each g: positive_rate <= 1"}
ALIKE = {"name": "alike", "parity": "positive_rate", "by": "g", "min_ratio": 0.8}


def step(function):
    options = {"pwd": f"{CANARY}-option", "n": [f"{CANARY}-nested"]}
    return {"python": {"function": f"own_steps:{function}", "options": options}}


def query(text):
    return {"database": "people.db", "query": text}


# With each, how its run ends.
AUDITS = {
    "passes": ({"checks": [EACH]}, "Completed"),
    "fails": ({}, "Violations"),
    "misspelt": ({"prepare": [{"filter": 'id != "kanary-1"'}]}, "Violations"),
    "own-code": ({"prepare": [step("crash")]}, "BadInput"),
    "key-twice": (
        {"join": {"source": query(TWICE), "key": "id", "columns": ["z"]}},
        "BadInput",
    ),
    "no-class": ({"columns": {"prediction": "id"}}, "BadInput"),
    "no-number": ({"columns": {"score": "id"}, "threshold": 0.5}, "BadInput"),
    "bad-cast": ({"prepare": [{"derive": {"p": "CAST(id AS INTEGER)"}}]}, "BadInput"),
    "bad-query": ({"source": query(f"SELECT {CANARY}_column FROM people")}, "BadInput"),
}


def write_people(folder):
    rows = [(f"{CANARY}-{i}", "ab"[i % 2], i // 2 % 2) for i in range(40)]
    with closing(sqlite3.connect(folder / "people.db")) as database, database:
        database.execute("CREATE TABLE people (id TEXT, g TEXT, p INTEGER)")
        database.executemany(
            "INSERT INTO people VALUES (?, ?, ?)", [*rows, (f"{CANARY}-40", f"{CANARY}-group", 0)]
        )
    (folder / "own_steps.py").write_text(CODE)


def test_nothing_planted_leaves_the_terminal(tmp_path_factory, hook, prefect_server):
    folder = tmp_path_factory.mktemp("audits")
    write_people(folder)
    records = []
    for name, (keys, ending) in AUDITS.items():
        config = {
            "name": name,
            "source": query(QUERY),
            "output": "out",
            "columns": {"prediction": "p"},
            "groups": ["g"],
            "prepare": [step("same")],
            "checks": [ALIKE],
            "notify": {"webhook_env": "HOOK"},
            "great_expectations": "project",
        }
        (path := folder / f"{name}.yaml").write_text(yaml.safe_dump(config | keys))
        state = fairpipe.audit_flow(path, raise_on_fail=True, return_state=True)
        assert state.name == ending, name
        run_id = state.state_details.flow_run_id
        records += prefect_server.finished_tasks(run_id, "notify")
        wait_for(lambda run_id=run_id: prefect_server.of_run("logs", run_id))
        records += [
            prefect_server.of_run(kind, run_id) for kind in ("logs", "artifacts", "flow_runs")
        ]
        records += prefect_server.post("events/filter", {"limit": 50})["events"]

    assert len(hook.messages) == len(AUDITS) - 1
    assert "repeats 41 keys" in json.dumps(hook.messages)
    assert "own_steps:crash raised ValueError" in json.dumps(records)
    for text in map(json.dumps, [*hook.messages, *records]):
        assert CANARY + "-" not in text
        assert CANARY + "_" not in text
    written = [*folder.glob("out/**/*"), *folder.glob("project/**/*")]
    files = [p for p in written if p.is_file() and not {".private", ".cache"} & {*p.parts}]
    assert len(files) > 60
    assert [path for path in files if CANARY.encode() in path.read_bytes()] == []

    with pytest.raises(fairpipe.InputError, match=f"{CANARY}-0"):
        fairpipe.audit_flow(folder / "key-twice.yaml")
