"""Which AWS region to use, and where its services are."""

from __future__ import annotations

import os
import re

from ..core.errors import ConfigError


def find_region(given: str | None) -> str:
    """`given`, or else the region in Lambda's variable, or in the AWS command line's."""
    region = given or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        raise ConfigError("no AWS region: pass region=, such as 'us-east-1', or set AWS_REGION")
    if not isinstance(region, str) or not re.fullmatch(
        r"[a-z0-9-]+", region.strip()
    ):  # it goes in a host name
        raise ConfigError(f"{region!r} is not an AWS region, such as 'us-east-1'")
    return region.strip()


def service_url(host_prefix: str, region: str) -> str:
    """The public address of a service, such as `dynamodb` or `bedrock-runtime`."""
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    return f"https://{host_prefix}.{region}.{domain}"
