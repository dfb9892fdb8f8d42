"""A model that reads elements gets one prompt, by whichever way it is asked."""

import json
from types import SimpleNamespace

import mlflow
import pytest
from mlflow.pyfunc.scoring_server import invocations
from PIL import ImageDraw

from faithful_agent import Contract, Observation, Recorder, load_agent, read_elements
from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box
from faithful_agent.core.listing import listing
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element
from faithful_agent.core.store.screenshots import Screenshots, encode
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.engine.policy import Policy
from faithful_agent.serving.contract import prompt_terms
from faithful_agent.serving.export import Probe, export
from faithful_agent.serving.packaging import packaged
from faithful_agent.tools.agents.remote import RowFormat
from faithful_agent.tools.audit.choice import AgentChoice
from faithful_agent.tools.phone.drive import Drive
from tests.builders import ROOT, click, ingest, log_line, write_log
from tests.lettered import picture
from tests.servers import scripted
from tests.tiny import tiny_policy

GOAL = "Turn on Alarm"
IMAGE = picture({"Alarm": (60, 60), "••••••": (60, 200)})
ImageDraw.Draw(IMAGE).ellipse((205, 45, 230, 70), "black")
ImageDraw.Draw(IMAGE).polygon([(205, 130), (230, 130), (217, 110)], "black")
SCREENSHOT = encode(IMAGE)
# At twice the picture's size, with a row that the picture does not show.
TREE = """<hierarchy><node package="com.acme.clock" scrollable="true" bounds="[0,0][480,640]">
<node text="Alarm" class="android.widget.CheckBox" clickable="true" checked="true" bounds="[20,80][300,160]"/>
<node content-desc="More&#10;options" clickable="true" bounds="[400,80][470,150]"/>
<node resource-id="com.acme.clock:id/btn_share" clickable="true" bounds="[400,205][470,275]"/>
<node text="hunter2" hint="Password" password="true" focused="true" clickable="true" bounds="[20,360][460,440]"/>
<node text="Covered" clickable="true" bounds="[20,560][460,700]"/>
</node></hierarchy>"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, policy = tmp_path_factory.mktemp("elements"), tiny_policy(elements=True, max_answer_tokens=2)
    save_checkpoint(folder / "checkpoint", policy)
    line = log_line(goal=GOAL, action=click(60, 60).to_json(), elements=None, hierarchy="s.xml")
    log = write_log(folder / "log", line, image=IMAGE)
    log.with_name("s.xml").write_text(TREE)
    (step,) = ingest(folder / "data", log)
    with packaged(folder / "checkpoint") as model:
        mlflow.pyfunc.save_model(folder / "model", **model | {"code_paths": None})
    served, stored = mlflow.pyfunc.load_model(str(folder / "model")), Screenshots((folder / "data",))
    return SimpleNamespace(folder=folder, policy=policy, step=step, stored=stored, served=served)


@pytest.fixture
def prompts(monkeypatch):
    """The text of each prompt that any policy is given."""
    texts, make = [], Policy.prompts

    def watched(policy, questions):
        found = make(policy, questions)
        texts.extend(policy.tokens.decode(each.ids[: -len(policy.tokens.after_text)]) for each in found)
        return found

    monkeypatch.setattr(Policy, "prompts", watched)
    return texts


@pytest.mark.slow
def test_every_route_gives_the_prompt_of_training(made, prompts, command, tmp_path):
    checkpoint, log, elements = made.folder / "checkpoint", made.folder / "log", read_elements(TREE, SCREENSHOT)
    made.policy.prompts([Question.of(made.step, made.stored)])
    command("act", "--model", checkpoint, "--screenshot", log / "s.png", "--goal", GOAL, "--hierarchy", log / "s.xml")
    load_agent(checkpoint)(Observation(SCREENSHOT, GOAL, elements=elements))
    made.served.predict([{"screenshot": SCREENSHOT, "goal": GOAL, "elements": elements}])
    audits_row = RowFormat().request(Question.of(made.step, made.stored))[1]()
    for row in (audits_row, audits_row | {"elements": elements}):
        body = json.dumps({"dataframe_records": [row]})
        invocations(body, "application/json", made.served, made.served.metadata.get_input_schema())
    phone = SimpleNamespace(screenshot=lambda: SCREENSHOT, hierarchy=TREE.encode)
    with AgentChoice(model=str(checkpoint)).connected(Runtime(cache_dir=str(tmp_path / "cache"))) as ask:
        Drive(GOAL, phone, ask, 1, confirms=False, on_stop="back", cache=None).run(Recorder(tmp_path / "drives"))
    counts = export(checkpoint, tmp_path / "export", Probe([made.step], made.stored, None), False, min_agreement=1)
    request = Contract(tmp_path / "export").request(SCREENSHOT, GOAL, elements=elements)
    printed = command("steps", made.folder / "data", "--format", "sharegpt", "--dialect", "compact", "--elements")[1]
    row = json.loads(printed.splitlines()[-1])
    others = [request["messages"][0]["content"][1]["text"], row["messages"][0]["content"].removeprefix("<image>")]

    assert [*prompts, *others] == [prompts[0]] * 10
    labels = [line.partition("@")[0].strip() for line in prompts[0].splitlines() if "@" in line]
    assert labels == ["Alarm (on)", "More options", "share", "Password (typing)", "page (scrolls)"]
    assert counts["same_text"] == 1


@pytest.mark.slow
def test_a_served_model_needs_ocr_answers_without_elements_and_refuses_bad_ones(made, prompts):
    bare = {"screenshot": SCREENSHOT, "goal": GOAL}
    made.served.predict([bare, bare | {"elements": json.dumps(read_elements(TREE, SCREENSHOT))}])
    assert [("Alarm" in text.partition("Goal")[0], "(on)" in text) for text in prompts] == [(True, False), (True, True)]
    with pytest.raises(mlflow.MlflowException, match=r"elements\[0\]: box"):
        made.served.predict(bare | {"elements": '[{"bounds": "[0,0][9,9]"}]'})
    with pytest.raises(mlflow.MlflowException, match=r"give predict\(\[row\]\)"):
        made.served.predict(bare | {"elements": read_elements(TREE, SCREENSHOT)})
    assert "rapidocr==" in (made.folder / "model/requirements.txt").read_text()


def test_a_model_that_reads_no_elements_takes_any():
    seen = Observation(SCREENSHOT, GOAL, elements=[{"bounds": "[0,0][9,9]"}])
    agent = load_agent(ROOT / "tests/released/checkpoint-1")
    assert agent(seen) == agent(Observation(SCREENSHOT, GOAL))


def test_the_contract_tells_that_a_node_under_a_later_one_is_not_listed():
    icon = Element(Box(200, 40, 235, 75), "More", clickable=True, described=True)

    def is_listed(*tree):
        return "More" in [entry.text for entry in listing(tree, IMAGE)]

    cover, page = Element(Box(150, 30, 240, 90), clickable=True), Element(Box(0, 0, 240, 200), clickable=True)
    assert not is_listed(icon, cover)
    assert all([is_listed(cover, icon), is_listed(icon, page), is_listed(icon, Element(cover.box))])
    sample = json.loads((ROOT / "tests/released/contract-3/contract.json").read_bytes())
    for terms in (prompt_terms(Model(dialect="compact", elements=True)), sample):
        words = " ".join(terms["description"]["elements"])
        assert "a node that can be tapped, covers less than half of the screen, and comes later in the tree" in words


def test_a_path_is_not_taken_for_a_hierarchy():
    with pytest.raises(InputError, match="XML itself"):
        read_elements(ROOT / "s.xml", SCREENSHOT)


def test_an_endpoint_is_sent_the_list_if_asked(tmp_path):
    sent = []
    with scripted(lambda exchange: (sent.append(json.dumps(exchange.body)), exchange.say("back"))) as url:
        for flag in (False, True):
            choice = AgentChoice(endpoint=url, model="ours", dialect="compact", elements=flag)
            with choice.connected(Runtime(cache_dir=str(tmp_path))) as ask:
                ask(Observation(SCREENSHOT, GOAL, elements=read_elements(TREE, SCREENSHOT)))
    assert ["Alarm (on)" in body for body in sent] == [False, True]
