import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite.core.content import File, Lazy
from ezai_lite.core.errors import ConfigError
from ezai_lite.core.messages import Message, ToolCall
from ezai_lite.providers.history import INTERRUPTED, mend

A, B = ToolCall("a", "f", {}), ToolCall("b", "g", {})
HI = Message.user("Hi")


def test_a_sound_history_is_left_as_it_is():
    history = [HI, Message.assistant("", [A, B]), Message.tool(A, ""), Message.tool(B, "2")]
    assert list(map(id, mend(history))) == list(map(id, history))


def test_an_unanswered_call_gets_an_interrupted_result_wherever_it_sits():
    asked, later = Message.assistant("", [A, B]), Message.assistant("Hello")
    interrupted = Message.tool(A, INTERRUPTED, is_error=True)
    mended = mend([HI, asked, Message.tool(B, "2"), HI, later])
    assert mended == [HI, asked, interrupted, Message.tool(B, "2"), HI, later]


def test_a_late_result_moves_up_and_orphans_repeats_and_blanks_go():
    asked, result = Message.assistant("", [A]), Message.tool(A, "1")
    thought = Message("assistant", " \n", reasoning="Hm")
    history = [
        Message.tool(B, "orphan"),
        asked,
        HI,
        result,
        Message.tool(A, "again"),
        thought,
        Message.user(""),
    ]
    assert mend(history) == [asked, result, HI]


def test_repeated_ids_become_unique_and_keep_their_own_results():
    twice, once = Message.assistant("", [A, A]), Message("assistant", tool_calls=[A], state={"by": "x"})
    mended = mend([twice, Message.tool(A, "1"), Message.tool(A, "2"), once, Message.tool(A, "3")])
    ids = [call.id for message in mended for call in message.tool_calls]
    assert ids[0] == "a" and len(set(ids)) == 3 and mended[3].state == {"by": "x"}
    assert [(m.call_id, m.text) for m in mended if m.role == "tool"] == list(zip(ids, "123"))


def test_paths_and_lazy_parts_are_read(tmp_path):
    (tmp_path / "a.txt").write_text("file")
    parts = [File(tmp_path / "a.txt"), Lazy(lambda: "lazy"), File(data=b"bytes")]
    assert mend([Message.user(parts), Message.user(Lazy(str))]) == [Message.user(["file", "lazy", "bytes"])]


def test_something_that_is_no_message_is_named():
    with pytest.raises(ConfigError, match="not dict"):
        mend([HI, {"role": "user", "content": "Hi"}])


IDS = st.sampled_from(["", "a", "b", "call_1", "call_2"])
TEXTS = st.sampled_from(["", " ", "x"])
MESSAGES = st.one_of(
    st.builds(Message.user, TEXTS),
    st.builds(Message.assistant, TEXTS, st.lists(IDS.map(lambda id: ToolCall(id, "f", {})), max_size=3)),
    st.builds(Message, st.just("tool"), TEXTS, call_id=IDS, name=st.sampled_from(["", "f"])),
)


@settings(max_examples=40)
@given(st.lists(MESSAGES, max_size=10))
def test_any_history_comes_out_valid_and_stays_so(history):
    mended = mend(history)
    rest, ids = iter(mended), []
    for message in rest:
        assert message.role != "tool" and (message.text.strip() or message.tool_calls)
        for call in message.tool_calls:
            result = next(rest)
            assert (result.role, result.call_id, result.name) == ("tool", call.id, "f")
            ids.append(call.id)
    assert len(set(ids) - {""}) == sum(len(message.tool_calls) for message in history)
    assert mend(mended) == mended == mend([*history, Message.assistant("", [A])])[:-2]
