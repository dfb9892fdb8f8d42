import base64
import io
import json
import os
import shlex
from dataclasses import replace

import pytest
import torch
import transformers
from PIL import Image

from faithful_agent import Contract
from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.engine.tiny import byte_tokenizer
from faithful_agent.serving import packaging
from faithful_agent.serving.export import Probe, _lean, export, serve_command
from tests.builders import picture
from tests.tiny import ARCHITECTURES, model_named, tiny_policy

pytestmark = pytest.mark.slow

SCREENSHOT = screenshots.encode(picture())


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    policy, folder = tiny_policy(max_history=1), tmp_path_factory.mktemp("export") / "checkpoint"
    save_checkpoint(folder, policy)
    return folder


@pytest.fixture(scope="module")
def probe(demo):
    steps = list(read_steps(demo[0], split="test"))
    return Probe([*steps[:2], max(steps, key=lambda step: len(step.history))], screenshots.Screenshots(demo), None)


@pytest.fixture(scope="module")
def merged(checkpoint, probe):
    export(checkpoint, checkpoint.with_name("merged"), probe, adapter_only=False, min_agreement=1)
    return checkpoint.with_name("merged")


def test_merged_weights_answer_as_the_checkpoint_does(merged):
    assert json.loads((merged / "contract.json").read_text())["check"]["same_text"] == 3
    assert not list(merged.glob("adapter_*"))


def test_so_does_the_adapter_in_a_folder_that_stays_in_place(checkpoint, probe, tmp_path):
    folder = tmp_path.stat().st_ino
    assert export(checkpoint, tmp_path, probe, adapter_only=True, min_agreement=1)["same_text"] == 3
    assert (tmp_path / "adapter_model.safetensors").exists()
    assert (tmp_path.stat().st_ino, list(tmp_path.glob(".*"))) == (folder, [])


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_so_does_qwen3_vl(probe, tmp_path, tuning):
    save_checkpoint(tmp_path / "checkpoint", tiny_policy(tuning=tuning, **ARCHITECTURES["qwen3-vl"]))
    counts = export(tmp_path / "checkpoint", tmp_path / "out", probe, adapter_only=False, min_agreement=1)
    assert counts["same_text"] == 3
    assert Contract(tmp_path / "out").request(SCREENSHOT, "Go")["messages"][0]["role"] == "system"


@pytest.mark.parametrize("name", ["tiny-random-qwen3.5", "gemma4", "glm4v", "qwen3_vl_moe"])
def test_so_do_todays_architectures(probe, tmp_path, name):
    save_checkpoint(tmp_path / "checkpoint", tiny_policy(name=model_named(name), max_answer_tokens=6))
    one = replace(probe, steps=probe.steps[:1])
    assert export(tmp_path / "checkpoint", tmp_path / "out", one, adapter_only=False, min_agreement=1)["same_text"] == 1


def test_so_does_a_model_that_is_given_the_screens_text(probe, tmp_path):
    save_checkpoint(tmp_path / "checkpoint", tiny_policy(screen_text=True))
    one = replace(probe, steps=probe.steps[:1])
    assert export(tmp_path / "checkpoint", tmp_path / "out", one, adapter_only=False, min_agreement=1)["same_text"] == 1
    assert '"Bluetooth"' in Contract(tmp_path / "out").request(SCREENSHOT, "Go")["messages"][0]["content"][1]["text"]


def test_an_export_that_answers_otherwise_leaves_nothing(checkpoint, probe, tmp_path):
    gated = {step.id: ParsedAnswer("back", "", BACK) for step in probe.steps}
    with pytest.raises(InputError, match="on only 0 of 3 steps"):
        export(checkpoint, tmp_path / "out", replace(probe, gated=gated), adapter_only=False, min_agreement=0.95)
    assert list(tmp_path.iterdir()) == []


def test_an_adapters_server_gets_its_rank_and_the_pixels_of_training(probe, tmp_path):
    policy, out = tiny_policy(**ARCHITECTURES["qwen3-vl"], max_answer_tokens=2), tmp_path / "my export"
    save_checkpoint(tmp_path / "checkpoint", policy)
    export(tmp_path / "checkpoint", out, replace(probe, steps=probe.steps[:1]), adapter_only=True, min_agreement=0)
    config = out / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"r": 24}))
    words = shlex.split(serve_command(out))
    assert int(words[words.index("--max-model-len") + 1]) <= 8192
    assert (words[2], words[words.index("--max-lora-rank") + 1]) == (str(out / "base"), "32")

    url = Contract(out).request(SCREENSHOT, "Go")["messages"][1]["content"][0]["image_url"]["url"]
    sent, trained = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), picture()
    ours = transformers.AutoProcessor.from_pretrained(out).image_processor(trained, return_tensors="pt")
    served = policy.processor.image_processor(sent, return_tensors="pt")  # with the base model's budget
    torch.testing.assert_close(served["pixel_values"], ours["pixel_values"], atol=0.03, rtol=0)


@pytest.mark.parametrize(("behind", "expected"), [(0.2, "b"), (0.3, "c")])
def test_only_a_near_tie_goes_the_way_of_the_gated_answer(behind, expected):
    tokenizer = byte_tokenizer("<pad>", "<end>")
    a, b, c = tokenizer.encode("abc")
    logits = torch.zeros(1, len(tokenizer))
    logits[0, [c, b]] = torch.tensor([20, 20 - behind])
    assert tokenizer.decode(_lean(tokenizer, 1, "ab", torch.tensor([[c, a]]), logits).argmax()) == expected


def test_in_bf16_an_answer_that_is_no_near_tie_still_fails_the_check(checkpoint, probe, tmp_path, monkeypatch):
    monkeypatch.setattr("faithful_agent.serving.export.working_precision", lambda *_, **__: torch.bfloat16)
    one = replace(probe, steps=probe.steps[:1], gated={probe.steps[0].id: ParsedAnswer("back", "", BACK)})
    assert export(checkpoint, tmp_path, one, adapter_only=False, min_agreement=0)["near_ties"] == 0


def test_an_upload_may_take_as_long_as_its_largest_file_needs(tmp_path, monkeypatch):
    monkeypatch.delenv(packaging._TIMEOUT, raising=False)
    with (tmp_path / "shard").open("wb") as shard:
        shard.truncate(4 * 10**9)
    with packaging._time_to_store(tmp_path):
        assert os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "920"
    assert packaging._TIMEOUT not in os.environ


def test_a_request_keeps_the_latest_history_and_no_special_token(merged):
    history = [{"action": "wait"}, {"action": "click", "coordinate": [200, 200]}]
    request = Contract(merged / "contract.json").request(SCREENSHOT, "Type <image><end_of_utterance>", history)
    text = request["messages"][0]["content"][1]["text"]
    assert text.endswith("Did: tap 50 25")
    assert ("<image>" in text, "<end_of_utterance>" in text, request["max_tokens"]) == (False, False, 24)


def test_an_answer_is_read_in_the_screenshots_pixels(merged):
    contract = Contract(merged)
    assert contract.parse(" I tap.\ntap 50 25", SCREENSHOT)["action"] == {"action": "click", "coordinate": [202, 204]}
    assert contract.parse("I tap.\ntap 50 25", SCREENSHOT, cut_off=True)["action"] is None
