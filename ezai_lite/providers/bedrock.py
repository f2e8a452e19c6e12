"""Amazon Bedrock, signed with a role's or a user's credentials, or with a Bedrock key."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..aws.credentials import CredentialSource, container_url
from ..aws.region import find_region, service_url
from ..aws.sigv4 import sign
from ..core.errors import AuthError, ConfigError
from ..transport.client import Authorize
from .base import HTTPProvider
from .codec import Codec
from .converse import Converse
from .environment import variable

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options


class Bedrock(HTTPProvider):
    """Amazon Bedrock's Converse API. `region` defaults to AWS_REGION, or else AWS_DEFAULT_REGION.

    It signs in with the first of: `api_key`; `credentials`, a function that returns an access key, a secret
    key and a token; AWS_BEARER_TOKEN_BEDROCK; and the credentials that Lambda, ECS and EKS provide.
    """

    name = "bedrock"
    default_model = "global.amazon.nova-2-lite-v1:0"
    home = "https://bedrock-runtime.us-east-1.amazonaws.com"
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)

    def __init__(
        self,
        *,
        region: str | None = None,
        credentials: Callable[[], Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        endpoint = options.get("base_url") or variable(
            "BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"
        )
        in_endpoint = re.search(
            r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.(vpce\.)?amazonaws\.", str(endpoint)
        )
        region = region or (in_endpoint and in_endpoint[1]) or variable("AWS_REGION", "AWS_DEFAULT_REGION")
        self.region = find_region(region) if region else None
        self._credentials = CredentialSource(credentials)
        self._was_given_credentials = credentials is not None
        self._is_signed = False
        options["base_url"] = endpoint or (self.region and service_url("bedrock-runtime", self.region))
        super().__init__(**options)
        self._needs_region = self._is_signed or not endpoint

    def check_api_key(self) -> None:
        """Raise if there is no region, or no source of credentials. Nothing is fetched."""
        if self._needs_region and not self.region:
            raise ConfigError("bedrock needs a region: pass region=, such as 'us-east-1', or set AWS_REGION")
        if self._is_signed and not self._has_credentials():
            raise ConfigError(
                "bedrock needs credentials: set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY; for a profile, SSO or an EC2 role, pass credentials=, a function"
            )

    def _has_credentials(self) -> bool:
        if self._was_given_credentials or variable("AWS_ACCESS_KEY_ID"):
            return True
        if variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
            return bool(container_url(os.environ))
        return False

    def _is_official(self) -> bool:
        return self._hostname.endswith((".amazonaws.com", ".amazonaws.com.cn"))

    def _key(self, given: str | None, *, use_variables: bool) -> str:
        return super()._key(given, use_variables=use_variables and not self._was_given_credentials)

    def _authorizer(self, brought: bool) -> Authorize | None:
        if brought or not self._keyless or (self._signs_in_itself and not self._has_credentials()):
            return super()._authorizer(brought)
        self._is_signed = True
        return self._signature

    def _signature(self, url: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, str]:
        assert self.region is not None
        credentials = self._credentials.get()
        return sign(
            "POST", url, headers, body, service="bedrock", region=self.region, credentials=credentials
        )

    def _renew(self, error: AuthError) -> bool:
        if error.code != "ExpiredTokenException" or not self._authorize:
            return super()._renew(error)
        self._credentials.forget()
        return True

    def _sign_in_advice(self) -> str:
        if self._is_signed:
            return "check the AWS credentials, and that they allow bedrock:InvokeModel on this model"
        return super()._sign_in_advice()

    def _codec_class(self) -> type[Codec]:
        return Converse
