from xml.etree import ElementTree

from markdown_it import MarkdownIt

import fairpipe
from fairpipe.publishing import formats
from tests.support.pages import HOSTILE, Page, audit, scored

CHECKS = [
    {"name": "met", "formula": "accuracy >= 0.1"},
    {"name": "soft", "formula": "accuracy >= 0.99", "severity": "warn"},
    {"name": "empty", "formula": 'given g == "z": accuracy >= 0.1'},
    {"name": "hard\x01", "formula": "accuracy >= 0.99"},
]


def rendered(result):
    return Page(MarkdownIt("commonmark").enable("table").render(formats.markdown(result)))


def test_junit_fails_exactly_the_checks_that_fail_the_audit():
    result = fairpipe.check(audit(*CHECKS), scored(["a", "b"], 100))
    [suite] = ElementTree.fromstring(formats.junit(result).encode())
    outcomes = {case.get("name"): case[0].tag for case in suite.iter("testcase")}
    expected = {"met": "system-out", "soft": "skipped", "empty": "failure", "hard\\x01": "failure"}
    assert outcomes == expected
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]


def test_junit_keeps_hostile_names(hostile):
    root = ElementTree.fromstring(formats.junit(hostile).encode("ascii"))
    assert [case.get("name") for case in root.iter("testcase")] == HOSTILE


def test_markdown_lists_violations_first_and_then_the_warnings():
    text = rendered(fairpipe.check(audit(*CHECKS), scored(["a", "b"], 100))).text
    order = [
        "did not pass",
        "∅ no data empty",
        "✗ fail (warning) soft",
        "✓ pass met",
        "'z' matches",
    ]
    assert sorted(order, key=text.index) == order


def test_markdown_keeps_hostile_names_as_text_in_their_cells(hostile):
    page = rendered(hostile)
    tags = [tag for tag, _ in page.tags]
    assert not set(tags) & {"script", "img", "i", "b", "em", "a"}
    assert tags.count("td") == 3 * len(HOSTILE)
    for verdict in hostile.verdicts:
        assert f"{verdict.check} {formats.visible(verdict.message)}" in page.text
