"""A small audit whose outcome a test chooses."""

import sys

import yaml

FAIRPIPE = [sys.executable, "-m", "fairpipe"]


def write_rows(path, *, fair, other="b"):
    """Group a has 5 of 10 selected. The other has as many, or else 1."""
    selected = {"a": 5, other: 5 if fair else 1}
    rows = [f"{g},{int(i < n)},{i % 2}" for g, n in selected.items() for i in range(10)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["group,decision,outcome", *rows, ""]))
    return path


def write_audit(folder, name="small", *, fair=True, **keys):
    write_rows(folder / f"{name}.csv", fair=fair)
    config = {
        "name": name,
        "source": f"{name}.csv",
        "output": "out",
        "columns": {"prediction": "decision", "label": "outcome"},
        "groups": ["group"],
        "retry_delays": [0, 0],
        "checks": [{"name": "alike", "parity": "positive_rate", "by": "group", "min_ratio": 0.8}],
    }
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(config | keys))
    return path


def published(folder, name="small"):
    """The folders of the audit's runs."""
    return sorted(path.parent for path in (folder / "out" / name).glob("[!.]*/manifest.json"))
