"""A real model reads a file through a workspace."""

from ezai_lite import Agent, Limits, Settings
from ezai_lite.providers import OpenAI
from ezai_lite.tools import Workspace


def test_the_model_reads_a_file_and_answers_from_it(ollama_url, tmp_path):
    (tmp_path / "code.txt").write_text("The door code is 7391.\n")
    provider = OpenAI(base_url=f"{ollama_url}/v1")
    with Agent(
        model="smol",
        provider=provider,
        tools=Workspace(tmp_path, read_only=True).tools,
        settings=Settings(temperature=0, max_tokens=80),
        limits=Limits(max_turns=4),
        resources=[provider],
    ) as agent:
        result = agent.run('What is the door code? Use the read_file tool with path "code.txt".')
    assert ("read_file", "The door code is 7391.\n") in [(call.name, call.output) for call in result.calls]
    assert "7391" in result.text
