"""What the tests of audits share."""

import json

from faithful_agent.core.settings.params import Params


def call(arguments):
    content = json.dumps({"name": "mobile_use", "arguments": arguments})
    return f"Thought: I act.\nAction: Act.\n<tool_call>\n{content}\n</tool_call>"


def blind(exchange):
    exchange.say(call({"action": "click", "coordinate": [500, 175]}))


def write_params(folder, **sections):
    (folder / "params.yaml").write_text(json.dumps({name: {} for name in Params().tracked()} | sections))
