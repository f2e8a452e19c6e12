"""OpenAI's formats on Azure. A model's id is the name of a deployment."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from ..models import Model
from .environment import variable
from .openai import OpenAI

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options

_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"


class Azure(OpenAI):
    """Azure OpenAI. `base_url` is the resource's endpoint, and defaults to AZURE_OPENAI_ENDPOINT.

    A function as `api_key` gives Entra tokens. `api` is `"responses"` or `"chat"`. With an `api_version`
    (or OPENAI_API_VERSION), Chat Completions is the default, and uses Azure's older, dated paths.
    """

    name = "azure"
    home = "https://resource.openai.azure.com"
    key_variables = (_TOKEN_VARIABLE, "AZURE_OPENAI_API_KEY")

    def __init__(
        self, *, api: str | None = None, api_version: str | None = None, **options: Unpack[Options]
    ) -> None:
        endpoint = str(options.get("base_url") or variable("AZURE_BASE_URL", "AZURE_OPENAI_ENDPOINT")).strip()
        if not endpoint:
            self._unready = (
                "azure needs an endpoint, such as https://RESOURCE.openai.azure.com: "
                "set AZURE_OPENAI_ENDPOINT or pass base_url="
            )
        self._by_deployment = False
        options["base_url"], usual_api = self._place(endpoint or self.home, api, api_version)
        super().__init__(api=api or usual_api, **options)

    def _place(self, endpoint: str, api: str | None, version: str | None) -> tuple[str, str]:
        """The base URL and its usual format. The portal shows whole addresses, so people paste those too."""
        try:
            parts = urlsplit(endpoint)
        except ValueError:
            return endpoint, "responses"  # the base class says what is wrong with it
        route = re.search(r"/(chat/completions|responses)$", parts.path.rstrip("/"))
        path = parts.path.rstrip("/").removesuffix(route[0] if route else "")
        query = {name: values[0] for name, values in parse_qs(parts.query).items()}
        version = version or query.get("api-version") or variable("OPENAI_API_VERSION")
        is_dated = "/deployments/" in path or path.endswith("/models")
        is_chat = is_dated or bool(route and route[1] != "responses")
        if path == "" or path.endswith("/openai"):
            is_chat = is_chat or bool(version and not route)
            is_dated = self._by_deployment = bool(version) and (api == "chat" if api else is_chat)
            path = (path or "/openai") + ("" if is_dated else "/v1")
            query.pop("api-version", None)
        if is_dated and version:
            query["api-version"] = version
        return parts._replace(path=path, query=urlencode(query)).geturl(), "chat" if is_chat else "responses"

    def _route(self, model: Model, path: str) -> str:
        return f"/deployments/{quote(model.id, safe='')}{path}" if self._by_deployment else path

    def _is_official(self) -> bool:
        return self._hostname.endswith((".azure.com", ".azure.us", ".azure.cn", ".microsoft.com"))

    def _headers(self, key: str) -> dict[str, str]:
        if not key or self._key_function or self._key_variable == _TOKEN_VARIABLE:
            return super()._headers(key)
        return {"api-key": key}
