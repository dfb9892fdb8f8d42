import csv
from dataclasses import replace

import pytest

from faithful_agent.core.actions import Action
from faithful_agent.core.store.dataset import read_steps, write_steps
from faithful_agent.core.store.files import write_table
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.comparison import keyed
from faithful_agent.evaluate.report import ablation
from faithful_agent.evaluate.report.ablation import write_ablation
from faithful_agent.evaluate.report.ablation_runs import ALL, PAPER, Run, Trained, scores_of, trials_of
from faithful_agent.evaluate.report.curves import histograms, plots
from faithful_agent.evaluate.results import Results
from tests.agents import results_of
from tests.pipeline.tracking.versions import agent, recorded, store

CURVE = [
    {"step": 0},
    *(
        {"step": step, "near_zero_advantages": step / 4, "grad_norm": 1.0}
        | {"advantage_histogram/-inf_to_0": step / 4, "advantage_histogram/0_to_inf": 1 - step / 4}
        for step in (1, 2, 3)
    ),
]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ablation, "write_plots", lambda *_: None)
    store(recorded())


def run_of(variant, seed, answering):
    results = results_of(paths.TESTED, it=answering)
    answers = results.predictions["it"].answers
    return Run(variant, seed, scores_of(results, answers), keyed(results.steps, answers))


def test_the_papers_table_has_mean_and_spread_by_source_in_three_forms(tmp_path):
    def run(variant, seed, score):
        trained = None if variant == "base" else Trained(score, seconds=2, kept_step=3, curve=CURVE if seed else [])
        return Run(variant, seed, {ALL: {"trap_sr": score}, "r&d|50%": {"grounding": score / 2}}, {}, trained)

    runs = [run("base", None, 0.1), run("sft", None, 0.7)]
    runs += [run("dr_grpo", seed, score) for seed, score in enumerate([0.8, 0.9, 1], 1)]
    runs += [run("sign", seed, score) for seed, score in enumerate([0.6, 0.7], 1)]
    trials = trials_of({"low": 0.5, "middle": 0.8, "high": 0.8})
    lines = write_ablation(tmp_path / "out", runs, Results([], {}, [], [], "strict"), trials).splitlines()
    assert {
        "| all sources | runs | General Type | Grounding | General SR | Trap Type | Trap Grounding | Trap SR |",
        "| base | 1 | - | - | - | - | - | 10.0 |",
        "| dr_grpo | 3 | - | - | - | - | - | 90.0 ± 10.0 |",
        r"| r&d\|50% | runs | General Type | Grounding | General SR | Trap Type | Trap Grounding | Trap SR |",
        "| dr_grpo | 3 | - | 45.0 ± 5.0 | - | - | - | - |",
        "| sign | -20.0 ± 0.0 | - | - | - |",  # less dr_grpo, on the two seeds that both have
        *("| low | 50.0 |  |", "| middle | 80.0 | chosen |", "| high | 80.0 |  |"),
        "These trail the SFT model on validation, so a pipeline run would not keep them: sign-1.",
    } <= set(lines)
    assert {
        r"\multicolumn{8}{l}{\emph{r\&d\textbar{}50\%}} \\",
        r"dr\_grpo & 3 & - & - & - & - & - & 90.0 $\pm$ 10.0 \\",
    } <= set((tmp_path / "out/table.tex").read_text().splitlines())
    with (tmp_path / "out/table.csv").open() as file:
        row = {(each["source"], each["variant"]): each for each in csv.DictReader(file)}["r&d|50%", "dr_grpo"]
    assert (float(row["grounding"]), float(row["grounding_std"]), row["trap_sr"]) == pytest.approx((0.45, 0.05, ""))
    assert {file.name for file in tmp_path.glob("out/*.png")} == {"plot.png", "training.png", "advantages.png"}


def test_a_runs_scores_are_those_of_the_evaluations_breakdown(stored):
    store([replace(step, source="early" if at < 10 else "late") for at, step in enumerate(recorded(30))])
    results = results_of(paths.TESTED, it=agent(removal=7, general=4))
    scores = scores_of(results, results.predictions["it"].answers)
    rows = [row for row in results.table() if row["by"] in ("all", "source") and row["metric"] in PAPER]
    assert [scores[ALL if row["by"] == "all" else row["group"]][row["metric"]] for row in rows] == [
        row["value"] for row in rows
    ]
    assert [each["grounding"] for each in scores.values()] == [26 / 30, 0.6, 1]


def test_histograms_pool_the_first_and_the_last_third_of_each_training():
    edges, shares = histograms([CURVE, CURVE[:2]])
    assert (edges, list(shares.values())) == (["-inf", "0", "inf"], [[0.25, 0.75], [0.5, 0.5]])


def test_the_report_shows_an_action_that_is_wanted_and_never_given(tmp_path):
    rows = [{"step": 1, "actions_given/click": 1, "actions_wanted/click": 1}]
    rows += [rows[0] | {"step": 2, "actions_wanted/click": 0.5, "actions_given/swipe": 0, "actions_wanted/swipe": 0.5}]
    write_table(tmp_path / "rft.csv", rows)
    (drawn,) = plots({"rft": tmp_path / "rft.csv"}).values()
    assert ("click (75%)" in drawn, "swipe (25%)" in drawn) == (True, True)


def test_each_run_is_paired_with_its_start_and_with_the_first_variant_of_its_seed(stored):
    missed = {("sft", None): 20, ("guae", 0): 0, ("grpo", 0): 30, ("guae", 1): 10, ("grpo", 1): 10}
    runs = [run_of(*key, agent(removal=count)) for key, count in missed.items()]
    text = write_ablation(paths.ABLATION, runs, results_of(paths.TESTED))
    rows = [line.strip("| ").split(" | ") for line in text.partition("| Run |")[2].splitlines()[2:-2]]
    assert [(row[0], row[1], row[2].split()[0], *row[-2:]) for row in rows] == [
        ("guae-0", "sft", "+20.0", "20", "0"),
        ("grpo-0", "sft", "-10.0", "0", "10"),
        ("guae-1", "sft", "+10.0", "10", "0"),
        ("grpo-1", "sft", "+10.0", "10", "0"),
        ("grpo-0", "guae-0", "-30.0", "0", "30"),
        ("grpo-1", "guae-1", "+0.0", "0", "0"),
    ]


def test_a_gain_in_the_choice_of_recovery_is_told_from_one_in_holding_back(stored):
    traps = [replace(step, target_gone=step.kind == "trap") for step in read_steps(paths.TRAPS)]
    write_steps(paths.TRAPS, traps)
    agents = {"sft": agent(Action("wait"), removal=20), "guae": agent(), "grpo": agent(removal=20)}
    runs = [run_of(name, None if name == "sft" else 0, each) for name, each in agents.items()]
    text = write_ablation(paths.ABLATION, runs, results_of(paths.TESTED))
    headings, _, *rows = (line.strip("| ").split(" | ") for line in text[text.index("| Run |") :].splitlines()[:4])
    shown = [[row[headings.index(name)].split()[0] for name in ("Paired SR", "Held back")] for row in rows]
    assert shown == [["+20.0", "+0.0"], ["+0.0", "-20.0"]]
