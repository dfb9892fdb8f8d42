import pytest

from faithful_agent.core.errors import redacted

KEY = "ab/cd+0123456789abcdefghijklmn"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"bad key {KEY}.", "bad key $MY_APIKEY."),
        ("/v1?k=ab%2Fcd%2B0123456789abcdefghijklmn&n=1", "/v1?k=$MY_APIKEY&n=1"),
        (f"got '{KEY[:24]}...'", "got '$MY_APIKEY...'"),
        ("{'Authorization': 'Bearer eyJhbGc1.eyJzdWIi.Sflk'}", "{'Authorization': 'Bearer [key]'}"),
        ("Incorrect key: sk-proj-0123456789abcdefghij.", "Incorrect key: [key]."),
        ('{"x-api-key": "0123456789abcdef"}', '{"x-api-key": "[key]"}'),
        ("https://ann:secret@host/v1", "https://host/v1"),
    ],
)
def test_a_key_is_hidden_however_it_is_written(text, shown):
    assert redacted(text, {"MY_APIKEY": f"{KEY}\n"}) == shown


def test_what_is_no_key_stays():
    text = "key_variable: OPENAI_API_KEY, max_tokens: 123456789012345, task-0123456789abcdefghijkl, /home/ann/logs"
    assert redacted(text, {"HOME": "/home/ann/logs", "A_TOKEN": "1"}) == text
