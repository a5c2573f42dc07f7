from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support.commands import command_on
from tests.support.pages import HOSTILE, Page, audit, hostile_audit, scored

CHECKS = [
    {"name": "met", "formula": "accuracy >= 0.1"},
    {"name": "soft", "formula": "accuracy >= 0.99", "severity": "warn"},
    {"name": "empty", "formula": 'given g == "z": accuracy >= 0.1'},
    {"name": "hard\x01", "formula": "accuracy >= 0.99"},
]


@pytest.fixture
def printed(tmp_path):
    return lambda kind, *given: command_on(tmp_path, "check", *given, "--format", kind).out


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable("table").render(markdown))


def test_junit_fails_exactly_the_checks_that_fail_the_audit(printed):
    xml = printed("junit", audit(*CHECKS), scored(["a", "b"], 100))
    [suite] = ElementTree.fromstring(xml.encode())
    outcomes = {case.get("name"): case[0].tag for case in suite.iter("testcase")}
    expected = {"met": "system-out", "soft": "skipped", "empty": "failure", "hard\\x01": "failure"}
    assert outcomes == expected
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]


def test_junit_keeps_hostile_names(printed):
    root = ElementTree.fromstring(printed("junit", *hostile_audit()).encode("ascii"))
    assert [case.get("name") for case in root.iter("testcase")] == HOSTILE


def test_markdown_lists_violations_first_and_then_the_warnings(printed):
    text = rendered(printed("markdown", audit(*CHECKS), scored(["a", "b"], 100))).text
    order = [
        "did not pass",
        "∅ no data empty",
        "✗ fail (warning) soft",
        "✓ pass met",
        "'z' matches",
    ]
    assert sorted(order, key=text.index) == order


def test_markdown_keeps_hostile_names_as_text_in_their_cells(printed, hostile):
    page = rendered(printed("markdown", *hostile_audit()))
    tags = [tag for tag, _ in page.tags]
    assert not set(tags) & {"script", "img", "i", "b", "em", "a"}
    assert tags.count("td") == 3 * len(HOSTILE)
    assert all(verdict.check in page.text for verdict in hostile.verdicts)


def test_markdown_gives_a_finding_in_words(printed):
    check = {"name": "c", "formula": "gap(recall by g) <= 0"}
    row = printed("markdown", audit(check), scored(["a", "b"], 100)).splitlines()[-1]
    finding = row.split(" | ")[2]
    assert "The gap is" in finding
    assert not {"`", "<"} & set(finding)
