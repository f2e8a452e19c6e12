"""The development page, sent as one document. Its policy allows its own script and style, and no other.

The scripts are modules that import each other by name. Here they are joined into one, so no two of them may
declare the same name.
"""

from __future__ import annotations

import base64
import hashlib
import re
from importlib.resources import files

from ..exchange import Response

# Each comes after those that it imports.
SCRIPTS = (
    *("dom", "markdown", "words", "server", "state", "runs", "actions"),
    *("steps", "cards", "request", "trace", "cases", "thread", "page"),
)

_LINKS = re.compile(r"^import \{[^}]*\} from \S+\n|^export ", re.MULTILINE)


def joined(*names: str) -> str:
    """Some of the page's scripts, as one."""
    return _LINKS.sub("", "\n".join(_read(f"{name}.js") for name in names))


def page_response() -> Response:
    html, style, script = _read("page.html"), _read("page.css"), joined(*SCRIPTS)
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


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
