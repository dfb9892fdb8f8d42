"""Plans of several steps, and the reading of a tap's aim that the reward shares with the guard."""

import pytest

from faithful_agent.core.actions import BACK, HOME, Action
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element
from faithful_agent.method.reward.consistency import consistency
from tests.builders import SIZE, click


@pytest.mark.parametrize(
    ("thought", "expected"),
    [
        ("I press Home. Then I open Maps.", 1),
        ("I go home, open Clock and tap Timer.", 1),
        ("My plan:\n1. Go to the home screen.\n2. Open Mail.\n3. Tap Compose.", 1),
        ("Let me go home first. I need to open Mail.", 1),
        ("I need to close this and go back to the home screen.", 1),
        ("Let me go back and open the email app.", 1),
        ("I'll go back to the Clock app to set it.", 1),
        ("I need to return to Mattermost.", 1),
        ("先回到桌面。然后打开日历。", 1),
        ("Now I need to open Maps.", 0.5),
        ("I need Maps and this is Clock, so I open the app.", 0),
        ("I go back to the list.", 0),
        ("I tap Save. Then I press Home.", 0),
        ("I go home, open Clock or tap Timer.", 0),
    ],
)
def test_a_plan_may_begin_with_home(thought, expected):
    assert consistency(thought, HOME, (), SIZE) == expected


def test_a_later_step_is_not_this_one():
    assert consistency("I press Home. Then I open Maps.", Action("open", text="Maps"), (), SIZE) == 0
    assert consistency("I go home, open Clock and tap Timer.", BACK, (), SIZE) == 0


@pytest.mark.parametrize(
    "thought",
    [
        "Tap the TextView whose text is 'Don't allow'.",
        'I tap "Don\'t allow". After that I tap "Allow".',
        'The "Don\'t allow" button is at the bottom. I will tap it.',
    ],
)
def test_the_aim_is_read_as_the_guard_reads_it(thought):
    rows = [Element(Box(0, top, 300, top + 50), text, True) for top, text in ((100, "Allow"), (200, "Don't allow"))]
    assert [consistency(thought, click(50, y), rows, SIZE) for y in (120, 220)] == [0, 1]
