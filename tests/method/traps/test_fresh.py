import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.steps import is_second_visit
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.method.traps.fresh import FreshTraps
from faithful_agent.method.traps.making import ordinary_steps
from tests.builders import ingest, log_line, write_log


@pytest.mark.parametrize("family", ["absent", "goal_shift", "occlusion"])
def test_a_fresh_trap_is_new_of_its_kind_and_depends_on_its_seed_alone(demo, tmp_path, family):
    stored = [step for step in read_steps(demo[1], split="train") if step.family == family][:6]
    made = FreshTraps(Perturb(), demo[0], set(), tmp_path)(stored, 1)
    assert FreshTraps(Perturb(), demo[0], set(), tmp_path)(stored[::-1], 1) == made[::-1] != stored[::-1]
    assert [(step.family, step.kind, step.split) for step in made] == [(family, s.kind, "train") for s in stored]
    screenshots = Screenshots((*demo, tmp_path))
    assert all(screenshots.image(step.screenshot).size == step.size for step in made)


def test_none_teaches_back_on_a_second_visit_where_dead_ends_teach_giving_up(demo, tmp_path):
    stored = [step for step in read_steps(demo[1], split="train") if step.family == "absent"]

    def second_visits(params):
        renew = FreshTraps(params.fresh(set()).traps, demo[0], set(), tmp_path)
        return [step for seed in range(3) for step in renew(stored, seed) if is_second_visit(step.history)]

    assert not second_visits(Params())
    assert second_visits(Params(perturb={"rates": {"dead_end": 0}}))


def test_a_test_screen_gives_none(demo, tmp_path):
    with pytest.raises(InputError, match="on a training step"):
        FreshTraps(Perturb(), demo[0], set(), tmp_path)([next(read_steps(demo[1], split="test"))], 1)


def test_a_users_own_trap_stays_as_it_is_and_lends_nothing(tmp_path):
    own = log_line(episode="own", goal="Open Hotspot", trap="popup")
    steps = ingest(tmp_path / "recorded", write_log(tmp_path / "log", log_line(), own))
    (trap,) = (step for step in steps if step.trap)
    assert FreshTraps(Perturb(), tmp_path / "recorded", set(), tmp_path)([trap], 1) == [trap]
    assert [step.episode for step in ordinary_steps(tmp_path / "recorded", None, outline=True)] == ["e"]
