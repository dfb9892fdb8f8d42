"""A typed password reaches no page and nothing that MLflow is given."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import write_records
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.report import samples
from faithful_agent.evaluate.report.evaluation import Verdict, write_report
from faithful_agent.evaluate.report.masking import Mask
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline import compare
from faithful_agent.pipeline.stages import review
from faithful_agent.pipeline.tracking.parent import answers_in, attach_rollouts, record_scores
from tests.builders import annotate, ingest, log_line, perturb, write_log

PASSWORD = 'zebra"<é9x'
TYPO = "zebrb77"
TYPING = Action("type", text=PASSWORD)


def leaks(text):
    return "zebr" in text


def said(action, **more):
    return ParsedAnswer(json.dumps(action.to_json()), f"I enter {action.text}.", action, **more)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masking")
    lines = [
        log_line(episode=split, split=split, step=at, goal=f"Wi-Fi, {split} with {PASSWORD}", **changes)
        for split in ("train", "test")
        for at, changes in enumerate([{"action": TYPING.to_json(), "secret": True}, {}])
    ]
    ingest(folder / "recorded", write_log(folder / "log", *lines), drop_near_duplicates=False)
    perturb(folder / "recorded", folder / "traps", rates={"removal": 1}, control_rate=1)
    return folder / "recorded", folder / "traps"


@pytest.fixture
def answers(datasets):
    steps = list(read_steps(*datasets, split="test"))
    cut = ParsedAnswer("I need zebr", "I need zebr", None, cut_off=True)
    return {
        "base": {step.id: cut for step in steps},
        "sft": {step.id: said(Action("type", text=TYPO) if step.index == 0 else BACK) for step in steps},
        "rft": {step.id: said(TYPING) for step in steps},
    }


@pytest.fixture
def rollouts(datasets, answers, tmp_path):
    step = next(read_steps(*datasets, split="train"))
    scores = {"count": 1, "right": False, "reward": 0, "terms": {}, "advantage": 0}
    group = {"iteration": 1, "id": step.id, "family": "general", "goal": step.goal, "screenshot": step.screenshot}
    group |= {"history": [TYPING.to_json()], "right_action": TYPING.to_json()}
    group["rollouts"] = [own["log/test/0"].to_json() | scores for own in answers.values()]
    write_records(tmp_path / "rollouts.jsonl", [group])
    return tmp_path / "rollouts.jsonl"


@pytest.fixture
def run():
    files = {}
    backlog = SimpleNamespace(add_metrics=lambda *_: None, add_file=lambda _, name, data: files.update({name: data}))
    backlog.add_dataset = lambda *_, **__: None
    attach = lambda *given: files.update({file.name: file.read_bytes() for file in given})  # noqa: E731
    return SimpleNamespace(files=files, backlog=backlog, attach=attach, run_id="child", parent_id="parent")


def text_of(page):
    return page.read_text().partition('<svg width="0"')[0]  # the pictures' base64 holds any few letters


def test_the_review_page_and_the_contact_sheet(datasets, tmp_path, monkeypatch):
    annotate(datasets, tmp_path)
    review.run(datasets, tmp_path / "thoughts.jsonl", tmp_path / "review.html", tmp_path / "card.md")
    assert "Wi-Fi, train with [password]" in text_of(tmp_path / "review.html")
    assert not leaks(text_of(tmp_path / "review.html"))
    drawn = []
    monkeypatch.setattr(samples.ImageDraw.ImageDraw, "multiline_text", lambda _, at, text, *rest: drawn.append(text))
    samples.contact_sheet(datasets)
    assert drawn
    assert all("[password]" in text and not leaks(text) for text in drawn)


def test_the_report_with_a_near_miss_and_an_answer_cut_off_in_the_password(datasets, answers, rollouts, tmp_path):
    made = {model: Predictions(None, own, {}, []) for model, own in answers.items()}
    results = Results(list(read_steps(*datasets, split="test")), made, ["removal"], [], "strict")
    verdict = Verdict("Refused", notes=[f"It failed on {PASSWORD}"])
    write_report(tmp_path / "index.html", verdict, results, Screenshots(datasets), {}, rollouts)
    assert "I enter [password]." in text_of(tmp_path / "index.html")
    assert not leaks(text_of(tmp_path / "index.html"))


def test_the_rollouts_that_mlflow_gets(datasets, rollouts, run):
    attach_rollouts(run, rollouts, datasets)
    assert {name: leaks(content.decode()) for name, content in run.files.items()} == {
        "rollouts.jsonl": False,
        "rollouts.csv": False,
    }
    assert [each["action"] for each in json.loads(run.files["rollouts.jsonl"])["rollouts"]] == [
        None,
        *[{"action": "type", "text": "[password]"}] * 2,
    ]


@pytest.mark.parametrize(
    ("protocol", "typed", "mended"),
    [
        ("strict", TYPO, ["log/test/0"]),
        ("strict", PASSWORD.upper(), []),
        ("radius", PASSWORD.upper(), ["log/test/0"]),
        ("infigui", PASSWORD[:-1], []),
    ],
)
def test_the_answers_that_mlflow_gets_are_still_scored_as_they_were(
    datasets, answers, run, tmp_path, monkeypatch, protocol, typed, mended
):
    answers["sft"]["log/test/0"] = said(Action("type", text=typed))
    files = {model: tmp_path / f"{model}.jsonl" for model in answers}
    for model, file in files.items():
        write_predictions(file, Predictions(None, answers[model], {}, []))
    record_scores(run, {model: {"protocol": protocol} for model in files}, datasets, files)
    assert not leaks(run.files["answers.json"].decode())

    (tmp_path / "answers.json").write_bytes(run.files["answers.json"])
    stored = compare.StoredSteps(datasets, Results(list(read_steps(*datasets, split="test")), {}, [], [], protocol))
    monkeypatch.setattr(compare, "read_side", lambda name, _: compare.Side(answers_in(tmp_path)[name], stored))
    found = compare.compare(("sft", "rft"), None, None, None).to_json()
    assert [step["id"] for step in found["changed"] if step["change"] == "mended"] == mended
    assert not leaks(json.dumps(found))


def test_other_typing_stays_as_it_is(datasets):
    answer = said(Action("type", text="coffee"))
    assert Mask.of(datasets).answer(answer, "log/test/1") == answer
    assert Mask.of(()).answer(replace(answer, cut_off=True), "log/test/0").text == answer.text
