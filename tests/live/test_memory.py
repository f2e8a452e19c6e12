"""A real model remembers across processes, and loads a skill. No question holds its own answer."""

import json

from ezai_lite import Agent, Settings, SQLiteStore
from ezai_lite.providers import Ollama
from tests.examples.programs import run

CHAT = """
import json, sys
from ezai_lite import Agent, Settings, SQLiteStore, remember

session, message, *may_remember = sys.argv[1:]
agent = Agent(
    model="ollama:smol",
    tools=[remember] if may_remember else [],
    settings=Settings(temperature=0, max_tokens=60),
    store=SQLiteStore("agent.db"),
)
print(json.dumps(agent.run(message, session_id=session, user_id="user-1").text))
"""


def say(folder, ollama_url, *arguments):
    """One message, in a process of its own."""
    (folder / "chat.py").write_text(CHAT)
    done = run(
        folder / "chat.py", *arguments, cwd=folder, OLLAMA_HOST=ollama_url, OLLAMA_CONTEXT_LENGTH="2048"
    )
    return json.loads(done.stdout).lower()


def test_a_session_goes_on_in_another_process(tmp_path, ollama_url):
    say(tmp_path, ollama_url, "monday", "My parrot is called Zephyr. Just say OK.")
    assert "zephyr" in say(tmp_path, ollama_url, "monday", "What is my parrot called?")


def test_a_fact_that_the_model_saved_is_known_in_another_process_and_session(tmp_path, ollama_url):
    say(tmp_path, ollama_url, "monday", "Use the remember tool to save that my city is Nairobi.", "yes")
    with SQLiteStore(tmp_path / "agent.db") as store:
        assert "Nairobi" in str(dict(store.memory("user-1")))
    assert "nairobi" in say(tmp_path, ollama_url, "tuesday", "What is my city?")


def test_the_model_loads_the_skill_that_fits_and_uses_it(tmp_path, ollama_url):
    for name, about, body in [
        ("returns", "Use for questions about returning a purchase.", "Returns are accepted for 47 days."),
        ("parking", "Use for questions about parking.", "Parking is free on level 3."),
    ]:
        (tmp_path / f"{name}.md").write_text(f"---\ndescription: {about}\n---\n{body}\n")
    agent = Agent(
        model="smol",
        provider=Ollama(base_url=ollama_url, context_window=2048),
        skills=[tmp_path],
        settings=Settings(temperature=0, max_tokens=60),
    )
    result = agent.run("For how many days can I return a purchase?")
    assert [(call.name, call.args) for call in result.calls] == [("load_skill", {"name": "returns"})]
    assert "47" in result.text
