"""Small pieces for tests that run a whole agent."""

from ezai_lite import Agent, Message, Usage
from ezai_lite.providers import Completion
from ezai_lite.testing import ScriptedProvider

USAGE = Usage(10, 5)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def scripted(*steps, **keywords):
    return Agent(provider=ScriptedProvider(steps), **keywords)


def reply(text="", *calls, finish="stop", usage=USAGE):
    return Completion(Message.assistant(text, calls), finish, usage)


def sent(agent, index=-1):
    """The messages of one request that a scripted agent made."""
    return list(agent.provider.requests[index].messages)


def texts(messages):
    return [message.text for message in messages]


def kinds(events):
    return [event.kind for event in events]


def ids(result):
    return [item.id for item in result.pending]


def assert_valid(messages):
    """Every call has a unique id and one result straight after it, and there is no other result."""
    waiting, seen = [], set()
    for message in messages:
        if message.role == "tool":
            assert waiting and message.call_id == waiting.pop(0), messages
            continue
        assert not waiting, messages
        waiting = [call.id for call in message.tool_calls]
        assert all(waiting) and len(seen | set(waiting)) == len(seen) + len(waiting), messages
        seen.update(waiting)
    assert not waiting, messages
