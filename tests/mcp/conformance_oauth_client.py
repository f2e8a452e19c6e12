"""The program that the conformance runner starts for its OAuth scenarios. A GET stands in for the browser."""

import json
import os
import sys

import requests

from ezai_lite.mcp import Http, OAuth, connect_all

context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
unattended = "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]
auth = OAuth(
    client_id=context.get("client_id"),
    client_secret=context.get("client_secret"),
    grant="client_credentials" if unattended else "authorization_code",
    client_metadata_url="https://conformance-test.local/client-metadata.json",
    browser=lambda url: requests.get(url, timeout=10),
)
with connect_all([Http("s", sys.argv[-1], auth=auth, timeout_s=10)]) as connection:
    for tool in connection.tools:
        tool.invoke({})
