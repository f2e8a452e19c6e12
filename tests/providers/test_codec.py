"""What all codecs share on the way out."""

import json

from ezai_lite import File, Message, ToolCall
from ezai_lite.core.completion import ToolSpec
from tests.providers.dialects import PNG, TOOLS, ask
from tests.server import Server


def test_a_memo_changes_no_byte_however_the_conversation_changes(dialect):
    asked = ToolCall("a", "weather", {})
    start = [Message.system("Be brief."), Message.user("Hi")]
    calling = [*start, Message.assistant("", [asked])]
    answered = [*calling, Message.tool(asked, ["See:", File(data=PNG)])]
    histories = [
        start,
        calling,
        answered,
        [*answered, Message.user("And?")],
        [*answered, Message.user("And?"), Message.assistant("", [asked]), Message.tool(asked, "again")],
        [Message.system("Be kind."), *answered[1:]],
        start,
    ]
    memo = {}
    with Server(then=dialect.turn) as server:
        provider = dialect.provider(server)
        for messages in histories:
            for given in (memo, None):
                ask(provider, messages, model="claude-opus-5-5", tools=TOOLS, memo=given)
            assert server.requests[-1].body == server.requests[-2].body


def test_a_choice_at_the_root_of_a_tools_schema_moves_into_its_description(dialect):
    schema = {"type": "object", "properties": {"id": {}}, "anyOf": [{"required": ["id"]}]}
    tools = json.dumps(dialect.sent("Hi", tools=[ToolSpec("find", "Find it.", schema)])["tools"])
    assert '"anyOf":' not in tools and r"\"anyOf\":" in tools and "anyOf" in schema
