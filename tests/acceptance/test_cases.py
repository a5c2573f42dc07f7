"""Small inputs with known answers, through the command line. Values are exact fractions."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from tests.support.commands import command

CASES = [
    case
    for name in ("core.json", "logic.json", "input.json")
    for case in json.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
]


def rounded(fraction):
    return None if fraction is None else float(Fraction(fraction))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_a_small_audit_gives_the_known_answer(case, tmp_path):
    (tmp_path / "data.csv").write_bytes(case["csv"].encode(case.get("encoding", "utf-8")))
    config = tmp_path / "audit.yaml"
    config.write_text(json.dumps({"name": "case", "source": "data.csv"} | case["config"]))
    expected = case["expect"]

    exit_status, out, err = command("check", config, "--json")

    assert exit_status == expected["exit"], err
    assert "Traceback" not in err
    said = err.replace(str(tmp_path), "")
    if exit_status != 2:
        result = json.loads(out, parse_constant=pytest.fail)
        said = " ".join(result["warnings"] + [verdict["message"] for verdict in result["verdicts"]])
        verdicts = {verdict["check"]: verdict for verdict in result["verdicts"]}
        for name, status in expected.get("status", {}).items():
            assert verdicts[name]["status"] == status
        for name, value in expected.get("value", {}).items():
            assert verdicts[name]["value"] == rounded(value)
        for *place, value in expected.get("statistics", []):
            rows = [r for r in result["statistics"] if [r["statistic"], r["by"], r["key"]] == place]
            assert [row["value"] for row in rows] == [rounded(value)]
    for word in expected.get("mentions", []):
        assert word in said
