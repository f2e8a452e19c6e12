import base64

import pytest

from ezai_lite.core.content import File
from ezai_lite.core.errors import MCPError, ToolError
from tests.mcp.support import call

PNG = b"\x89PNG picture"
DATA = base64.b64encode(PNG).decode()


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "a:b", **fields}}


@pytest.fixture
def returned(bench):
    connection = bench.connect(bench.http(headers={"Authorization": "Bearer s3cret"}))
    return lambda *content, **more: call(connection, "fake_reply", result={"content": content, **more})


def test_each_kind_of_content_reaches_the_model(returned):
    image = {"type": "image", "data": DATA, "mimeType": "image/png"}
    assert returned() == ""
    assert returned(text("a"), text("b")) == "a\nb"
    assert returned(text("a"), image) == ["a", File(data=PNG, media_type="image/png", name="image")]
    assert returned(resource(text="words")) == "[a:b]\nwords"
    assert returned(resource(blob="aMOp", mimeType="text/csv; charset=utf-8")) == "[a:b]\nhé"
    pdf = base64.b64encode(b"%PDF-1.7").decode()
    assert returned(resource(blob=pdf, mimeType="application/pdf"))[0].media_type == "application/pdf"
    assert returned({"type": "resource_link", "uri": "a:b", "name": "Notes"}) == "[link to a:b] Notes"


def test_content_that_no_model_takes_is_named(returned):
    audio = {"type": "audio", "data": DATA, "mimeType": "audio/wav"}
    assert returned(audio) == "[audio: 12 bytes of audio/wav, which cannot be shown]"
    assert returned({"type": "smell"}) == "[content of type 'smell', which cannot be shown]"


def test_structured_content_is_added_unless_the_text_repeats_it(returned):
    assert returned(structuredContent={"é": 1}) == '{"é": 1}'
    assert returned(structuredContent=0) == "0"
    assert returned(text("Found."), structuredContent={"id": 7}) == 'Found.\n{"id": 7}'
    assert returned(text('{ "id" : 7 }'), structuredContent={"id": 7}) == '{ "id" : 7 }'
    assert returned(text("42"), structuredContent={"result": 42}) == "42"
    assert returned(text("a"), text("b"), structuredContent={"result": ["a", "b"]}) == "a\nb"


def test_is_error_is_a_tool_error_in_the_servers_words_less_secrets(returned):
    with pytest.raises(ToolError, match=r"^key \*+ has expired$"):
        returned(text("key s3cret has expired"), isError=True)
    with pytest.raises(ToolError, match="gave no reason"):
        returned(isError=True)


def test_malformed_content_is_an_mcp_error(returned):
    for item in ("text", text(None), {"type": "image", "data": "é"}, resource()):
        with pytest.raises(MCPError, match="'fake' sent a result"):
            returned(item)
