"""The program that the conformance runner starts: it connects to the given URL and calls the tools."""

import json
import os
import sys

from ezai_lite.mcp import Http, connect_all

SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}

with connect_all([Http("s", sys.argv[-1].replace("localhost", "127.0.0.1"))]) as connection:
    tools = {tool.name.removeprefix("s_"): tool for tool in connection.tools}
    calls = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
    if "json_schema_echo" in tools:
        schema = tools["json_schema_2020_12_tool"].parameters
        calls = [{"name": "json_schema_echo", "arguments": {"schema": schema}}]
    lists_only = os.environ["MCP_CONFORMANCE_SCENARIO"] == "json-schema-ref-no-deref"
    for tool in () if calls or lists_only else tools.values():
        fields = tool.parameters.get("properties", {})
        tool.invoke({key: SAMPLES.get(field.get("type")) for key, field in fields.items()})
    for call in calls or ():
        tools[call["name"]].invoke(call["arguments"])
