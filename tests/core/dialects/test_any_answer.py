import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faithful_agent.core.actions import Action
from faithful_agent.core.dialects.autoglm import AUTOGLM
from faithful_agent.core.dialects.compact import COMPACT
from faithful_agent.core.dialects.mobile_use import MOBILE_USE, in_pixels
from faithful_agent.core.dialects.ui_tars import UI_TARS
from faithful_agent.core.geometry import Size
from tests.builders import SIZE
from tests.strategies import actions


@pytest.mark.parametrize(
    "dialect",
    [COMPACT, MOBILE_USE, in_pixels(Size(196, 392)).lenient(), UI_TARS, AUTOGLM],
    ids=["compact", "mobile_use", "lenient_pixels", "ui_tars", "autoglm"],
)
@given(actions, st.integers(0, 200), st.integers(0, 12), st.binary(max_size=12), st.booleans())
def test_any_bytes_give_an_action_that_can_be_stored_or_none(dialect, action, back, length, noise, is_all_noise):
    whole = b"" if is_all_noise else dialect.render_answer("I act.", action, SIZE).encode()
    at = max(len(whole) - back, 0)
    answer = dialect.parse_answer((whole[:at] + noise + whole[at + length :]).decode(errors="replace"), SIZE)
    stored = json.loads(json.dumps(answer.to_json(), ensure_ascii=False).encode())
    assert (stored["action"] and Action.from_json(stored["action"])) == answer.action
    assert not answer.action or not answer.action.tap or SIZE.box.holds(answer.action.tap)
