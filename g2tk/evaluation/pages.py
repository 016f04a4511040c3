"""HTML rendering. Each page inlines its style and script, and its Content-Security-Policy blocks other hosts."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from g2tk.tables import BoldCell
from g2tk.version import __version__


@cache
def _read_asset(name: str) -> Markup:
    return Markup((files("g2tk.evaluation") / "templates" / name).read_text(encoding="utf-8"))


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _compute_sha256(text: str) -> str:
    return _encode_base64(hashlib.sha256(text.encode()).digest())


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("g2tk.evaluation"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_ENVIRONMENT.globals |= {"read_asset": _read_asset, "version": __version__}
_ENVIRONMENT.filters |= {"base64": _encode_base64, "sha256": _compute_sha256}
_ENVIRONMENT.tests["bold"] = lambda cell: isinstance(cell, BoldCell)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def render_page(template_name: str, /, **context: Any) -> str:
    """Return templates/`template_name`.html, rendered with `context` and with HTML escaping."""
    return _ENVIRONMENT.get_template(f"{template_name}.html").render(context)
