"""How two versions' answers for one night differ: pairs of a kind and its detail."""

import math
import re
from collections import Counter

# What tells a table's rows apart. Other tables go by their columns of text.
KEYS = {
    "verdicts": ["check"],
    "statistics": ["world", "by", "key", "statistic", "class"],
    "evidence": ["check", "path", "kind", "world", "by", "key"],
}
WORDING = "verdicts: (message|witness)|evidence: reason|warning (gone|added)|error text"


def differences(old, new):
    found = [*_stored(old, new), *_results(old, new)]
    if "continued" in new:
        further = [each for each in _results(old, new["continued"]) if each not in found]
        found += [(f"on the release's runs, {kind}", detail) for kind, detail in further]
    return found


def _stored(old, new):
    for kind, key in [("its own", "verify"), ("the release's", "verify theirs")]:
        if refused := new.get(key, {}).get("differences"):
            also = ", as the release does" if old.get("verify", {}).get("differences") else ""
            yield f"verify refuses {kind} run{also}", refused[0]
    if "run" in old and "run" in new:
        for change, name in _changes(old["files"], new["files"]):
            yield f"published file {change}", name
        for key in ("verify", "verify theirs"):
            for name in sorted(_recomputed(old["verify"]) - _recomputed(new[key])):
                yield f"{key} no longer confirms {outline(name)}", name


def _results(old, new):
    if "error" in old or "error" in new:
        yield from _errors(old.get("error"), new.get("error"))
        return
    for name, value in old["result"].items():
        if value != new["result"][name]:
            yield f"result: {name}", f"{value} -> {new['result'][name]}"
    for name in ("warnings", "log"):
        for change, line in _changes(old[name], new[name]):
            yield f"warning {change}: {outline(line)}", line
    for name in sorted(old["frames"].keys() | new["frames"].keys()):
        kind, _, check = name.partition(" of ")
        for what, detail in _tables(old["frames"].get(name), new["frames"].get(name), name):
            yield f"{kind}: {what}", f"{check} {detail}".strip()


def outline(text):
    """A message without what varies from one audit to the next."""
    text = re.sub(r"'[^']*'|\"[^\"]*\"|\b[a-z_]+-\d+\b|\d[\d,.:-]*", "_", text.splitlines()[0])
    return " ".join(text.split()[:7])


def _recomputed(verified):
    return {name for name in verified["confirmed"] if "hashes" not in name}


def _errors(old, new):
    if old == new:
        return
    if old and new:
        is_alike = old.split(":")[0] == new.split(":")[0]
        yield "error text" if is_alike else "error type", f"{old} -> {new}"
    else:
        yield f"error {'added' if new else 'gone'}: {outline(new or old)}", new or old


def _changes(old, new):
    yield from (("gone", item) for item in Counter(old) - Counter(new))
    yield from (("added", item) for item in Counter(new) - Counter(old))


def _tables(old, new, name):
    if old is None or new is None:
        yield "added" if old is None else "gone", ""
        return
    for change, (column, kind) in _changes([*old["types"].items()], [*new["types"].items()]):
        yield f"column {change}", f"{column}: {kind}"
    shared = [column for column in old["types"] if column in new["types"]]
    keys = KEYS.get(name) or [c for c in shared if re.search("String|Date$", old["types"][c])]
    before, after = (_by_key(table["rows"], keys) for table in (old, new))
    for change, key in _changes([*before], [*after]):
        yield f"row {change}", _place(key)
    if before.keys() == after.keys() and [*before] != [*after]:
        yield "order of rows", ""
    for key in [key for key in before if key in after]:
        for column in shared:
            if not _same(x := before[key][column], y := after[key][column]):
                yield _kind_of(column, x, y), f"{_place(key)}: {column} {_contrast(x, y)}"


def _kind_of(column, x, y):
    """Figures that change together are one kind."""
    if column in ("status", "severity"):
        return f"{column} {x} -> {y}"
    if re.search(r"(^|_)(low|high|p|p_corrected)$", column):
        return "interval or p-value"
    if isinstance(x, float) or isinstance(y, float):
        return "value"
    return "count" if type(x) is int or type(y) is int else column


def _by_key(rows, keys):
    found, seen = {}, Counter()
    for row in rows:
        key = tuple(str(row.get(column)) for column in keys)
        found[*key, seen[key] or ""] = row
        seen[key] += 1
    return found


def _place(key):
    return " ".join(str(part) for part in key if part not in ("", "None", "[]"))


def _same(x, y):
    if isinstance(x, float) and isinstance(y, float):
        return math.isclose(x, y, rel_tol=1e-9, abs_tol=1e-12) or (x != x and y != y)
    return x == y


def _contrast(x, y):
    """Long texts are shown from shortly before they part."""
    x, y = str(x), str(y)
    alike = next((n for n, pair in enumerate(zip(x, y, strict=False)) if len({*pair}) > 1), None)
    start = max((min(len(x), len(y)) if alike is None else alike) - 30, 0)
    return " -> ".join(("…" if start else "") + text[start : start + 110] for text in (x, y))
