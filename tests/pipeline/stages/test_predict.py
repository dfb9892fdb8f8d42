import pytest

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.stages import predict as stage
from tests.builders import UNTRACKED

INPUTS = [
    paths.CHECKPOINTS["rft"] / "weights",
    paths.FINGERPRINTS / "predict.json",
    paths.TRAPS / "left_out.jsonl",
    paths.HELD_OUT / "steps.parquet",
    paths.RECORDED / "steps.parquet",
]


@pytest.mark.parametrize("changed", [None, "settings", paths.ANSWERS["sft"], *INPUTS], ids=str)
def test_the_sft_models_answers_serve_for_rft_only_if_nothing_differs(changed, tmp_path, monkeypatch):
    def predict(model, *arguments):
        write_predictions(arguments[-1], Predictions("w", {"step": ParsedAnswer(model.name, "", None)}, {}, []))
        return {"steps": 1}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stage, "run", predict)
    for file in [*INPUTS, paths.CHECKPOINTS["sft"] / "weights"]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("as it was")
    stage.stage("predict@sft", Params(), UNTRACKED)
    copy = paths.ANSWERS["sft"].read_text()
    if changed not in (None, "settings"):
        changed.write_text("changed")
    params = Params(predict={"blank_floor": changed == "settings"})
    stage.stage("predict@rft", params, UNTRACKED)
    assert paths.ANSWERS["rft"].read_text() == (copy.replace('"sft"', '"rft"') if changed else copy)
