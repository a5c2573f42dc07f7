"""The comparison with the release names what differs, and nothing else."""

import copy

import pytest

from tests.comparison.differences import differences

VERDICT = {"check": "parity", "status": "pass", "value": 0.8}
ANSWER = {
    "result": {"passed": True},
    "warnings": ["3 rows have no 'sex'"],
    "log": [],
    "frames": {"verdicts": {"types": dict.fromkeys(VERDICT, "any"), "rows": [VERDICT]}},
}


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"value": 0.8 + 1e-14}, []),
        ({"value": 0.8001}, ["verdicts: value"]),
        ({"value": None, "status": "fail"}, ["verdicts: status pass -> fail", "verdicts: value"]),
        ({"check": "other"}, ["verdicts: row gone", "verdicts: row added"]),
    ],
)
def test_a_changed_verdict(change, kinds):
    new = copy.deepcopy(ANSWER)
    new["frames"]["verdicts"]["rows"][0] |= change
    assert [kind for kind, _ in differences(ANSWER, new)] == kinds


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"warnings": []}, "warning gone: _ rows have no _"),
        ({"frames": {}}, "verdicts: gone"),
        ({"error": "InputError: no rows"}, "error added: InputError: no rows"),
        ({"verify theirs": {"differences": ["n"]}}, "verify refuses the release's run"),
        (
            {"continued": ANSWER | {"result": {"passed": False}}},
            "on the release's runs, result: passed",
        ),
    ],
)
def test_any_other_change(change, kind):
    assert [found for found, _ in differences(ANSWER, ANSWER | change)] == [kind]
