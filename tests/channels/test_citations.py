"""What a vendor's own tools did and cited, as each channel shows it."""

import pytest

from ezai_lite import Citation, HostedCall, Message
from tests.channels.served import events, scripted, served

CITED = [Citation("https://a.test/", "A", "It rains."), Citation("https://b.test/", "B", "From the page.")]
SEARCH = HostedCall("web_search", {"query": "weather"})
ANSWER = Message("assistant", "Well. It rains.", citations=CITED, hosted_calls=[SEARCH])


@pytest.mark.parametrize("details", [False, True])
def test_a_reply_has_citations_and_a_stream_the_hosted_call(details):
    with served(scripted([ANSWER, ANSWER]), details=details) as client:
        assert client.chat().json()["citations"] == [each._asdict() for each in CITED]
        (hosted,) = [each for each in events(client.chat(stream=True)) if each["kind"] == "hosted_tool"]
    assert (hosted["name"], hosted.get("args")) == ("web_search", SEARCH.args if details else None)


def test_an_openai_client_gets_citations_as_annotations():
    body = {"messages": [{"role": "user", "content": "hi"}]}
    with served(scripted([ANSWER, ANSWER])) as client:
        whole = client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]
        chunks = events(client.post("/v1/chat/completions", json={**body, "stream": True}))
    assert chunks[-2]["choices"][0]["delta"] == {"annotations": whole["annotations"]}
    places = [each["url_citation"] for each in whole["annotations"]]
    spans = [(each["url"], whole["content"][each["start_index"] : each["end_index"]]) for each in places]
    assert spans == [("https://a.test/", "It rains."), ("https://b.test/", "")]
