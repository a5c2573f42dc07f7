"""Small synthetic audits to publish, and ways to alter what was published."""

import hashlib
import json

import numpy as np
import polars as pl
import polars.selectors as cs

import fairpipe
from tests.support.commands import command

PARITY = {"name": "parity", "parity": "positive_rate", "by": "g", "min_ratio": 0.8}
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "$PARAMETER ${x} $$ {{ 7*7 }} {% x %}",
    "a|b`c'd\\",
    "=HYPERLINK(1)",
    "@SUM(1);=1+1",
    "\u202eשלום\x1b[31m\nx",
]


def people(sizes, seed=0):
    """`sizes` gives each value of `g` its number of rows."""
    g = [name for name, size in sizes.items() for _ in range(size)]
    random = np.random.default_rng(seed)
    score = random.uniform(size=len(g)).round(3)
    return pl.DataFrame(
        {
            "g": g,
            "h": random.choice(["x", "y"], len(g)),
            "k": random.choice(["x", "y", "z"], len(g)),
            "age": random.integers(18, 70, len(g)),
            "w": random.uniform(0.5, 2, len(g)),
            "s": score,
            "y": (random.uniform(size=len(g)) < score).astype(int),
        }
    )


ROWS = people({"a": 120, "b": 100, "c": 80})


def settings(*checks, **keys):
    named = [
        {"name": f"check {place}", "formula": check} if isinstance(check, str) else check
        for place, check in enumerate(checks or [PARITY])
    ]
    base = {"name": "loans", "columns": {"label": "y", "score": "s"}, "threshold": 0.5}
    return base | {"groups": ["g"], "checks": named} | keys


def audit(*checks, rows=ROWS, as_of=None, **keys):
    return fairpipe.check(settings(*checks, **keys), rows, as_of=as_of)


def rewrite(run, name, content):
    """Change a file, and everything that a careful forger would: its hash and its CSV copy."""
    changed = {name: content}
    if isinstance(content, pl.DataFrame):
        changed = {name: content.write_ipc(None).getvalue()}
        if (run / (copy := f"csv/{name.removesuffix('.arrow')}.csv")).exists():
            changed[copy] = _with_figures_of(content, (run / copy).read_bytes())
    manifest = json.loads((run / "manifest.json").read_bytes())
    for file, new in changed.items():
        (run / file).write_bytes(new)
        manifest["files"][file] = hashlib.sha256(new).hexdigest()
    (run / "manifest.json").write_text(json.dumps(manifest))


def _with_figures_of(table, copy):
    """The CSV copy of a table whose numbers were altered."""
    cells = pl.read_csv(copy, infer_schema=False)
    altered = cells.with_columns(table.select(~cs.string() & ~cs.nested()))
    return altered.write_csv(include_bom=True, quote_style="non_numeric").encode()


def manifest_of(run):
    return json.loads((run / "manifest.json").read_bytes())


def table_of(run, name):
    return pl.read_ipc((run / name).read_bytes())


def cubes_of(run):
    """Each published cube, under the names of its columns before `predicted`."""
    cubes = [table_of(run, path) for path in sorted(run.glob("cube/*.arrow"))]
    return [(cube.columns[: cube.columns.index("predicted")], cube) for cube in cubes]


def latest(output, name="loans"):
    return json.loads((output / name / "latest.json").read_bytes())["run_id"]


def listed(folder):
    """The ids of all of an audit's runs, as `fairpipe history` lists them."""
    ran = command("history", folder, "--all", "--json")
    return [*dict.fromkeys(row["run_id"] for row in ran.json())]


def verified(run):
    return command("verify", run, "--json").json()


def plus_one(table, column, row):
    return table.with_columns(pl.col(column) + (pl.int_range(pl.len()) == row))
