import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ezai_lite import ConfigError, SQLiteStore
from ezai_lite.channels import HttpChannel
from ezai_lite.channels.dev import serve_dev
from ezai_lite.channels.dev_sources import Sources
from tests.channels.served import Stall, dev_process, developing, refunder, scripted, served
from tests.support import free_port, wait_until


def loaded(agent, *channels):
    return SimpleNamespace(agent=agent, schedules=[], channels=list(channels))


def edit(client, path, text):
    """Change a file, and wait until the server has tried to load it."""
    before = client.get("/about").json()
    path.write_text(text)
    return wait_until(lambda: (about := client.get("/about").json()) != before and about)


def test_a_real_directory_reloads_and_its_errors_do_not_end_the_server(tmp_path, capsys):
    from ezai_lite.loader import load_directory
    from ezai_lite.testing import ScriptedProvider

    provider = ScriptedProvider(lambda request: "|".join(message.text for message in request.messages[:-1]))
    (tmp_path / "agent.yaml").write_text("nmae: shop\n")
    (tmp_path / "instructions.md").write_text("First.")
    with developing(tmp_path, lambda: load_directory(tmp_path, provider=provider)) as client:
        assert client.get("/").ok and client.get("/health").ok
        assert (client.chat().status_code, "nmae" in client.chat().json()["error"]) == (503, True)
        assert edit(client, tmp_path / "agent.yaml", "name: shop\n")["name"] == "shop"
        assert client.chat("hi", session_id="s").json()["output"] == "First."
        assert "agent.yaml" in edit(client, tmp_path / "agent.yaml", "name: [\n")["load_error"]
        assert client.chat().status_code == 503
        assert len(client.get("/runs").json()["runs"]) == 1
        (tmp_path / "instructions.md").write_text("Second.")
        wait_until(lambda: not edit(client, tmp_path / "agent.yaml", "name: shop\n")["load_error"])
        assert client.chat("again", session_id="s").json()["output"] == "Second.|hi|First."
    assert "nmae" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["agent.yaml", "instructions.md"]


def test_an_approval_outlives_a_reload_without_a_store(tmp_path):
    paid = []
    with developing(tmp_path, lambda: loaded(refunder(paid))) as client:
        paused = client.chat().json()
        edit(client, tmp_path / "tool.py", "")
        assert client.post(
            "/chat", json={"run_id": paused["run_id"], "approve": [paused["pending"][0]["id"]]}
        ).ok
    assert paid == [40]


def test_a_reload_neither_cuts_a_run_nor_closes_its_agent_under_it(tmp_path):
    stall, closed = Stall(), threading.Event()
    versions = [stall.agent(resources=[SimpleNamespace(close=closed.set)]), scripted()]
    with developing(tmp_path, lambda: loaded(versions.pop(0))) as client, ThreadPoolExecutor() as pool:
        running = pool.submit(client.chat)
        assert stall.started.wait(30)
        edit(client, tmp_path / "agent.yaml", "")
        assert client.chat("new").json()["output"] == "new"
        assert not closed.is_set()
        stall.release.set()
        assert running.result().json()["output"] == "finished"
        assert closed.wait(30)


def test_other_channels_restart_on_their_own_port_and_a_failure_is_shown(tmp_path):
    port, served_by = free_port(), []

    def listen(agent, stop):
        if len(served_by) == 2:
            raise OSError("no queue")
        with socket.create_server(("127.0.0.1", port)):
            served_by.append(agent)
            stop.wait()

    with developing(
        tmp_path, lambda: loaded(scripted(), SimpleNamespace(name="own", serve=listen))
    ) as client:
        edit(client, tmp_path / "a.py", "")
        wait_until(lambda: len(set(served_by)) == 2)
        edit(client, tmp_path / "b.py", "")
        assert "'own' failed: OSError: no queue" in wait_until(
            lambda: client.get("/about").json()["channel_error"]
        )
        assert client.chat().ok


def test_the_directorys_http_settings_hold_while_it_is_broken(tmp_path):
    versions = [loaded(scripted(), HttpChannel(token="k", max_body_bytes=5))]
    with developing(tmp_path, versions.pop) as client:
        assert client.chat().status_code == 401
        client.headers["Authorization"] = "Bearer k"
        assert client.chat().status_code == 413
        assert "IndexError" in edit(client, tmp_path / "a.py", "")["load_error"]
        for path in "/about", "/runs":
            assert client.get(path, headers={"Authorization": None}).status_code == 401


def test_a_missing_folder_and_an_open_address_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="not a folder"):
        serve_dev(tmp_path / "missing", lambda: loaded(scripted()))
    stopped = threading.Event()
    stopped.set()
    with pytest.raises(ConfigError, match="needs a token"):
        serve_dev(tmp_path, lambda: loaded(scripted()), host="0.0.0.0", stop=stopped)


def test_the_directorys_allowed_hosts_hold_when_they_came_from_an_iterator(tmp_path):
    channel = HttpChannel(allowed_hosts=map(str.strip, ["agent.example "]))
    with developing(tmp_path, lambda: loaded(scripted(), channel)) as client:
        assert client.get("/about", headers={"Host": "agent.example"}).ok
        assert client.get("/about", headers={"Host": "other.example"}).status_code == 403


@pytest.mark.parametrize(
    "name",
    [
        *["Instructions.markdown", ".env", "helpers.py", "tools/deep/pay.py", "skills/refunds/SKILL.md"],
        *["schedules/daily.yaml", "subagents/clerk/agent.yaml", "config/servers.json", "../keys.env"],
        "more.json",
    ],
)
def test_a_source_of_the_agent_is_watched_and_what_a_tool_writes_is_not(tmp_path, name):
    folder = tmp_path / "shop"

    def is_seen(path):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("{}")
        return [sources.have_changed() for _ in range(3)] == [False, True, False]

    folder.mkdir()
    settings = "\ufeffmcp:\r\n  - config/servers.json\r\n  - file: more.json\r\n"
    (folder / "agent.yaml").write_bytes(settings.encode())
    sources = Sources(str(folder), [str(tmp_path / "keys.env")])
    assert not any(map(is_seen, ["notes.json", "tools/cache.json", "out/report.md", "evals/case.yaml"]))
    assert is_seen(name)


@pytest.mark.slow
def test_a_changed_env_file_or_imported_module_reaches_the_agent(tmp_path):
    (tmp_path / "agent.yaml").write_text("model: openai:m\n")
    (tmp_path / ".env").write_text("OPENAI_API_KEY=k\nSHOP=first\n")
    for folder in "tools", "lib":
        (tmp_path / folder).mkdir()
    (tmp_path / "lib" / "words.py").write_text("VERB = 'Buy'")
    (tmp_path / "tools" / "shop.py").write_text(
        "import os\nfrom ezai_lite import tool\nfrom lib.words import VERB\n"
        "@tool(description=f'{VERB} at {os.environ[\"SHOP\"]}')\ndef shop(): ...\n"
    )
    with dev_process(tmp_path, free_port()) as client:
        about = edit(client, tmp_path / ".env", "OPENAI_API_KEY=k\nSHOP=second\n")
        assert about["tools"][0]["description"] == "Buy at second"
        about = edit(client, tmp_path / "lib" / "words.py", "VERB = 'Browse'")
        assert about["tools"][0]["description"] == "Browse at second"


def test_a_reload_keeps_the_agent_of_a_background_run_open(tmp_path):
    stall, closed = Stall(), threading.Event()
    versions = [stall.agent(resources=[SimpleNamespace(close=closed.set)]), scripted()]
    with developing(tmp_path, lambda: loaded(versions.pop(0))) as client:
        assert client.chat(background=True).status_code == 202
        edit(client, tmp_path / "agent.yaml", "")
        assert not closed.wait(0.3)
        stall.release.set()
        assert closed.wait(30)


def test_a_channels_own_routes_are_served_beside_the_page(tmp_path):
    hook = SimpleNamespace(
        name="hook",
        serve=lambda agent, stop: stop.wait(),
        http_routes=lambda agent: {"/hook": lambda request: {"heard": True}},
    )
    with developing(tmp_path, lambda: loaded(scripted(), hook)) as client:
        assert client.post("/hook").json() == {"heard": True}


def test_the_pages_routes_keep_to_the_callers_runs_and_name_what_is_wrong(tmp_path):
    channel = HttpChannel(authenticate=lambda environ: environ.get("HTTP_X_USER"))
    with developing(tmp_path, lambda: loaded(scripted(), channel)) as client:
        client.headers["X-User"] = "bob"
        bobs = client.chat().json()["run_id"]
        client.headers["X-User"] = "ada"
        own = client.chat().json()["run_id"]
        for path in (
            f"/page/run?id={bobs}",
            f"/dev/request?run_id={bobs}",
            f"/dev/request?run_id={own}&delegate={bobs}",
        ):
            assert client.get(path).status_code == 404
        assert client.post("/dev/fork", json={"run_id": bobs}).status_code == 404
        assert client.get(f"/page/runs?chat={bobs}&forks=1").json() == {"runs": []}
        assert "turns 1 to 1" in client.post("/dev/fork", json={"run_id": own, "turn": "x"}).json()["error"]
        assert client.get("/page/runs", headers={"X-User": None}).status_code == 401


def test_the_page_option_alone_grants_none_of_the_powers_of_dev():
    with served(refunder(paid := [], store=SQLiteStore(":memory:")), page=True) as client:
        paused = client.chat().json()
        run, id = {"run_id": paused["run_id"]}, paused["pending"][0]["id"]
        for path in "/dev/request", "/dev/draft", "/dev/budgets":
            assert client.get(path, params=run).status_code == 404
        for path in "/dev/fork", "/dev/result", "/dev/case":
            assert client.post(path, json=run).status_code == 404
        assert client.post("/chat", json={**run, "approve": {id: {"amount": 1}}}).status_code == 403
    assert paid == []
