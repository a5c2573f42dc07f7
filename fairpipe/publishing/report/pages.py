"""Filling the templates."""

from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fairpipe.base.wording import counted
from fairpipe.publishing.formats import SIGNS, visible


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def badge(status: str, label: str = "") -> Markup:
    """A sign and a word, so that the colour is only a help."""
    word = label or status.replace("_", " ").capitalize()
    return Markup('<span class="badge {}">{} {}</span>').format(status, SIGNS[status], word)


def _printable(value: object) -> object:
    return value if isinstance(value, Markup) or not isinstance(value, str) else visible(value)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        # Each page is rendered once, so optimising costs more than it saves.
        optimized=False,
    )
    style = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
    environment.globals.update(style=Markup(style), badge=badge, counted=counted, moment=moment)
    return environment
