"""Renders the Jinja2 templates that tlc ships."""

from functools import cache
from typing import Any

import jinja2

from tlc.support.identifiers import escape_comment

TEMPLATE_PACKAGES = ("tlc.templates", "tlc.sim", "tlc.hw")


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package, "") for package in TEMPLATE_PACKAGES]),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2"], default_for_string=False),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["escape_comment"] = escape_comment
    return environment


def render_template(template: str, **values: Any) -> str:
    return _get_environment().get_template(template).render(values)
