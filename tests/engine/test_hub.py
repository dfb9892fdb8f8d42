"""What users are told when the hub does not give a model, and whether a flow will try again."""

import pytest
from huggingface_hub import constants

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.model import Model
from faithful_agent.engine.base_model import pin
from tests.servers import scripted

COMMIT = "c0ffee00" * 5


@pytest.fixture
def pin_at(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client's back-off

    def run(address):
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        return pin(Model(name="team/model")).revision

    return run


@pytest.mark.parametrize(
    ("status", "code", "kind", "remedy"),
    [
        (403, "", InputError, "a proxy bars it"),
        (403, "GatedRepo", InputError, "HF_TOKEN may not read it"),
        (401, "", InputError, "check its name"),
        (404, "RepoNotFound", InputError, "check its name"),
        (404, "RevisionNotFound", InputError, "revision"),
        (429, "", TransientError, "run again"),
        (503, "", TransientError, "run again"),
    ],
)
def test_the_hubs_answer_is_named(pin_at, status, code, kind, remedy):
    with (
        scripted(lambda exchange: exchange.reply(b"", status, {"X-Error-Code": code})) as address,
        pytest.raises(kind, match=rf"'team/model'.*\(HTTP {status}\).*{remedy}"),
    ):
        pin_at(address)


def test_an_outage_stops_only_a_model_that_was_never_fetched(pin_at):
    def serve(exchange):
        exchange.reply(b"{}", headers={"X-Repo-Commit": COMMIT, "ETag": "1"}, cut_at=2 * (exchange.command == "GET"))

    with scripted(lambda exchange: None) as hanging_up, scripted(serve) as working:
        with pytest.raises(TransientError, match=r"disconnected.*check your network"):
            pin_at(hanging_up)
        assert pin_at(working) == COMMIT
        assert pin_at(hanging_up) == COMMIT
