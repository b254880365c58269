import json
import re
import tomllib

import pytest

from support.docs import ROOT, block
from treadle.permissions.access import Access
from treadle.permissions.policy import Policy
from treadle.protocol.requests import Rules
from treadle.tools.builtin import TOOLS

PAGE = (ROOT / "docs/tools.md").read_text()


@pytest.mark.parametrize(
    ("command", "action"), re.findall(r"\| `(.+)` \| (allow|ask|deny) \|", PAGE)
)
def test_the_example_rules_give_the_verdicts_in_the_table(workspace, command, action):
    (workspace / ".env").touch()
    rules = Rules(**tomllib.loads(block("docs/tools.md", "toml", "[rules]"))["rules"])
    policy = Policy("standard", rules, workspace, home=workspace.parent, guarded=[])
    assert policy.judge(Access("bash", "command", command)).action == action


@pytest.mark.parametrize("name", TOOLS)
def test_each_tool_is_listed_with_its_arguments(name):
    schema = TOOLS[name].spec.input_schema
    names = [each + "?" * (each not in schema.get("required", ())) for each in schema["properties"]]
    assert f"| `{name}` | `{', '.join(names)}` |" in PAGE


def test_the_tools_add_little_to_a_request(session, model):
    session.run()
    sent = [tool for tool in model.requests[0]["tools"] if tool["function"]["name"] in TOOLS]
    assert len(sent) == len(TOOLS)
    assert len(json.dumps(sent, separators=(",", ":"))) < 3700
