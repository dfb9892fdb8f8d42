import pytest

from faithful_agent import Answer, Observation, load_agent
from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.agent import question_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.store.screenshots import encode
from tests.builders import ROOT, click, picture
from tests.colours import Colours

SCREEN = encode(picture())


def test_an_agent_is_a_callable(tmp_path):
    task, agent = Colours(tmp_path), load_agent(ROOT / "tests/released/checkpoint-1")
    seen = [Observation(screenshot=task.stored.path(s.screenshot).read_bytes(), goal=s.goal) for s in task.steps]
    assert list(map(agent, seen)) == [
        Answer(action=BACK.to_json(), thought="red", text="red\nback"),
        Answer(action=HOME.to_json(), thought="sky", text="sky\nhome"),
    ]


def test_earlier_taps_are_in_pixels_of_their_own_screenshot():
    tap, larger = click(200, 100).to_json(), encode(picture(size=(800, 1600)))
    history = [{"action": tap}, {"action": None, "text": "?"}, {"action": tap, "screenshot": larger}]
    assert question_of(Observation(SCREEN, "Go", history=history)).history == (click(200, 100), click(100, 50))


@pytest.mark.parametrize(
    ("seen", "message"),
    [
        (Observation("screen.png", "Go"), "must be the bytes of an image file, not str"),
        (Observation(SCREEN, " "), "the goal is empty"),
        (Observation(SCREEN, "Go", history=[BACK.to_json()]), r"history\[0\]: an entry holds its action"),
        (Observation(SCREEN, "Go", history=[{"action": click(900, 10).to_json()}]), "off the 400x800 screenshot"),
    ],
)
def test_a_bad_observation_is_refused_with_its_cause(seen, message):
    with pytest.raises(InputError, match=message):
        question_of(seen)
