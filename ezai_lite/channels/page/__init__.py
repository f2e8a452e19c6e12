"""The development page, sent as one document. Its policy allows its own script and style, and no other."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files

from ..exchange import Response


def page_response() -> Response:
    here = files(__name__)
    html, style, script = (
        here.joinpath(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    html = html.replace("<style>", "<style>" + style).replace(
        '<script type="module">', '<script type="module">' + script
    )
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    )
    headers = {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy}
    return Response(html.encode(), headers=headers)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
