"""A teacher's instructions for screens, against a scripted server."""

import json
import re
import shutil

import pytest

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import MODEL_LABELLED
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.pipeline.stages import review
from tests import builders
from tests.data.tasks import form
from tests.servers import scripted

# By the label that it is written for: an instruction, and the labels that the teacher then takes it to mean.
SCRIPT = {
    "Timer": ("<b>Count</b> down for my eggs", ["Timer"]),
    "Weekly report": ("Show a report", ["Weekly report", "Sales report"]),
    "Sales report": ("Tap at 50% across", ["Sales report"]),
    "Drafts": ("See my mail", ["Inbox"]),
    "Trash": ("See my mail", ["Trash"]),
    "Navigate up": ("Get me out", ["Timer"]),
    "icon": ("Do the thing", []),
}


def follows_the_script(exchange):
    labels = dict(re.findall(r"(?m)^(\d+)\. (.*?) \(", exchange.text))
    if asked := re.search(r"For each of the entries ([\d, ]+),", exchange.text):
        return exchange.say("\n".join(f'- **{n}:** "{SCRIPT[labels[n]][0]}"' for n in asked[1].split(", ")))
    meant = {goal.replace("<", ""): meaning for goal, meaning in reversed(SCRIPT.values())}
    lines = re.findall(r"(?m)^([A-Z]): (.*)", exchange.text.replace("\u200b", "").replace("<", ""))
    picks = {letter: [n for n in labels if labels[n] in meant[goal]] for letter, goal in lines}
    return exchange.say("\n".join(f"{letter}: {', '.join(numbers) or 0}" for letter, numbers in picks.items()))


@pytest.fixture(scope="module")
def screens(tmp_path_factory):
    return form.save(tmp_path_factory.mktemp("screens") / "test")


@pytest.fixture
def teach(screens, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("faithful_agent.data.tasks.teacher._PER_SCREEN", len(SCRIPT))

    def run(handle, source=screens, model="big"):
        with scripted(lambda exchange: (run.asked.append(exchange), handle(exchange))) as url:
            connection = {"url": f"{url}/v1", "retries": 0}
            runtime = Runtime(cache_dir=str(screens.with_name("cache")), workers=1, teacher=connection)
            return builders.ingest(tmp_path / "out", source, runtime=runtime, teacher_model=model)

    run.asked = []
    return run


def test_only_an_instruction_that_leads_back_to_its_control_alone_is_kept(teach, tmp_path):
    plain = teach(follows_the_script, model=None)
    assert not teach.asked
    *others, step = teach(follows_the_script)
    assert others == plain
    assert (step.goal, step.target, step.subsplits) == (SCRIPT["Timer"][0], form.ROWS[2].box, (MODEL_LABELLED,))
    assert (step.kind, step.index, step.generated, step.split) == ("general", len(plain), True, "test")
    counts = DATASET.read(tmp_path / "out")["counts"]
    assert [counts[f"teacher/{why}"] for why in ("kept", "fits_several", "leaks_place", "not_followed")] == [1, 2, 1, 2]
    assert [len(exchange.images) for exchange in teach.asked] == [1, 1]
    assert not any("Hidden offer" in exchange.text or "<b>" in exchange.text for exchange in teach.asked)


def test_a_teacher_that_breaks_down_loses_no_reply_and_no_dataset(teach, tmp_path):
    plain = teach(follows_the_script, model=None)
    with pytest.raises(TransientError, match="answers are kept"):
        teach(lambda exchange: exchange.reply({}, 503) if teach.asked[1:] else follows_the_script(exchange))
    assert list(read_steps(tmp_path / "out")) == plain
    teach.asked.clear()
    steps = teach(follows_the_script)
    assert teach(follows_the_script) == steps != plain
    assert len(teach.asked) == 1


def test_a_useless_teacher_or_none_is_refused(teach, screens, tmp_path):
    with pytest.raises(InputError, match=r"ingest\.teacher_model: big gave 0 instructions .*1 unreadable_replies"):
        teach(lambda exchange: exchange.say("What a nice screen!"))
    with pytest.raises(InputError, match=r"runtime\.teacher"):
        builders.ingest(tmp_path / "out", screens, teacher_model="big")


def test_logs_and_screens_that_have_instructions_are_not_sent(teach, tmp_path):
    steps = teach(follows_the_script)
    teach.asked.clear()
    assert teach(follows_the_script, shutil.copytree(tmp_path / "out", tmp_path / "stored"), "other") == steps
    assert len(teach(follows_the_script, builders.write_log(tmp_path / "log", builders.log_line()))) == 1
    assert not teach.asked


def test_instructions_are_reviewed_as_model_labelled_and_can_be_struck(teach, tmp_path):
    step = teach(follows_the_script)[-1]
    (tmp_path / "thoughts").touch()
    review.run((tmp_path / "out",), tmp_path / "thoughts", tmp_path / "review.html", tmp_path / "card.md")
    page = (tmp_path / "review.html").read_text()
    assert f"model-labelled · <code>{step.id}</code>" in page
    assert "&lt;b&gt;Count" in page
    rates = dict.fromkeys(("occlusion", "removal", "absent"), 0)
    builders.perturb(tmp_path / "out", tmp_path / "traps", excluded=[step.id], rates=rates)
    assert step not in read_steps(tmp_path / "out", tmp_path / "traps")


@pytest.mark.slow
def test_an_agent_is_audited_on_the_stored_instructions(teach, command, tmp_path):
    teach(follows_the_script)
    with scripted(lambda e: e.say("I tap Timer.\ntap 50 54" if "my eggs" in e.text else "I wait.\nwait")) as url:
        assert command("audit", "out", "--endpoint", f"{url}/v1", "--model", "ours", "--dialect", "compact")[0] == 0
    metrics = json.loads((tmp_path / "audit/metrics.json").read_text())["agent"]
    assert metrics["general_sr"] == pytest.approx(1 / metrics["general_steps"], abs=1e-3)
