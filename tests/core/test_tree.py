from dataclasses import replace

import numpy as np
import pytest

from faithful_agent import Observation
from faithful_agent.core.agent import question_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.tree import given_elements
from tests.builders import ROWS, SIZE, ingest, log_line, picture, write_log

BOX = [20, 100, 380, 180]


def test_a_programs_elements_are_read_as_a_logs_are(tmp_path):
    written = [
        {"Box": [-5, 100.4, 380, 180], "TEXT": "Wi-Fi\n on", "clickable": "true", "checked": False, "own": 1},
        {"box": [0, 200, 400, 280], "text": 7, "selected": 1, "name": None},
        {"box": [0, 300, 400, 380], "text": "hunter2", "password": True, "focused": True},
        {"box": [0, 900, 400, 980], "text": "Below the screen"},
    ]
    (step,) = ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(elements=written)))
    assert given_elements(written, SIZE) == step.elements
    assert [each.text for each in step.elements] == ["Wi-Fi on", "7", ""]


def test_numpys_values_and_no_list_at_all():
    given = [{"box": np.array(BOX), "clickable": np.True_}]
    assert (given_elements(given, SIZE), given_elements(None, SIZE)) == ((Element(Box(*BOX), clickable=True),), ())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("<hierarchy/>", "read_elements"),
        ({"box": BOX}, "expected a list"),
        ([{"box": BOX}, "OK"], r"elements\[1\]: it is a str"),
        ([{"bounds": "[0,0][9,9]"}], r"elements\[0\]: box: Field required"),
        ([{"box": [0, 0, 9]}], "box.3"),
        ([{"box": [0, 0, 9, float("nan")]}], "finite"),
        ([{"box": [0.1, 0.1, 0.5, 0.2]}], "looks normalised"),
        ([{"box": BOX, "checked": "maybe"}], "checked"),
    ],
)
def test_malformed_elements_are_refused_with_their_place(given, message):
    with pytest.raises(InputError, match=message):
        given_elements(given, SIZE)


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        *((text, True) for text in ("Enter your password", "Password *", "请输入密码", "••••")),
        *((text, False) for text in ("hunter2", "Password1", "mypassword", "password!", "•••x", "correct horse")),
    ],
)
def test_a_password_field_keeps_its_caption_and_not_its_content(text, is_kept):
    (field,) = given_elements([{"box": BOX, "text": text, "password": True}], SIZE)
    assert (field.text, field.editable) == (text if is_kept else "", True)


def test_elements_are_in_a_questions_key_only_for_a_model_that_reads_them():
    bare = question_of(Observation(encode(picture()), "Go"))
    listed = replace(bare, elements=ROWS)
    assert listed.key(reads_elements=False) == [bare.screenshot, "Go", [], None, True]
    assert listed.key(reads_elements=True) != bare.key(reads_elements=True)
