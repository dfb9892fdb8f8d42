"""What RFT asks, with scripted answers, and the stage on the real demo phone."""

import json
from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME, ParsedAnswer
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.workspace import paths
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.method import rft
from faithful_agent.method.curriculum import Curriculum, State
from faithful_agent.method.groups import Group
from faithful_agent.method.reward.terms import Reward
from faithful_agent.pipeline.wiring import call_stage
from tests.builders import UNTRACKED, ingest, make_step, perturb
from tests.colours import Colours, small_policy


def answered(step, *actions):
    rewards = [Reward(float(action == step.action), {}, action == step.action) for action in actions]
    return Group(step, [ParsedAnswer("", "", action) for action in actions], rewards, [])


def test_a_task_follows_its_worst_parsed_answer_and_gives_way_to_a_new_one_when_it_ends(tmp_path):
    task = Colours(tmp_path)
    curriculum = Curriculum(task.steps, Rft(steps=12, batch_size=2, recovery_share=0.5), replay=task.replay)
    state, histories, seeds = curriculum.start([]), [], []
    for number, parses in enumerate([True, True, True, False, True], 1):
        batch = curriculum.batch(state, number)
        histories.append(batch[0].history)
        seeds.append(state.episodes[0].seed)
        groups = [answered(step, None, *([BACK, HOME] if parses else [None])) for step in batch]
        assert [group.family for group in groups] == ["recovery", "general"]
        state = State.from_json(json.loads(json.dumps(curriculum.after(state, number, groups).to_json())))
    assert histories[2] in ((BACK, HOME), (HOME, BACK))
    assert [len(history) for history in histories] == [0, 1, 2, 0, 0]
    assert [seeds.count(seed) for seed in seeds] == [3, 3, 3, 1, 1]


def test_the_validation_of_the_start_aims_the_first_batch():
    steps = [make_step(index=at, screenshot=f"{at}.png") for at in range(400)]
    steps[::10] = [replace(step, kind="trap", family="removal") for step in steps[::10]]
    validated = [(replace(step, episode="v"), step.kind == "general" or step.index % 20 == 0) for step in steps[:200]]
    curriculum = Curriculum(steps, Rft(uniform_share=0.25, batch_size=16))
    blind, aimed = ([s.kind for s in curriculum.batch(curriculum.start(seen), 1)] for seen in ([], validated))
    assert blind.count("trap") < 6 < 11 < aimed.count("trap")


def test_another_seed_gives_other_steps_fresh_traps_and_tasks():
    steps = [make_step(index=at, screenshot=f"{at}.png") for at in range(100)]
    traps = [replace(step, kind="trap", family="absent") for step in steps]

    def drawn(seed):
        curriculum = Curriculum(
            traps,
            Rft(seed=seed, steps=12, batch_size=16, uniform_share=0.25, recovery_share=0.2),
            renew=lambda stored, seed: [replace(step, goal=str(seed)) for step in stored],
            replay=lambda seed, _: replace(steps[0], goal=str(seed)),
        )
        own, *_, fresh = batch = curriculum.batch(curriculum.start([]), 1)
        return [step.id for step in batch], fresh.goal, own.goal

    assert drawn(0) == drawn(0)
    assert all(one != other for one, other in zip(drawn(0), drawn(1), strict=True))


def test_the_stage_asks_fresh_traps_and_own_states_and_heeds_exclusions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = {"type": "demo", "train_phones": 3, "validation_phones": 0, "test_phones": 0}
    rates = {"occlusion": 0, "removal": 0, "dead_end": 0, "absent": 1}
    recorded = ingest(paths.RECORDED, source)
    excluded = {f"{step.id}/absent-trap" for step in recorded[::2]}
    paths.EXCLUDED.write_text("\n".join(excluded))
    stored, _ = perturb(paths.RECORDED, paths.TRAPS, excluded, workers=1, rates=rates)
    save_checkpoint(paths.CHECKPOINTS["sft"], small_policy(max_answer_tokens=2))
    asked, sample_groups = [], rft.sample_groups

    def watched(*arguments):
        asked.extend(groups := sample_groups(*arguments))
        return groups

    monkeypatch.setattr(rft, "sample_groups", watched)
    settings = {"steps": 3, "rollouts": 2, "kl_weight": 0}
    shape = {"batch_size": 16, "uniform_share": 0.25, "recovery_share": 0.2}
    params = validate_params({"ingest": {"sources": [source]}, "perturb": {"rates": rates}, "rft": shape | settings})
    call_stage("rft", params, UNTRACKED)

    assert [group.family for group in asked].count("recovery") == pytest.approx(3 * 16 * 0.2, abs=1)
    absent = [group.step for group in asked if group.family == "absent"]
    assert {step.screenshot for step in absent} <= {step.screenshot for step in recorded}
    assert {(step.id, step.goal) for step in absent} - {(step.id, step.goal) for step in stored}
    assert excluded.isdisjoint(step.id for step in absent)
    assert json.loads((paths.PLOTS / "rft.json").read_text())["steps"] == 3
