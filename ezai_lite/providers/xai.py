"""xAI, which speaks both of OpenAI's formats."""

from __future__ import annotations

from .openai import OpenAI


class XAI(OpenAI):
    """xAI's Grok models. `api` is as for OpenAI."""

    name = "xai"
    default_model = "grok-4.3"
    home = "https://api.x.ai/v1"
    key_variables = ("XAI_API_KEY",)
