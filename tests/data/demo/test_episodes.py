from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import digest
from tests.builders import ingest, perturb


def test_walks_cover_the_actions(demo):
    steps = list(read_steps(demo[0], split="train"))
    assert {step.action.button or step.action.kind for step in steps} == {
        "click",
        "type",
        "swipe",
        "open",
        "terminate",
        "Back",
        "Home",
        "wait",
    }
    assert not any(step.target_guessed for step in steps)


def test_no_screen_is_in_two_splits(demo):
    steps = list(read_steps(*demo))
    assert len({(step.screenshot, step.split) for step in steps}) == len({step.screenshot for step in steps})


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    def build(name, seed):
        source = {"type": "demo", "seed": seed, "train_phones": 2, "validation_phones": 0, "test_phones": 0}
        ingest(tmp_path / name / "recorded", source)
        perturb(tmp_path / name / "recorded", tmp_path / name / "traps")
        return digest(tmp_path / name)

    assert build("first", 1) == build("again", 1) != build("other", 2)
