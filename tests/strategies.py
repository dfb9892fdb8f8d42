from hypothesis import strategies as st

from faithful_agent.core.actions import DIRECTIONS, Action, swipe
from faithful_agent.core.geometry import Point
from tests.builders import SIZE

points = st.builds(Point, st.integers(0, SIZE.width), st.integers(0, SIZE.height))
texts = st.one_of(st.sampled_from(["wi-fi", "Wi Fi on", "red shoes", "red shoe", "你好"]), st.text(min_size=1)).filter(
    str.strip
)
actions = st.one_of(
    st.builds(Action, st.sampled_from(["click", "long_press"]), points),
    st.builds(swipe, st.sampled_from(list(DIRECTIONS)), st.just(SIZE)),
    st.builds(Action, st.sampled_from(["type", "open", "answer"]), text=texts),
    st.builds(Action, st.just("system_button"), button=st.sampled_from(["Back", "Home", "Menu", "Enter"])),
    st.builds(Action, st.just("terminate"), status=st.sampled_from(["success", "failure"])),
    st.just(Action("wait")),
)
