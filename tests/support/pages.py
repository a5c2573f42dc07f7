"""Reports, and audits for them to show."""

import tempfile
from html.parser import HTMLParser

import numpy as np
import polars as pl

import fairpipe

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</text></svg><i>x</i>",
    "{{ 7*7 }} {% raw %}",
    "$x$ | `y` \\| &amp; *z*",
    "=HYPERLINK(1) @team",
    "مرحبا بالعالم",
    "a_{b} 'c'",
]


def report_of(result):
    with tempfile.TemporaryDirectory() as output:
        html = (fairpipe.publish(result, output) / "report.html").read_text(encoding="utf-8")
    assert "The full report could not be drawn" not in html
    return html


class Page(HTMLParser):
    """The tags of a page, and its text as a reader sees it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._pieces = [], []
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._pieces.append(" " if tag in ("td", "th", "text", "small", "p", "li", "h4") else "")

    def handle_data(self, data):
        if not self.tags or self.tags[-1][0] != "style":
            self._pieces.append(data)

    def links(self):
        return [attributes["href"] for tag, attributes in self.tags if tag == "a"]


def scored(groups, rows, seed=0):
    """Synthetic rows whose scores rise with the group's place in the list."""
    random = np.random.default_rng(seed)
    place = np.arange(rows) % len(groups)
    score = (0.7 * random.random(rows) + 0.3 * place / len(groups)).round(2)
    return pl.DataFrame(
        {
            "g": pl.Series(groups).gather(place),
            "sex": random.choice(["F", "M"], rows),
            "score": score,
            "old": random.random(rows),
            "y": random.random(rows) < score,
        }
    )


def audit(*checks, **keys):
    named = [{"name": f"check {place}", **check} for place, check in enumerate(checks)]
    columns = {"label": "y", "score": "score"}
    return {"name": "audit", "columns": columns, "threshold": 0.5, "checks": named, **keys}


def hostile_audit():
    """A config and rows in which every name is hostile, and every part of the page appears."""
    column, label, world = HOSTILE[2], HOSTILE[0], "<b id=x>{{ 7*7 }}"
    rows = scored([*HOSTILE, "w" * 300, "line\nbreak \u202eturned"], 3000)
    checks = [
        {"parity": "equalized_odds", "by": column, "max_gap": 0.01},
        {"parity": "positive_rate", "by": column, "control": "sex", "max_gap": 0.01},
        {"performance": "accuracy", "by": column, "at_least": 0.9},
        {"no_worse": "accuracy", "than": world, "by": column},
        {"scan": "positive_rate", "over": [column, "sex"], "max_gap": 0.01},
        *({"formula": "accuracy >= 0.99"} for _ in HOSTILE[5:]),
    ]
    config = audit(
        *({**check, "name": name} for check, name in zip(checks, HOSTILE, strict=True)),
        name="{{ 7 + 7 }} & 'a' #1 %20",
        columns={"label": label, "score": "score"},
        groups=[column, [column, "sex"]],
        positive_is="favourable",
        hiring={"race": column, "sex": "sex"},
        transforms={world: [{"use": {"score": "old"}}]},
    )
    return config, rows.rename({"g": column, "y": label})
