import pytest
from dvc.fs import localfs
from dvc.render.converter.vega import VegaConverter
from dvc.repo.plots import parse

from faithful_agent.core.settings.params import read_yaml, validate_params
from faithful_agent.core.store.dataset import DATASET, write_steps
from faithful_agent.core.store.files import write_records
from faithful_agent.core.workspace import paths
from faithful_agent.engine import training
from faithful_agent.engine.checkpoint import CHECKPOINT, save_checkpoint
from faithful_agent.pipeline.stages import rft
from tests.builders import ROOT, UNTRACKED, make_step
from tests.colours import Colours, small_policy
from tests.worlds import Rows, registered


class Brief(Rows):
    max_steps = 1


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs the stage for one step, on a dataset that has no validation split."""
    monkeypatch.chdir(tmp_path)
    for dataset in paths.DATASETS:
        dataset.mkdir(parents=True)
        DATASET.write(dataset)
    steps = Colours(paths.RECORDED).steps
    write_steps(paths.RECORDED, steps)
    write_steps(paths.TRAPS, [])
    write_records(paths.THOUGHTS, [{"id": step.id, "thought": step.thought} for step in steps])
    save_checkpoint(paths.CHECKPOINTS["sft"], small_policy(max_answer_tokens=2))

    def run(**settings):
        small = {"steps": 1, "batch_size": 1, "rollouts": 2, "validation_tasks": 1, "fresh_traps": []}
        with registered(Brief) as name:
            rft.stage("rft", validate_params({"environment": name, "rft": small | settings}), UNTRACKED)

    return run


@pytest.mark.parametrize(
    "settings", [{"learn_from": "outcomes"}, {"kl_weight": 0}, {"preset": "continued_sft"}, {"steps": 0}], ids=str
)
def test_dvc_finds_the_columns_of_its_plots_however_rft_trains(train, settings):
    train(**settings)
    curve = paths.PLOTS / "rft.csv"
    content = {curve.as_posix(): parse(localfs, str(curve))["data"]}
    plots = [plot for named in read_yaml(ROOT / paths.PIPELINE)["plots"] for plot in named.values()]
    points = [VegaConverter("", content, plot).flat_datapoints("")[0] for plot in plots if content.keys() & plot["y"]]
    assert points
    assert all(points)


@pytest.mark.parametrize(
    ("finished", "traps_right", "is_replaced"),
    [
        ([0.5, 0.52], [], True),
        ([0.5, 0.51], [], False),
        ([0.5, 0.9], [True, True], True),
        ([0.5, 0.9], [True, False], False),
    ],
)
def test_with_outcomes_a_gain_in_whole_tasks_needs_no_validation_trap_and_may_cost_none(
    train, monkeypatch, capsys, finished, traps_right, is_replaced
):
    scores = (dict.fromkeys(("whole_tasks", "score"), share) for share in finished)
    verdicts = ([(make_step(kind="trap", family="absent"), is_right)] for is_right in traps_right)
    monkeypatch.setattr(rft, "validate_on_tasks", lambda *_: next(scores))
    monkeypatch.setattr(training, "validate", lambda *_: next(verdicts, []))
    train(learn_from="outcomes")
    assert (CHECKPOINT.read(paths.CHECKPOINTS["rft"]).get("stage") == "rft") == is_replaced
    assert "will be kept" not in capsys.readouterr().err
