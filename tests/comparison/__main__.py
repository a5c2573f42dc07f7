"""Runs the same random audits under the release and under this tree, and lists the differences.

The exit status is 1 if there are any, or if the release has refused every audit.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.comparison.differences import WORDING, differences
from tests.support.random_audits import replay
from tests.support.random_audits.features import FEATURES, draw, features_of

RELEASE = "46fb041"
TREE = Path(__file__).resolve().parents[2]
ANSWERS = Path(__file__).with_name("answers.py")


def options():
    parser = argparse.ArgumentParser(prog="scripts/compare-release", description=__doc__)
    add = parser.add_argument
    add("seeds", nargs="?", default="0-49", type=seeds, help="as in 0-49 (the default) or 3,17")
    modes = parser.add_mutually_exclusive_group()
    for mode, text in {
        "fast": "check the last night alone, and publish nothing",
        "flow": "run files through audit_flow, and so through the cache",
    }.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=text)
    add("--keep", metavar="DIR", type=Path, help="keep the release, all answers and the data here")
    features = {"metavar": "FEATURE", "nargs": "+", "default": [], "choices": FEATURES}
    add(
        "--with",
        dest="wanted",
        help=f"only audits with these of: {', '.join(FEATURES)}",
        **features,
    )
    add("--without", help="only audits with none of these", **features)
    add("--only", metavar="REGEX", default="", help="list only these kinds of difference")
    add("--no-wording", action="store_true", help="leave out messages and warnings")
    add("--examples", metavar="N", type=int, default=2, help="for each kind (default: 2)")
    parser.set_defaults(mode="publish")
    return parser.parse_args()


def seeds(text):
    spans = [[*map(int, span.split("-"))] for span in text.split(",")]
    return [seed for span in spans for seed in range(span[0], span[-1] + 1)]


def install_release(target):
    if not (target / "fairpipe").is_dir():
        commit = subprocess.check_output(["git", "-C", TREE, "rev-parse", RELEASE], text=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        address = f"git+{TREE.as_uri()}@{commit.strip()}"
        subprocess.run([*pip, "--no-deps", "--target", target, address], check=True)
    return target


def write_case(audit, folder, mode):
    """Its name changes with all that the release's answers depend on, so none is ever stale."""
    case = json.dumps(audit.case())
    facts = repr([case, mode, ANSWERS.read_text(), Path(replay.__file__).read_text()])
    place = folder / f"{audit.seed}-{hashlib.sha256(facts.encode()).hexdigest()[:10]}"
    place.mkdir(parents=True, exist_ok=True)
    (place / "case").write_text(case)
    return place


def answer(tree, side, places, mode):
    """In one process. What it leaves in `side` can be audited again by hand."""
    print(f"{side}: {len(places)} audits to run", file=sys.stderr)
    jobs = [
        {"case": f"{place}/case", "folder": f"{place}/{side}", "mode": mode}
        | {"theirs": side == "tree" and f"{place}/release"}
        for place in places
    ]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "jobs").write_text(json.dumps(jobs))
        path = os.pathsep.join([str(tree), str(Path(replay.__file__).parent)])
        settings = {"PYTHONPATH": path, "PREFECT_HOME": scratch, "PREFECT_LOGGING_LEVEL": "WARNING"}
        command = [sys.executable, "-P", ANSWERS, tree, Path(scratch, "jobs")]
        subprocess.run(command, env=os.environ | settings, check=True)


def read(place, side):
    """Without the hash in a run's name, which differs every time."""
    text = (place / side / "answers").read_text()
    return json.loads(re.sub(r"(?<=\dZ)-[0-9a-f]{10}", "", text))


def report(audits, chosen):
    kinds, nights, refused, seconds = defaultdict(dict), 0, 0, [0, 0]
    for place, audit in audits.items():
        old, new = read(place, "release"), read(place, "tree")
        if chosen.mode == "flow":
            # That answer came from `check`, which lacks a flow's warnings about the cache.
            new["nights"][-1].pop("continued", None)
        seconds = [seconds[0] + old["seconds"], seconds[1] + new["seconds"]]
        for number, pair in enumerate(zip(old["nights"], new["nights"], strict=True), start=1):
            nights, refused = nights + 1, refused + ("error" in pair[0])
            for kind, detail in differences(*pair):
                is_wanted = not (chosen.no_wording and re.search(WORDING, kind))
                if is_wanted and re.search(chosen.only, kind):
                    kinds[kind].setdefault(audit, []).append(f"night {number}: {detail}")
    for kind, details in sorted(kinds.items()):
        listed = ",".join(str(audit.seed) for audit in [*details][:12])
        print(f"{kind}  [{sum(map(len, details.values()))} in {len(details)} audits: {listed}]")
        shared = set.intersection(*({*audit.features} for audit in details)) - {"formulas"}
        if shared and len(details) > 2:
            print(f"    all have: {', '.join(sorted(shared))}")
        for audit in [*details][: chosen.examples]:
            print(f"    seed {audit.seed}, {' '.join(details[audit][0].split())[:320]}")
    differing = {audit for details in kinds.values() for audit in details}
    print(
        f"{len(differing)} of {len(audits)} audits differ, in {len(kinds)} ways."
        f" The release refused {refused} of their {nights} nights."
        f" CPU seconds: {seconds[0]:.0f} for the release, {seconds[1]:.0f} for this tree."
    )
    return bool(kinds) or refused == nights


def compare(chosen, folder):
    def is_wanted(seed):
        features = {*features_of(seed, only_released=True)}
        return features.issuperset(chosen.wanted) and features.isdisjoint(chosen.without)

    drawn = (draw(seed, only_released=True) for seed in filter(is_wanted, chosen.seeds))
    audits = {write_case(audit, folder / "audits", chosen.mode): audit for audit in drawn}
    if not audits:
        sys.exit("none of these seeds gives such an audit")
    if fresh := [place for place in audits if not (place / "release" / "answers").exists()]:
        answer(install_release(folder / RELEASE), "release", fresh, chosen.mode)
    answer(TREE, "tree", [*audits], chosen.mode)
    return report(audits, chosen)


if __name__ == "__main__":
    chosen = options()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(compare(chosen, Path(chosen.keep or temporary).resolve()))
