from dataclasses import replace

from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.store.dataset import read_steps, write_steps
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.comparison import keyed
from faithful_agent.evaluate.report.ablation import MEASURES, Run, write_ablation
from tests.agents import results_of
from tests.pipeline.tracking.versions import agent, recorded, store


def test_the_table_has_mean_and_spread_and_only_what_was_measured(tmp_path):
    scores = [("sft", 0.7), ("guae", 0.8), ("grpo", 0.5), ("guae", 0.9), ("grpo", 0.5), ("guae", 1)]
    runs = [
        Run(variant, seed, dict.fromkeys(MEASURES) | {"trap_sr": score}, {}, seconds=seed, kept_sft=seed == 4)
        for seed, (variant, score) in enumerate(scores)
    ]
    lines = write_ablation(tmp_path / "out", runs, None).splitlines()
    assert [lines[0], *lines[2:5]] == [
        "| Variant | runs | Trap SR | training seconds |",
        "| sft | 1 | 70.0 | 0.0 |",
        "| guae | 3 | 90.0 ± 10.0 | 3.0 ± 2.0 |",
        "| grpo | 2 | 50.0 ± 0.0 | 3.0 ± 1.4 |",
    ]
    assert lines[-1].endswith("have its figures: grpo-4.")
    assert Image.open(tmp_path / "out/plot.png").getextrema()[0] == (0, 255)


def test_each_run_is_paired_with_its_start_and_with_the_first_variant_of_its_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(recorded())
    missed = {("sft", None): 20, ("guae", 0): 0, ("grpo", 0): 30, ("guae", 1): 10, ("grpo", 1): 10}

    def run(variant, seed):
        results = results_of(paths.TESTED, it=agent(removal=missed[variant, seed]))
        return Run(variant, seed, dict.fromkeys(MEASURES), keyed(results.steps, results.predictions["it"].answers))

    text = write_ablation(paths.ABLATION, [run(*key) for key in missed], results_of(paths.TESTED))
    rows = [line.strip("| ").split(" | ") for line in text.partition("| Run |")[2].splitlines()[2:-2]]
    assert [(row[0], row[1], row[2].split()[0], *row[-2:]) for row in rows] == [
        ("guae-0", "sft", "+20.0", "20", "0"),
        ("grpo-0", "sft", "-10.0", "0", "10"),
        ("guae-1", "sft", "+10.0", "10", "0"),
        ("grpo-1", "sft", "+10.0", "10", "0"),
        ("grpo-0", "guae-0", "-30.0", "0", "30"),
        ("grpo-1", "guae-1", "+0.0", "0", "0"),
    ]


def test_a_gain_in_the_choice_of_recovery_is_told_from_one_in_holding_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(recorded())
    traps = [replace(step, target_gone=step.kind == "trap") for step in read_steps(paths.TRAPS)]
    write_steps(paths.TRAPS, traps)
    agents = {"sft": agent(Action("wait"), removal=20), "guae": agent(), "grpo": agent(removal=20)}
    results = results_of(paths.TESTED, **agents)
    runs = [
        Run(name, None if name == "sft" else 0, dict.fromkeys(MEASURES), keyed(results.steps, given.answers))
        for name, given in results.predictions.items()
    ]
    text = write_ablation(paths.ABLATION, runs, results)
    headings, _, *rows = (line.strip("| ").split(" | ") for line in text[text.index("| Run |") :].splitlines()[:4])
    shown = [[row[headings.index(name)].split()[0] for name in ("Paired SR", "Held back")] for row in rows]
    assert shown == [["+20.0", "+0.0"], ["+0.0", "-20.0"]]
