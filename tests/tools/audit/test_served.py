"""A registered model behind MLflow's own server."""

import base64
import json
import threading

import mlflow
import pandas as pd
import pytest
import requests
import uvicorn
from mlflow.pyfunc import scoring_server

from faithful_agent.core.actions import BACK
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.store.screenshots import encode
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.serving.packaging import packaged
from tests.builders import click, log_line, picture, write_log
from tests.colours import Colours, small_policy
from tests.smoke import eventually, free_port
from tests.tiny import question

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The checkpoint, the server's address, and the loaded model."""
    folder, port = tmp_path_factory.mktemp("served"), free_port()
    Colours(folder).teach(small_policy(), learning_rate=0.02)
    with packaged(folder / "out") as model:
        mlflow.pyfunc.save_model(folder / "model", **model | {"code_paths": None})
    loaded = mlflow.pyfunc.load_model(str(folder / "model"))
    server = uvicorn.Server(uvicorn.Config(scoring_server.init(loaded), port=port, log_level="error"))
    threading.Thread(target=server.run, daemon=True).start()
    eventually(lambda: server.started)
    yield folder / "out", f"http://127.0.0.1:{port}/invocations", loaded
    server.should_exit = True


def test_it_answers_an_audit_as_its_checkpoint_does(served, command, tmp_path):
    write_log(tmp_path / "log", log_line(action=BACK.to_json()), log_line(step=1, action=BACK.to_json()))
    (tmp_path / "log/s.png").write_bytes(encode(question("", "red").image()))
    checkpoint, url, _ = served
    command("audit", "log", "--model", checkpoint, "--out", "here")
    command("audit", "log", "--endpoint", url, "--out", "there")
    here, there = (read_predictions(tmp_path / name / "answers.jsonl").answers for name in ("here", "there"))
    assert {name: each.action for name, each in there.items()} == {name: each.action for name, each in here.items()}
    assert any(each.action for each in there.values())


def test_it_takes_a_history_as_an_observation_has_it(served, monkeypatch):
    asked, answer = [], PolicyAgent.answer
    monkeypatch.setattr(PolicyAgent, "answer", lambda self, some: (asked.extend(some), answer(self, some))[1])
    now, larger = (base64.b64encode(encode(picture(size=size))).decode() for size in ((400, 800), (800, 1600)))

    def status(history):
        row = {"screenshot": now, "goal": "Go", "history": history}
        return requests.post(served[1], json={"dataframe_records": [row]}, timeout=60).status_code

    entries = [{"action": click(200, 100).to_json(), "screenshot": larger}, {"action": BACK.to_json(), "text": "So."}]
    bare = [click(100, 50).to_json(), BACK.to_json()]
    assert [status(each) for each in (json.dumps(entries), json.dumps(bare), entries)] == [200] * 3
    entries[0]["screenshot"] = base64.b64decode(larger)
    row = {"screenshot": base64.b64decode(now), "goal": "Go"}
    served[2].predict(pd.DataFrame([row | {"history": entries}, row | {"history": bare}, row]))
    served[2].predict(pd.DataFrame([row | {"history": json.dumps(bare)}, row]))
    both = click(100, 50), BACK
    assert [each.history for each in asked] == [*[both] * 5, (), both, ()]
    assert [status(each) for each in ("7", "[7]", '[{"action": null, "screenshot": "a"}]')] == [400] * 3
