"""How a result shows itself in a notebook."""

from jinja2 import Environment

# The class names keep a notebook's MathJax from reading a `$` in a name as mathematics.
_TEMPLATE = """
<div class="tex2jax_ignore mathjax_ignore">
<p><strong>{{ result.name }}: {{ result.status }}</strong>, {{ "{:,}".format(result.rows) }} rows</p>
<table>
<tr>{% for heading in ("Status", "Check", "Finding") %}<th style="text-align: left">{{ heading }}</th>{% endfor %}</tr>
{% for verdict in result.verdicts %}
<tr>{% for cell in (verdict.status, verdict.check, verdict.in_full) %}<td style="text-align: left">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
<ul>{% for warning in result.warnings %}<li>{{ warning }}</li>{% endfor %}</ul>
</div>
"""  # noqa: E501


def as_html(result: object) -> str:
    return Environment(autoescape=True).from_string(_TEMPLATE).render(result=result)
