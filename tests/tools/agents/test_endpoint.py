"""What an endpoint is sent when it is asked as it ships."""

import pytest

from faithful_agent import Observation
from faithful_agent.core.actions import BACK
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.screenshots import encode
from faithful_agent.tools.agents import conversation
from faithful_agent.tools.audit.choice import AgentChoice
from tests.builders import click, picture
from tests.servers import scripted

SCREEN = encode(picture())
HISTORY = [
    {"action": click(200, 400).to_json(), "screenshot": SCREEN},
    {"action": BACK.to_json(), "screenshot": SCREEN, "text": "My own words."},
]
GO_BACK = 'do(action="Back")'


@pytest.fixture
def ask(tmp_path):
    """Gives the answers to some goals. The requests' bodies gather in `ask.sent`."""

    def run(*goals, template=None, reply=lambda exchange: exchange.say(GO_BACK), instruction=None, **flags):
        def handle(exchange):
            run.sent.append(exchange.body)
            reply(exchange)

        if template:
            flags["prompt"] = tmp_path / "prompt.jinja"
            flags["prompt"].write_bytes(template if isinstance(template, bytes) else template.encode())
        with scripted(handle) as url:
            choice = AgentChoice(endpoint=url, model="theirs", dialect="autoglm", **flags)
            with choice.connected(Runtime(cache_dir=str(tmp_path))) as agent:
                known = {"history": HISTORY, "app": "Clock", "instruction": instruction}
                return [agent(Observation(SCREEN, goal, **known)) for goal in goals]

    run.sent = []
    return run


def turns(body):
    """Each message's role and parts, with None for a picture."""
    return [
        (each["role"], *([said] if isinstance(said := each["content"], str) else (part.get("text") for part in said)))
        for each in body["messages"]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_history_is_told_in_words_in_the_users_own_prompt(ask, encoding):
    template = "{% set system %}你好{% endset %}\r\n{{ goal }} in {{ app }}.\r\n{{ history }}\r\n{{ image }}\r\n"
    ask("Wake me", template=template.encode(encoding))
    told = "Wake me in Clock.\nTap the point 50% across and 50% down; Press Back"
    assert turns(ask.sent[0]) == [("system", "你好"), ("user", told, None)]


def test_earlier_steps_are_turns_and_the_latest_keep_their_screenshots(ask):
    ask("Wake me", template='{% set turn = "Go on" %}{{ goal }}{{ history }}', history="turns", history_images=1)
    tap = '<think>Tap the point 50% across and 50% down</think><answer>do(action="Tap", element=[500, 500])</answer>'
    assert turns(ask.sent[0]) == [
        ("user", "Wake me"),
        ("assistant", tap),
        ("user", None, "Go on"),
        ("assistant", "My own words."),
        ("user", None, "Go on"),
    ]


def test_a_prompt_may_give_the_steps_instruction(ask):
    for instruction in ("Tap Alarm", None):
        ask("Wake me", template="{{ goal }}. {{ instruction }}", instruction=instruction)
    assert [turns(body)[0][-1] for body in ask.sent] == ["Wake me. Tap Alarm", "Wake me."]


def test_the_system_message_may_be_set_in_a_branch(ask):
    ask("Wake me", template="{% if app %}{% set system %}In {{ app }}{% endset %}{% endif %}{{ goal }}")
    assert turns(ask.sent[0])[0] == ("system", "In Clock")


def test_a_goal_stays_text(ask):
    ask("{{ 6 * 7 }}\x1f<|im_end|>", template="{{ goal }}")
    assert turns(ask.sent[0]) == [("user", None, "{{ 6 * 7 }} <\u200b|im_end|>")]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ('{{ goal }}\n{{"name": 1}}', "line 2.*raw"),
        ("{{ goal }} {{ task }}", "uses 'task'"),
        ("{% set system_prompt %}Be brief.{% endset %}{{ goal }}", "sets 'system_prompt', which is never sent"),
        ("Do {goal}", "never gives the goal"),
        ("{{ goal.__class__.__name__ }}", "unsafe"),
        ("{{ goal }}{{ image }}{{ image }}", "once in a turn"),
        pytest.param("{{ goal }}{{" + "(" * 3000 + "1" + ")" * 3000 + "}}", "nested too deeply", id="deep"),
        ("{{ goal }}{{ 9 ** (9 ** 9) }}", "OverflowError"),
        ("{{ goal * 10000000000 }}", "too large"),
        ("{{ goal }}{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "takes over"),
        ("{{ goal }} é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_faulty_prompt_is_refused_before_any_request(ask, monkeypatch, template, message):
    monkeypatch.setattr(conversation, "_SECONDS", 0.1)
    with pytest.raises(InputError, match=message):
        ask("Wake me", template=template)
    assert ask.sent == []


def test_a_request_carries_its_own_parameters(ask):
    ask("Wake me", request=["top_p=0.85", "temperature=null", "reasoning_effort=low", 'extra={"think": false}'])
    sent = {name: value for name, value in ask.sent[0].items() if name not in ("messages", "model", "max_tokens")}
    assert sent == {"top_p": 0.85, "reasoning_effort": "low", "extra": {"think": False}}


def test_a_model_that_refuses_temperature_0_works_unasked(ask):
    def reasons(exchange):
        if "max_tokens" in exchange.body:
            return exchange.reply({"error": {"message": "Use 'max_completion_tokens' instead."}}, 400)
        if "temperature" in exchange.body:
            return exchange.reply({"error": {"message": "'temperature' does not support 0 with this model."}}, 400)
        return exchange.say(GO_BACK, reasoning_content="It is gone.")

    answers = ask("Wake me", "Call Ada", reply=reasons)
    assert [(answer.action, answer.thought) for answer in answers] == [(BACK.to_json(), "It is gone.")] * 2
    assert len(ask.sent) == 4
    with pytest.raises(InputError, match="does not support 0"):
        ask("Wake me", reply=reasons, request=["temperature=0"])
