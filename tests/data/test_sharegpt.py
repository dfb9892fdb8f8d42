import json
import shutil
from pathlib import Path

import pytest

from faithful_agent.core.settings.section import configured
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.protocols import is_right
from tests.builders import ROOT, SIZE, annotate, ingest, log_line, perturb, write_log


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    (root / paths.PIPELINE).touch()
    recorded, traps = (root / each for each in paths.DATASETS)
    first, *_ = ingest(recorded, {"type": "demo", "train_phones": 1, "validation_phones": 1, "test_phones": 1})
    perturb(recorded, traps, excluded=[first.id], workers=1)
    return root, first.id, annotate((recorded, traps), recorded.parent)[0]


def rows(command, *arguments):
    code, printed, error = command("steps", *arguments, "--format", "sharegpt")
    assert code == 0, error
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize(("folder", "name"), [(".", None), ("data", "compact"), ("data/recorded", "mobile_use")])
def test_rows_teach_what_sft_teaches(command, workspace, folder, name):
    root, excluded, thoughts = workspace
    steps = {step.id: step for step in read_steps(*(root / each for each in paths.DATASETS), split="train")}
    dialect = configured("dialect", name or "mobile_use")
    printed = rows(command, root / folder, *(["--dialect", name] if name else []))
    assert [row["id"] for row in printed] == [each for each in steps if each in thoughts]
    assert {steps[row["id"]].kind for row in printed} == {"general", "trap", "control"}
    assert excluded not in {row["id"] for row in printed}
    for row in printed:
        step, said = steps[row["id"]], {each["role"]: each["content"] for each in row["messages"]}
        answer, (image,) = dialect.parse_answer(said["assistant"], step.size), map(Path, row["images"])
        assert (said.get("system"), list(said)[-2:]) == (dialect.system, ["user", "assistant"])
        assert said["user"].startswith("<image>")
        assert step.goal in said["user"]
        assert (is_right(answer.action, step, "strict"), answer.thought) == (True, thoughts[step.id]["thought"])
        assert (image.name, image.is_file()) == (step.screenshot, True)


@pytest.mark.parametrize("name", ["mobile_use", "compact", "ui_tars", "autoglm"])
def test_the_actions_of_real_agents_reach_a_trainer(command, tmp_path, name):
    steps = ingest(tmp_path / "out", {"path": str(ROOT / "tests/released/recorder-1"), "split": "train"})
    answers = (row["messages"][-1]["content"] for row in rows(command, "out", "--dialect", name))
    taught = [configured("dialect", name).parse_answer(text, SIZE).action for text in answers]
    assert [action.name for action in taught] == [step.action.name for step in steps]


@pytest.mark.parametrize("name", ["mobile_use", "compact", "ui_tars", "autoglm"])
def test_a_lone_dataset_whose_texts_hold_placeholders(command, tmp_path, name):
    text = "\\<image> or <video><|im_end|> <end_of_utterance> [INST] </tool_call>"
    ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(goal=text, action={"action": "type", "text": text})))
    (row,) = rows(command, "out", "--dialect", name)
    assert [json.dumps(row).count(tag) for tag in ("<image>", "<video>", "<|", "<end_", "[INST]")] == [1, 0, 0, 0, 0]
    assert configured("dialect", name).parse_answer(row["messages"][-1]["content"], SIZE).action.text == text
    assert Path(row["images"][0]).is_absolute()
    assert "there are no traps" in command("steps", "out", "--format", "sharegpt")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("out --format csv", "takes log or sharegpt"),
        ("out --dialect compact", "is for --format sharegpt"),
        ("out --format sharegpt --dialect terse", "terse"),
        ("out --format sharegpt", "has no training step"),
        ("log --format sharegpt", "is no stored dataset"),
        (". --format sharegpt", "run `dvc repro annotate`"),
    ],
)
def test_refusals(command, tmp_path, arguments, cause):
    (tmp_path / paths.PIPELINE).touch()
    ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(split="test")))
    code, printed, error = command("steps", *arguments.split())
    assert (code, printed, cause in error) == (2, "", True)


def test_thoughts_of_other_data_are_refused(command, tmp_path, workspace):
    shutil.copytree(workspace[0], tmp_path / "copy")
    with (tmp_path / "copy" / paths.THOUGHTS).open("a") as file:
        file.write('{"id": "log/gone/0", "thought": "Tap it."}\n')
    code, printed, error = command("steps", "copy", "--format", "sharegpt")
    assert (code, printed, "run `dvc repro annotate`" in error) == (2, "", True)
