"""The pages in a real Chromium, with its network off."""

import os
import re
import shutil
from pathlib import Path

import pytest

import fairpipe
from tests.support.pages import HOSTILE, audit, report_of, scored

pytestmark = pytest.mark.slow
CONFIGS = Path(__file__).resolve().parents[3] / "configs"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
STICKING_OUT = """() => [...document.querySelectorAll('main *')]
    .filter(each => each.getBoundingClientRect().right > innerWidth + 0.5)
    .map(each => each.outerHTML.slice(0, 80))"""
CHART_SIZES = """() => [...document.querySelectorAll('svg[role=img]')].map(chart => [
    chart.getBoundingClientRect().width,
    [...chart.querySelectorAll('.point, .bar, .line path')]
        .filter(mark => mark.getBoundingClientRect().width > 0).length])"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("FAIRPIPE_CHROMIUM", "chromium"))
    if chromium is None:
        pytest.skip("there is no Chromium; .ci/install-browser installs one")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a file at a phone's width. Any message, dialog or further request fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 390, "height": 800})
    page, trouble = context.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))

    def opened(path, html=None):
        if html is not None:
            path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert trouble == []


def assert_reads_well(page, least_charts):
    page.evaluate(UNFOLD)
    for width in (390, 1000):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(STICKING_OUT) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
        charts = page.evaluate(CHART_SIZES)
        assert len(charts) >= least_charts
        assert all(across > 300 and marks > 0 for across, marks in charts)


@pytest.mark.parametrize(
    ("name", "charts"), [("demo", 11), ("hiring", 2), ("lending", 5), ("health", 14)]
)
def test_examples_draw_their_charts_offline_and_fit_a_phone(visit, tmp_path, name, charts):
    html = report_of(fairpipe.check(CONFIGS / f"{name}.yaml"))
    assert_reads_well(visit(tmp_path / "report.html", html), charts)


def test_500_groups_fit_a_phone(visit, tmp_path):
    config = audit({"parity": "four_fifths", "by": "g"}, groups=["g", ["g", "sex"]])
    result = fairpipe.check(config, scored([f"branch {n}" for n in range(500)], 20_000))
    assert_reads_well(visit(tmp_path / "report.html", report_of(result)), 2)


def test_hostile_names_stay_text_in_the_page_and_its_charts(visit, tmp_path, hostile):
    page = visit(tmp_path / "report.html", report_of(hostile))
    assert_reads_well(page, 10)
    assert page.locator("script, img, i, #x").count() == 0
    assert sorted(page.locator("h3 bdi").all_text_contents()) == sorted(HOSTILE)
    labels = page.locator("svg text.name").all_text_contents()
    assert all(any(label.startswith(name[:10]) for label in labels) for name in HOSTILE)


def test_print_has_every_group_and_what_the_reader_unfolds(visit, tmp_path):
    result = fairpipe.check(audit({"formula": "accuracy >= 0.9"}), scored(["a", "b"], 100))
    page = visit(tmp_path / "report.html", report_of(result))
    shown = (
        "['#groups td', '.tree code'].map(each => document.querySelector(each).checkVisibility())"
    )
    assert page.evaluate(shown) == [False, False]
    page.emulate_media(media="print")
    assert page.evaluate(shown) == [True, False]
    page.evaluate(UNFOLD)
    assert page.evaluate(shown) == [True, True]


def seven_failures():
    by = {"by": "g", "reference": "group 3", "description": "Why this is checked, in a sentence."}
    names = "positive_rate", "equalized_odds", "sufficiency", "false_positive_rate", "accuracy"
    config = audit(
        *({"parity": name, "max_gap": 0.02, **by} for name in names),
        {"parity": "positive_rate", "control": "sex", "min_ratio": 0.9, "confidence": 0.95, **by},
        {"performance": "auc", "by": "g", "at_least": 0.9},
        groups=["g", "sex", ["g", "sex"]],
        positive_is="favourable",
        about=dict.fromkeys(["purpose", "owner", "data"], "A line of the author's own. " * 3),
    )
    return fairpipe.check(config, scored([f"group {n}" for n in range(6)], 6000))


@pytest.mark.parametrize("make", [seven_failures, lambda: fairpipe.check(CONFIGS / "health.yaml")])
def test_seven_checks_print_on_eight_pages_and_their_summary_on_one(visit, tmp_path, make):
    result = make()
    page = visit(tmp_path / "report.html", report_of(result))

    def most_pages():
        printed = (page.pdf(format=paper) for paper in ("A4", "Letter"))
        return max(len(re.findall(rb"/Type\s*/Page\b", each)) for each in printed)

    assert len(result.verdicts) == 7
    assert 2 < most_pages() <= 8
    page.evaluate("document.querySelectorAll('#checks, #checks ~ *').forEach(e => e.remove())")
    assert most_pages() == 1


def test_links_lead_from_the_index_to_a_report_and_back(visit, tmp_path, hostile):
    fairpipe.publish(hostile, tmp_path)
    page = visit(tmp_path / "index.html")
    for link, heading in [
        ("1 run", hostile.name),
        (re.compile("UTC"), f"✗ {hostile.name} did not pass"),
        ("All runs", hostile.name),
        ("All audits", "Audits"),
    ]:
        assert page.evaluate(STICKING_OUT) == []
        with page.expect_navigation():
            page.get_by_text(link).first.click()
        assert page.locator("h1").text_content() == heading
