"""Gemini and Claude on Google's Vertex AI: their makers' formats, at other paths."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from .. import models
from ..core.completion import Request
from ..core.errors import ConfigError
from ..core.messages import Message
from ..models import Model
from .anthropic import Messages
from .base import HTTPProvider
from .codec import JSON, Codec
from .environment import variable
from .gemini import Contents
from .rules import Rules

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options

ANTHROPIC_VERSION = "vertex-2023-10-16"
REGIONAL_FACTOR = 1.1  # what newer models cost anywhere but in the location "global"

_OLDER = r"gemini-([12]|3-|3\.1-pro|emb)|claude-(3|\w+-4(-[01])?(@|$))"
_API_KEY_STARTS = ("AIza", "AQ.")


class VertexContents(Contents):
    announces_mixing = False

    def path(self, model: Model, stream: bool) -> str:
        return f"/publishers/google{super().path(model, stream)}"

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        parts = super().message(message, state, rules)
        for part in parts:  # not every location knows a call's id, and the order pairs them too
            (part.get("functionCall") or part.get("functionResponse") or {}).pop("id", None)
        return parts


class VertexMessages(Messages):
    def path(self, model: Model, stream: bool) -> str:
        method = "streamRawPredict" if stream else "rawPredict"
        return f"/publishers/anthropic/models/{quote(model.id, safe='@')}:{method}"

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        body = super().options(request, model, rules, stream)
        return {**body, "model": None, "anthropic_version": ANTHROPIC_VERSION}


class Vertex(HTTPProvider):
    """Gemini and Claude on Vertex AI. `api_key` is a function that returns an OAuth token, or a fixed key.

    `project` defaults to GOOGLE_CLOUD_PROJECT or ANTHROPIC_VERTEX_PROJECT_ID, and `location` to
    GOOGLE_CLOUD_LOCATION, CLOUD_ML_REGION or `"global"`. Gemini with a Google API key needs no project.
    """

    name = "vertex"
    default_model = "gemini-3.8-flash"
    home = "https://aiplatform.googleapis.com"
    key_variables = ("VERTEX_API_KEY", "GOOGLE_API_KEY")

    def __init__(
        self, *, project: str | None = None, location: str | None = None, **options: Unpack[Options]
    ) -> None:
        self.project = str(project or variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")).strip()
        self.location = str(
            location or variable("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
        ).strip()
        if not re.fullmatch(r"[a-z0-9-]+", self.location):  # it goes in a host name
            raise ConfigError(f"{self.location!r} is not a Vertex location, such as 'global' or 'us-east5'")
        address = str(
            options.get("base_url") or variable("VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL") or self._host()
        )
        address = address.strip().rstrip("/")
        options["base_url"] = address if re.search(r"/v1\w*($|\?)|\?", address) else f"{address}/v1"
        self._has_api_key = False
        super().__init__(**options)
        if not (self.project or self._has_api_key):
            self._unready = "vertex needs a project: pass project= or set GOOGLE_CLOUD_PROJECT"

    def describe_model(self, model: str | Model) -> Model:
        known = super().describe_model(model)
        if (
            self.location == "global"
            or re.match(_OLDER, known.id)
            or known != models.lookup("vertex", known.id)
        ):
            return known
        return Model(*_regional(known))

    def _host(self) -> str:
        if self.location == "global":
            return self.home
        if self.location in ("us", "eu"):
            return f"https://aiplatform.{self.location}.rep.googleapis.com"
        return f"https://{self.location}-aiplatform.googleapis.com"

    def _is_official(self) -> bool:
        return self._hostname.endswith(".googleapis.com")

    def _route(self, model: Model, path: str) -> str:
        if not self.project:
            return path
        return f"/projects/{quote(self.project, safe=':')}/locations/{self.location}{path}"

    def _headers(self, key: str) -> dict[str, str]:
        if key.startswith(_API_KEY_STARTS) or self._key_variable == "GOOGLE_API_KEY":
            self._has_api_key = True
            return {"x-goog-api-key": key}
        return super()._headers(key)

    def _codec_class(self) -> type[Codec]:
        return VertexContents

    def _codec_for(self, model: Model, api: str, request: Request) -> Codec:
        return self._made(VertexMessages) if model.id.startswith("claude") else self._codec


def _regional(value: Any) -> Any:
    """A model's fields with the costs of a region. In the catalog, costs and only costs are floats."""
    if isinstance(value, tuple):
        return tuple(map(_regional, value))
    return round(value * REGIONAL_FACTOR, 9) if isinstance(value, float) else value
