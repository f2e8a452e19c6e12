"""A skill that disables model invocation is kept from the model."""

import pytest

from ezai_lite import ConfigError
from ezai_lite.skills import load_skills, parse_skill
from ezai_lite.testing import call
from ezai_lite.tools import Workspace
from tests.tools.calling import fill, scripted


def text(line):
    return f"---\ndescription: Use it: with care\n{line}\n---\nThe steps."


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        *((f"disable-model-invocation: {value}", False) for value in ("true", '"true"', "Yes", "true # why")),
        ("Disable_Model_Invocation: true", False),
        ("disable-model-invocation: false", True),
        ("user-invocable: false", True),
    ],
)
def test_the_key_is_read_as_people_type_it(line, offered):
    assert parse_skill(text(line), "a.md").offered is offered


def test_an_unclear_value_is_refused():
    with pytest.raises(ConfigError, match="true or false, not 'ture'"):
        parse_skill(text("disable-model-invocation: ture"), "a.md")


def test_the_model_cannot_see_load_or_run_it(tmp_path):
    files = {"deploy/SKILL.md": text("disable-model-invocation: true"), "deploy/go.sh": "touch made"}
    fill(tmp_path, {**files, "tone/SKILL.md": text("")})
    skills = load_skills(tmp_path, scripts=Workspace(tmp_path, allow_commands=["*"]))
    reply = [call("load_skill", name="deploy"), call("run_skill_script", name="deploy", script="go.sh")]
    agent = scripted([], reply, skills=skills)
    assert all(each.output.startswith("Invalid arguments") for each in agent.run("go").calls)
    first = agent.provider.requests[0]
    assert "deploy" not in f"{first.messages[0].text} {[each.parameters for each in first.tools]}"

    alone = scripted([], skills=[tmp_path / "deploy"])
    alone.run("go")
    assert not alone.provider.requests[0].tools
