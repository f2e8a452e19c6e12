"""The example agent's eval, with a real model as the agent and as the judge."""

import json
import shutil

from ezai_lite.cli import main
from tests.support import ROOT


def test_the_example_agent_is_graded_on_a_real_model(ollama_url, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama_url)
    desk, saved = tmp_path / "desk", tmp_path / "report.json"
    shutil.copytree(ROOT / "examples/filesystem_agent", desk, ignore=shutil.ignore_patterns(".*"))
    settings = (desk / "agent.yaml").read_text()
    settings = settings.replace("max_tokens: 1024", "max_tokens: 120\ntemperature: 0")
    (desk / "agent.yaml").write_text(settings.replace("max_turns: 12", "max_turns: 4"))

    # The refund is left out: it takes a chain of calls, which is beyond this model.
    flags = ["--only", "order", "--concurrency", "1", "--save", str(saved)]
    code = main(["eval", str(desk), "--model", "ollama:smol", *flags])

    report = json.loads(saved.read_text())
    statuses = {case["name"]: case["status"] for case in report["cases"]}
    assert statuses["looks an order up"] == "passed"
    assert statuses["admits that an order is unknown"] != "error"  # the judge's verdict could be read
    assert (code, report["stopped"]) == (1 if report["failed"] else 0, None)
    assert not (desk / ".ezai").exists()
