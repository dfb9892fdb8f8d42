"""Plug-ins from a workspace's files. test_pipeline.py has those of an installed package."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import mlflow
import pytest
import torch

from faithful_agent import Observation, load_agent
from faithful_agent.core import parallel, plugins
from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.plugins import REGISTERED
from faithful_agent.core.settings.params import load_params, validate_params
from faithful_agent.core.settings.profiles import switch_profile
from faithful_agent.core.settings.section import configured
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.engine.checkpoint import save_checkpoint, weights_of
from faithful_agent.method.advantages import preset_of
from faithful_agent.method.reward.terms import reward, reward_terms
from faithful_agent.pipeline.runners.lifeline import hold_lifeline
from faithful_agent.pipeline.stages import fingerprint
from faithful_agent.serving.packaging import packaged
from tests.builders import ROOT, ROWS, annotate, click, ingest, log_line, make_step, perturb, write_log
from tests.colours import Colours, small_policy
from tests.example import install_example

TRAP = """
@register_trap(mark="blot", situation="ink covers it", action={"action": "wait"})
def blot(image, box, rng, *, grey: int = 0):
    image.paste((grey,) * 3, box)
    return image
"""
REWARD = """
@register_reward
def brevity(answer, step, *, words: int = 4):
    return min(words / len(answer.thought.split()), 1)
"""
ESTIMATOR = """
@register_estimator
def centred(rewards, *, scale: float = 1):
    return scale * (rewards - rewards.mean(dim=1, keepdim=True))
"""
READER = """
@register_reader("*.taps")
def taps(path, *, goal: str = "Tap"):
    for step, line in enumerate(path.read_text().splitlines()):
        action = {"action": "click", "coordinate": [int(number) for number in line.split()]}
        yield {"episode": path.stem, "step": step, "goal": goal, "screenshot": "s.png", "action": action}
"""
DIALECT = """
@register_dialect
class Terse:
    def prompt(self, goal, history, size, instruction, can_open):
        return goal

    def write(self, thought, action, size):
        return action.get("button") or "%d %d" % tuple(action["coordinate"])

    def read(self, text, size):
        if text.isalpha():
            return "", {"action": "system_button", "button": text}
        return "", {"action": "click", "coordinate": [int(number) for number in text.split()]}
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plugins, "_files", {})
    yield
    forget_plugins()


def forget_plugins():
    for key in [key for key, plugin in REGISTERED.items() if not plugins.is_ours(plugin.module)]:
        del REGISTERED[key]


def write(name, code):
    imports = "".join(f"from faithful_agent import {each}\n" for each in re.findall(r"@(register_\w+)", code))
    Path(name).write_text(imports + code)
    return name


def using(code, **sections):
    return validate_params({"plugins": [write("mine.py", code)], **sections})


@pytest.mark.slow
def test_a_trap_gets_controls_and_thoughts_also_on_other_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    rates = dict.fromkeys(plugins.names("trap"), 0) | {"blot": 1}
    settings = using(TRAP, perturb={"rates": rates, "control_rate": 1, "plugins": {"blot": {"grey": "90"}}}).perturb
    datasets = tmp_path / "recorded", tmp_path / "traps"
    ingest(datasets[0], write_log(tmp_path / "logs", log_line()))
    (trap, control), _ = perturb(*datasets, workers=2, **settings.model_dump())
    assert (trap.id, trap.action, trap.situation) == ("log/e/0/blot-trap", Action("wait"), "ink covers it")
    assert Screenshots(datasets).image(trap.screenshot).getpixel(ROWS[0].box.centre) == (90, 90, 90)
    assert (control.kind, control.action) == ("control", click(200, 140))
    forget_plugins()
    assert " blot " in annotate(datasets, tmp_path)[0][trap.id]["thought"]


def test_a_reward_term_takes_its_weight_from_ours():
    rft = using(REWARD, rft={"rewards": {"brevity": 0.1}, "plugins": {"brevity": {"words": 2}}}).rft
    earned = reward(ParsedAnswer("", "So I tap Wi-Fi.", click(200, 140)), make_step(), reward_terms(rft))
    assert (earned.terms, earned.total) == ({"match": 1, "consistency": 1, "brevity": 0.5}, pytest.approx(0.95))


def test_an_estimator_is_a_preset():
    rft = using(ESTIMATOR, rft={"preset": "centred", "plugins": {"centred": {"scale": 4}}}).rft
    assert preset_of(rft).advantages(torch.tensor([[0.0, 1.0]])).tolist() == [[-2, 2]]


def test_a_result_that_would_spoil_a_training_is_refused_by_name():
    code = REWARD.replace("min(", "max(") + ESTIMATOR.replace("scale *", "float('nan') *")
    rft = using(code, rft={"preset": "centred", "rewards": {"brevity": 0.1}}).rft
    with pytest.raises(InputError, match="the reward 'brevity' gave 4"):
        reward(ParsedAnswer("", "tap", BACK), make_step(), reward_terms(rft))
    with pytest.raises(InputError, match="the estimator 'centred' must give a finite tensor"):
        preset_of(rft).advantages(torch.zeros(1, 2))


def test_a_reader_gives_steps_and_a_file_that_it_fails_on_is_a_bad_record(tmp_path):
    settings = {"plugins": {"taps": {"goal": "Look around"}}}
    using(READER, ingest=settings)
    write_log(tmp_path / "logs").unlink()
    (tmp_path / "logs/monday.taps").write_text("10 20\n30 40\n")
    steps = ingest(tmp_path / "out", tmp_path / "logs", **settings)
    assert [(step.id, step.goal, step.action) for step in steps] == [
        ("log/monday/0", "Look around", click(10, 20)),
        ("log/monday/1", "Look around", click(30, 40)),
    ]
    (tmp_path / "logs/tuesday.taps").write_text("10 20\nthirty\n")
    with pytest.raises(InputError, match=r"tuesday.taps: the reader 'taps' failed \(ValueError"):
        ingest(tmp_path / "out", tmp_path / "logs", **settings)


def test_a_reader_that_exits_fails_the_command_and_stores_nothing(command, tmp_path):
    code = READER.replace("    for step,", "    raise SystemExit(0)\n    for step,")
    Path("params.yaml").write_text((ROOT / "params.yaml").read_text().replace("plugins: []", "plugins: [mine.py]"))
    write("mine.py", code)
    write_log(tmp_path / "logs").rename(tmp_path / "logs/monday.taps")
    status, _, said = command("ingest", "logs", "--out", "out")
    assert (status, "mine.py, line 5: taps ended the program by sys.exit(0)" in said) == (2, True), said
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("code", "call"),
    [
        (
            REWARD,
            lambda: reward(ParsedAnswer("", "So.", BACK), make_step(), {"": (1, configured("reward", "brevity"))}),
        ),
        (ESTIMATOR, lambda: configured("estimator", "centred").advantages(None)),
        (DIALECT, lambda: configured("dialect", "terse").parse_answer("Back", make_step().size)),
    ],
    ids=["reward", "estimator", "dialect"],
)
def test_an_exit_in_any_kind_is_an_error_but_not_the_one_that_sigterm_causes(code, call):
    hook = "import sys\nEXITS = []\n"
    using(hook + re.sub(r"(?m)^( +)(return .*)", r"\1[stop() for stop in EXITS]\n\1\2", code))
    sys.modules["plugin_mine"].EXITS[:] = [sys.exit]
    with pytest.raises(InputError, match=r"mine\.py, line \d+: \w+ ended the program"), plugins.exits_refused():
        call()
    hold_lifeline()
    sys.modules["plugin_mine"].EXITS[:] = [lambda: signal.raise_signal(signal.SIGTERM)]
    with pytest.raises(SystemExit, match="143"), plugins.exits_refused():
        call()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@pytest.mark.slow
def test_so_is_the_exit_of_a_trap_on_another_core(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    rates = dict.fromkeys(plugins.names("trap"), 0) | {"blot": 1}
    settings = using(TRAP.replace("return image", "raise SystemExit"), perturb={"rates": rates}).perturb
    ingest(tmp_path / "recorded", write_log(tmp_path / "logs", log_line()))
    with pytest.raises(InputError, match="blot ended the program"):
        perturb(tmp_path / "recorded", tmp_path / "traps", workers=2, **settings.model_dump())


def test_a_table_that_nobody_reads_is_no_fault_of_a_plug_in():
    reading, writing = os.pipe()
    os.close(reading)
    code = "import rich\nfrom faithful_agent.core.plugins import exits_refused\nexits_refused()(rich.print)('A')"
    done = subprocess.run([sys.executable, "-c", code], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_dialect_in_the_docs_reads_what_it_writes_and_nothing_else():
    section = (ROOT / "docs/development.md").read_text("utf-8").split("### Dialects")[1]
    (code,) = re.findall(r"(?s)```python\n(.*?)```", section)
    using(code, model={"dialect": "plain"})
    dialect, size = configured("dialect", "plain"), make_step().size
    parsed = dialect.parse_answer(dialect.render_answer("So.", click(10, 20), size), size)
    assert (parsed.thought, parsed.action) == ("So.", click(10, 20))
    for text in ("", "So.\n[", dialect.render_answer("Off the screen.", click(10, 9000), size)):
        assert dialect.parse_answer(text, size).action is None


@pytest.mark.slow
def test_a_registered_model_keeps_the_dialect_that_it_learnt(tmp_path):
    using(DIALECT)
    task, policy = Colours(tmp_path), small_policy(dialect="terse")
    task.train(policy, Sft(learning_rate=0.02, batch_size=2, epochs=40))
    save_checkpoint(tmp_path / "checkpoint", policy)
    with packaged(tmp_path / "checkpoint") as arguments:
        mlflow.pyfunc.save_model(tmp_path / "model", **arguments)
    blue = task.stored.path(task.steps[1].screenshot)
    seen = Observation(blue.read_bytes(), task.steps[1].goal)

    using(DIALECT.replace('"button": text', '"button": "Back"'))
    assert [load_agent(ref)(seen).action for ref in ("model", "checkpoint")] == [HOME.to_json(), BACK.to_json()]

    save_checkpoint(tmp_path / "again", policy)
    assert weights_of(tmp_path / "again") != weights_of(tmp_path / "checkpoint")  # so it would be another version

    Path("mine.py").unlink()
    ask = "import mlflow, sys; row = {'screenshot': open(sys.argv[1], 'rb').read(), 'goal': sys.argv[2]}; "
    ask += "print(*mlflow.pyfunc.load_model('model').predict(row).action)"
    served = subprocess.run([sys.executable, "-c", ask, blue, seen.goal], capture_output=True, check=True)
    assert json.loads(served.stdout.splitlines()[-1]) == HOME.to_json()


@pytest.mark.parametrize(
    ("code", "sections", "stages"),
    [
        (TRAP, {"perturb": {"rates": {"blot": 0.5}}}, {"perturb"}),
        (TRAP, {}, set()),
        (REWARD, {"rft": {"rewards": {"brevity": 0.1}}}, {"rft"}),
        (ESTIMATOR, {"rft": {"preset": "centred"}}, {"rft"}),
        (READER, {"ingest": {"plugins": {"taps": {"goal": "Look"}}}}, {"ingest"}),
        (DIALECT, {"model": {"name": "tiny-random", "dialect": "terse"}}, {"sft", "rft", "predict"}),
    ],
    ids=["trap", "unused", "reward", "estimator", "reader", "dialect"],
)
def test_an_edit_marks_just_the_stages_that_use_it(code, sections, stages):
    def prints(code):
        params = using(code, **{"model": {"name": "tiny-random"}} | sections)
        fingerprint.run(params, Path("excluded.txt"), Path("prints"), Path("id"))
        return {(file.stem, file.read_text()) for file in Path("prints").iterdir()}

    before = prints(code)
    assert prints(code + "# a comment\n") == before
    assert {stage for stage, _ in prints(code + "X = 1\n") - before} == stages


@pytest.mark.parametrize(
    ("code", "sections", "message"),
    [
        ("def (", {}, "the plug-in mine.py cannot be used: SyntaxError"),
        (TRAP + "import no_such_library", {}, "mine.py cannot be used: ModuleNotFoundError"),
        ("raise SystemExit", {}, "mine.py cannot be used: SystemExit"),
        ("X = 1", {}, "mine.py cannot be used: it registers nothing"),
        (TRAP + TRAP, {}, "mine.py cannot be used: the trap 'blot' is registered already"),
        (ESTIMATOR.replace("centred", "gspo"), {}, "mine.py cannot be used: the estimator 'gspo' is"),
        (ESTIMATOR.replace("centred", "continued_sft"), {}, "'continued_sft' needs another name"),
        (DIALECT.replace('"button": text', '"button": "Home"'), {}, "does not read Back as it writes it"),
        (TRAP, {"perturb": {"rates": {"blott": 1}}}, "perturb: unknown trap 'blott'; did you mean 'blot'"),
        (TRAP, {"perturb": {"rates": {"blot": 2}}}, "perturb.rates.blot: .* less than or equal to 1"),
        (
            TRAP,
            {"perturb": {"plugins": {"blot": {"gray": 1}}}},
            "plugins.blot: unknown key 'gray'; did you mean 'grey'",
        ),
        (TRAP, {"perturb": {"plugins": {"blot": {"grey": "dark"}}}}, "plugins.blot.grey: .* valid integer"),
        (TRAP, {"rft": {"plugins": {"blot": {}}}}, "rft: plugins.blot: no estimator or reward plug-in"),
        (READER.replace(' = "Tap"', ""), {}, "give the reader's setting 'goal' a default"),
        (TRAP.replace(" = 0", ""), {"perturb": {"rates": {"blot": 1}}}, "perturb: plugins.blot.grey: Field required"),
        (REWARD, {"rft": {"rewards": {"brevity": 0.2}}}, "above 5/7"),
    ],
    ids=lambda value: "",
)
def test_what_is_broken_doubled_or_misspelt_is_refused_by_name(code, sections, message):
    with pytest.raises(InputError, match=message):
        using(code, **sections)


def test_two_files_cannot_share_a_name_and_a_missing_one_is_named():
    with pytest.raises(InputError, match=r"b\.py cannot be used: the trap 'blot' is registered already, by plugin_a"):
        validate_params({"plugins": [write("a.py", TRAP), write("b.py", TRAP)]})
    with pytest.raises(InputError, match=r"the plug-in c\.py is no Python file"):
        validate_params({"plugins": ["c.py"]})


def test_a_file_that_its_author_has_imported_too_is_not_doubled(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    import_module(write("tried_out.py", ESTIMATOR).removesuffix(".py"))
    assert preset_of(validate_params({"plugins": ["tried_out.py"], "rft": {"preset": "centred"}}).rft).kl == "loss"


def test_what_a_plugin_uses_of_ours_counts_however_it_is_imported():
    for use in ("from faithful_agent import guae", "import faithful_agent as ours\nestimate = ours.guae"):
        using(ESTIMATOR + use)
        assert "faithful_agent.method.advantages" in code_fingerprint("plugin_mine")["modules"]


def test_a_profile_switch_keeps_a_plugins_rate():
    params = shutil.copy(ROOT / "params.yaml", Path("params.yaml"))
    text = params.read_text().replace("plugins: []", f"plugins: [{write('mine.py', TRAP)}]")
    params.write_text(text.replace("    occlusion:", "    blot: 0.5\n    occlusion:"))
    params.write_text(switch_profile(params, ROOT / "profiles", "smoke")[0])
    assert load_params(params).perturb.rate("blot") == 0.5


@pytest.mark.slow
def test_a_package_is_followed_through_its_own_imports_and_named_when_broken(tmp_path):
    def run(**variables):
        code = "import faithful_agent.core.workspace.fingerprints as f; "
        code += "print(f.code_fingerprint('faithful_agent.core.parallel', {'estimator': ['rloo']}))"
        done = subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)
        return done.stdout + done.stderr

    installed, package = install_example(tmp_path / "site"), tmp_path / "site/faithful_example"
    (package / "tools.py").write_text("import rich")
    (package / "rloo.py").write_text((package / "rloo.py").read_text() + "from . import tools\n")
    found = run(**installed)
    assert [name in found for name in ("example.rloo", "example.tools", "'rich'", "example.smudge")] == [1, 1, 1, 0]
    assert run(**{plugins.MOUNTED: json.dumps({"faithful_example.rloo": str(package)})}) == found
    (package / "tools.py").write_text("1 / 0")
    assert "the plug-in faithful_example.rloo cannot be used: ZeroDivisionError" in run(**installed)
