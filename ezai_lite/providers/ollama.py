"""Ollama's own API. Left alone it drops old messages without a word, so we set the window and forbid that."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from ..core.completion import Request, ToolSpec
from ..core.errors import ConfigError, ProviderError
from ..core.messages import Message
from ..models import Model
from ..transport.sse import Lines
from .base import HTTPProvider
from .codec import JSON, Codec, Encoded, declared, present
from .reply import Reply, Reported
from .rules import Rules
from .schemas import inlined

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options

DEFAULT_CONTEXT_WINDOW = 16_384
PORT = 11434

_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}


class OllamaReply(Reply):
    def parser(self) -> Lines:
        return Lines()

    def read(self, body: Any) -> None:
        self.feed(body)
        if "message" not in body or body.get("done") is False:
            raise ValueError("the reply is not done")

    def feed(self, event: Any) -> None:
        if event.get("error"):
            raise Reported
        message = event.get("message") or {}
        if message.get("thinking"):
            self.say(message["thinking"], "reasoning")
            self.state["thinking"] = True
        self.say_tagged(message.get("content"))
        for call in message.get("tool_calls") or ():
            self.call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
        if event.get("done"):
            self.finish = "length" if event.get("done_reason") == "length" else "stop"
            self.ended = True
            self.count(event.get("prompt_eval_count"), event.get("eval_count"))


class OllamaChat(Codec):
    api = "native"
    reply = OllamaReply

    def path(self, model: Model, stream: bool) -> str:
        return "/api/chat"

    def encode(self, request: Request, model: Model, rules: Rules, stream: bool) -> Encoded:
        if request.settings.tool_choice == "none":  # the only way to say so here
            request = request._replace(tools=())
        return super().encode(request, model, rules, stream)

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        settings = request.settings
        if settings.tool_choice not in (None, "auto"):
            self.leave_out(model, f"tool_choice={settings.tool_choice!r}")
        think: str | bool | None = None
        if effort := settings.reasoning:  # only gpt-oss knows levels
            think = effort != "none" and ("gpt-oss" not in model.id or _LEVELS.get(effort, effort))
        schema = request.output_schema
        if schema:
            from .tool_schemas import fitted_output

            schema = fitted_output(schema, rules)
        return {
            "model": model.id,
            "stream": stream,
            "truncate": False,
            "shift": False,
            "think": think,
            "format": schema,
            "options": present(
                num_ctx=model.context_window,
                num_predict=settings.max_tokens,
                temperature=settings.temperature,
                top_p=settings.top_p,
            ),
        }

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.args or {}}}
            for call in message.tool_calls
        ]
        extras = present(
            images=[file.base64 for file in message.files] or None,
            thinking=message.reasoning if state else None,
            tool_calls=calls or None,
            **(
                {"tool_name": message.name, "tool_call_id": message.call_id} if message.role == "tool" else {}
            ),
        )
        return [{"role": message.role, "content": message.text, **(extras or {})}]

    def tool(self, spec: ToolSpec) -> JSON:
        function = declared(spec, "parameters")  # Ollama drops a property's `$ref`
        return {
            "type": "function",
            "function": {**function, "parameters": inlined(function["parameters"])[0]},
        }


class Ollama(HTTPProvider):
    """A local Ollama, or its cloud. `base_url` defaults to OLLAMA_HOST, and takes every spelling of that.

    `context_window` is the size that the server loads a model with, unless the Model names its own.
    """

    name = "ollama"
    default_model = "llama3.2"
    home = "https://ollama.com"
    key_variables = ("OLLAMA_API_KEY",)

    def __init__(self, *, context_window: int | None = None, **options: Unpack[Options]) -> None:
        window = str(context_window or os.environ.get("OLLAMA_CONTEXT_LENGTH", "")).strip() or "0"
        if not window.isdecimal():
            source = "context_window" if context_window else "OLLAMA_CONTEXT_LENGTH"
            raise ConfigError(f"{source} is a number of tokens, not {window!r}")
        options["base_url"] = _address(options.get("base_url") or os.environ.get("OLLAMA_HOST", ""))
        super().__init__(**options)
        self.context_window = int(window) or (None if self.official else DEFAULT_CONTEXT_WINDOW)

    def describe_model(self, model: str | Model) -> Model:
        known = super().describe_model(model)
        return known if known.context_window else known._replace(context_window=self.context_window)

    def native_output(self, model: Model, with_tools: bool) -> bool:
        """Any local model can be held to a schema, but is then unable to call a tool."""
        return not (with_tools or self.official or model.id.endswith("cloud"))

    def _codec_class(self) -> type[Codec]:
        return OllamaChat

    def _advise(self, error: ProviderError) -> None:
        missing = re.search(r"""model ['"]([\w.:/-]+)['"] not found""", str(error))
        if missing and not self.official:
            error.add(f"; get it with `ollama pull {missing[1]}`")
        elif error.code == "unreachable" and not self.official:
            error.add("; start Ollama with `ollama serve`, or correct OLLAMA_HOST")
        super()._advise(error)


def _address(host: str) -> str:
    """The URL that a value of OLLAMA_HOST means. Only without a scheme is Ollama's own port implied."""
    scheme, _, rest = host.strip().strip("\"'").rpartition("://")
    authority, slash, path = rest.partition("/")
    login, at, authority = authority.rpartition("@")
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    name, colon, port = authority.rpartition(":")
    if not colon or port.endswith("]"):
        name, port = authority, ""
    if not scheme and not port:
        scheme, port = ("https", "") if name == "ollama.com" else ("", str(PORT))
    # These tell the server where to listen; Windows cannot connect to them.
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(name, name)
    return f"{scheme or 'http'}://{login}{at}{name}{port and ':'}{port}{slash}{path}"
