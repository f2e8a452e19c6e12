"""`ezai eval`, on a model that answers over loopback."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.loader.support import write
from tests.server import Server, chat
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "filesystem_agent"


def desk(request):
    """Plays the example's agents and the judge. It looks an order up only if its instructions say so."""
    messages = request.json["messages"]
    instructions, last = messages[0]["content"], messages[-1]
    if "You grade" in instructions:
        step = chat(json.dumps({"reason": "As it says.", "passed": "no order" in last["content"]}))
    elif "You handle refunds" in instructions and "Refunded" not in last["content"]:
        step = chat(calls=[("refund", {"order_id": "A200", "amount_usd": 84})])
    elif last["role"] == "tool":
        step = chat(last["content"])
    elif "refund" in last["content"]:
        [handoff] = [each["function"] for each in request.json["tools"] if "billing" in str(each)]
        step = chat(calls=[(handoff["name"], {})])
    elif "status" in last["content"] and "Look orders up" in instructions:
        step = chat(calls=[("find_order", {"order_id": last["content"].split()[-1].rstrip("?")})])
    else:
        step = chat("It is on its way.\x1b[2J")
    return step(request)


@pytest.fixture
def server(monkeypatch, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "desk", ignore=shutil.ignore_patterns(".*"))
    with Server(then=desk) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def evaluate(ezai, *flags):
    return ezai("eval", "desk", "--model", "openai:gpt-4o", *flags)


def test_the_example_passes_and_a_worse_prompt_shows_as_a_regression(ezai, server, tmp_path):
    good = evaluate(ezai, "--save", "reports/good.json")
    assert good.code == 0 and "3 passed, 0 failed on gpt-4o" in good.out, good
    assert not (tmp_path / "desk/.ezai").exists()

    (tmp_path / "desk/instructions.md").write_text("Reassure the customer.")
    worse = evaluate(ezai, "--compare", "reports/good.json", "--junit", "junit.xml")
    assert worse.code == 1 and "\x1b" not in worse.out
    assert 'never called find_order(order_id="A100"); it called nothing' in worse.out
    assert "broke:   looks an order up\n  broke:   admits that an order is unknown\n  tokens:" in worse.out
    assert "cost:    $0.000675 -> $0.000525 (-22%)" in worse.out
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "2"


def test_json_is_a_report_to_compare_with(ezai, server, tmp_path):
    (tmp_path / "all.json").write_text(evaluate(ezai, "--json").out)
    done = evaluate(ezai, "--json", "--only", "LOOKS", "--repeat", "2", "--compare", "all.json")
    report = json.loads(done.out)
    assert (done.code, report["passed"], len(report["cases"][0]["attempts"])) == (0, 1, 2)
    assert report["comparison"]["removed"] == []
    assert report["comparison"]["cost_before"] == report["comparison"]["cost_after"] == report["cost"] / 2


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--compare", "gone.json"], 1, "gone.json: cannot be read"),
        (["--compare", "desk/agent.yaml"], 1, "--compare takes a report"),
        (["--save", "desk"], 2, "is a folder"),
        (["--only", "zebra"], 2, "no case has 'zebra'"),
        (["--max-usd", "-1"], 2, "--max-usd"),
        (["--max-total-tokens", "5"], 1, "the eval stopped early"),
    ],
)
def test_what_cannot_work_costs_nothing(ezai, server, flags, code, words):
    done = evaluate(ezai, *flags)
    assert (done.code, server.requests) == (code, []) and words in done.err


def test_a_faulty_case_stops_eval_and_validate_but_not_the_agent(ezai, server, tmp_path):
    assert "eval cases: 3" in ezai("validate", "desk").out
    write(tmp_path, {"desk/evals/new.yaml": "input: hi"})
    for done in evaluate(ezai), ezai("validate", "desk"):
        assert done.code == 1 and "has no expectation" in done.err
    assert server.requests == []
    assert ezai("run", "desk", "--model", "openai:gpt-4o", "hi").code == 0


def test_an_eval_without_cases_does_not_pass(ezai, server, tmp_path):
    shutil.rmtree(tmp_path / "desk/evals")
    done = evaluate(ezai)
    assert done.code == 1 and "there are no cases" in done.err
