import pytest

from ezai_lite import ConfigError, ContextBuilder, File, GuardrailTripped, Lazy, Markdown, Message, Skill
from ezai_lite.testing import call
from tests.agents import add, scripted, sent, texts

PNG = b"\x89PNG\r\n\x1a\n"


def test_a_request_is_assembled_in_a_fixed_order_and_a_trigger_can_skip_parts(store):
    store.memory("u")["city"] = "Lagos"
    agent = scripted(
        *"abc",
        instructions="Be brief.",
        skills=[Skill("refunds", "How to refund.", "The body.")],
        context=ContextBuilder(skip={"schedule": ["history", "skills", "memory"]}),
        store=store,
    )
    for text, trigger in [("first", "user"), ("tick", "schedule"), ("second", "user")]:
        agent.run(text, session_id="s", user_id="u", trigger=trigger)
    system, *rest = texts(sent(agent))
    assert system.index("Be brief.") < system.index("How to refund.") < system.index("Lagos")
    assert rest == ["first", "a", "tick", "b", "second"] and "The body." not in system
    assert texts(sent(agent, 1)) == ["Be brief.", "tick"]


def test_an_unknown_part_to_skip_is_refused():
    with pytest.raises(ConfigError, match="history, skills, memory"):
        ContextBuilder(skip={"schedule": ["hist"]})


def test_markdown_builds_sections_and_leaves_its_base_alone(tmp_path):
    (tmp_path / "policy.md").write_bytes(b"\xef\xbb\xbfNo refunds.")
    base = Markdown().section("role", "You help.")
    full = base.section("rules", ["Be kind.", File(tmp_path / "policy.md")]).section(
        "user", lambda ctx: ctx.user_id
    )
    assert str(base) == "## role\n\nYou help."
    assert str(full) == "## role\n\nYou help.\n\n## rules\n\n- Be kind.\n- No refunds."
    agent = scripted("ok", instructions=full)
    agent.run("x", user_id="ada")
    assert sent(agent)[0].text.endswith("## user\n\nada")


def test_instructions_and_lazy_content_are_resolved_once_a_run():
    made = []

    def count(*ctx):
        made.append(1)
        return f"number {len(made)}"

    agent = scripted(call("add", a=1, b=1), "ok", instructions=count, tools=[add])
    events = agent.stream(["See:", Lazy(count)])
    assert not made
    list(events)
    assert len(made) == 2 and sent(agent, 0) == sent(agent, 1)[:2]


def test_rejected_input_reads_no_reference():
    def reject(text):
        raise GuardrailTripped("no")

    with pytest.raises(GuardrailTripped):
        scripted(guardrails=[reject]).run([Lazy(lambda: pytest.fail("it was read")), "x"])


def test_a_file_that_went_missing_does_not_break_its_session(store, tmp_path):
    picture = tmp_path / "photo"
    picture.write_bytes(PNG)
    agent = scripted("A cat.", "Black.", store=store)
    agent.run(["What is it?", File(picture)], session_id="s", run_id="r")
    picture.unlink()
    assert agent.run(["What is it?", File(picture)], session_id="s", run_id="r").text == "A cat."
    agent.run("Which colour?", session_id="s")
    assert [(file.data, file.media_type) for file in sent(agent)[0].files] == [(PNG, "image/png")]


@pytest.mark.parametrize(("data", "words"), [(None, "cannot read"), (b"PK\x03\x04\xff", "not an image")])
def test_a_file_that_cannot_be_sent_is_named_and_stores_nothing(store, tmp_path, data, words):
    if data:
        (tmp_path / "report.docx").write_bytes(data)
    with pytest.raises(ConfigError, match=words) as caught:
        scripted(store=store).run(File(tmp_path / "report.docx"), session_id="s")
    assert "report.docx" in str(caught.value) and store.runs() == store.sessions() == []


def test_a_saved_message_cannot_name_a_path(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    part = {"path": str(tmp_path / "secret.txt"), "media_type": "text/plain", "name": "x"}
    with pytest.raises(ConfigError):
        Message.from_dict({"role": "user", "content": [part]})


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ({"data": b"RIFF\n\0\0\0WEBPVP8 "}, "image/webp"),
        ({"data": b"RIFF,name\n1,a\n"}, "text/plain"),
        ({"url": "https://example.com/a.csv?v=1"}, "text/csv"),
        ({"url": "https://example.com/avatars/7"}, "image/jpeg"),
    ],
)
def test_a_files_type_follows_its_ending_or_its_first_bytes(source, kind):
    assert File(**source).media_type == kind
