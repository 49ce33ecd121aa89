"""Renders the HTML templates. All content is escaped, and a page loads no other file."""

from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from actionmill.report.media import data_uri
from actionmill.report.tables import format_interval
from actionmill.storage.files import write_text

_TEMPLATES = Environment(
    loader=PackageLoader("actionmill.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "percent": "{:.1f}%".format,
    "thousands": "{:,}".format,
    "interval": format_interval,
    "svg_address": lambda svg: data_uri("image/svg+xml", svg.encode()),
    "link": lambda path: quote(str(path), errors="surrogateescape"),
}


def write_page(page: Path, template: str, **content: object) -> None:
    write_text(page, _TEMPLATES.get_template(f"{template}.html").render(content))
