import pytest

from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.settings.params import Params, validate_params
from faithful_agent.core.store.predictions import Predictions, read_predictions, write_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.pipeline.stages import predict as stage
from faithful_agent.serving.rescore import rescore
from tests.builders import UNTRACKED, ingest, make_step
from tests.colours import small_policy
from tests.worlds import Rows, registered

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


@pytest.mark.parametrize(("action", "asked"), [(None, 24), (BACK, 100)])
def test_a_base_model_that_writes_no_action_is_found_out_on_a_sample(action, asked):
    def ask(some):
        seen.extend(some)
        return {step.id: ParsedAnswer("", "", action if step is seen[23] else None) for step in some}

    steps, seen = [make_step(index=at, screenshot=f"{at % 10}.png") for at in range(100)], []
    answers = stage._unless_mute(ask, steps)
    assert list(answers) == [step.id for step in steps]
    assert (len(seen), sum(not answer.failure for answer in answers.values())) == (asked, asked)
    assert len({step.screenshot for step in seen[:24]}) == 8


@pytest.mark.slow
def test_predict_and_promotion_drive_the_same_whole_tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(model := tmp_path / "model", small_policy(max_answer_tokens=2))
    with registered() as name:
        ingest(paths.RECORDED, {"type": name, "train_episodes": 0, "validation_episodes": 0, "test_episodes": 1})
        params = validate_params({"ingest": {"sources": [name]}, "predict": {"whole_tasks": 2}})
        stage.run(model, params.predict, params.whole_tasks(2), params.runtime, (paths.RECORDED,), paths.ANSWERS["sft"])
        (scored,) = rescore([str(model)], params, (paths.RECORDED,))
    tasks = read_predictions(paths.ANSWERS["sft"]).tasks
    assert [(task["task"], task["guarded"]["completed"]) for task in tasks] == [(each, False) for each in Rows.tasks]
    assert [(task["seed"], task["answers"]) for task in scored["tasks"]] == [(t["seed"], t["answers"]) for t in tasks]
