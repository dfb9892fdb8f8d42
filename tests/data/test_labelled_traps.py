import pytest

from faithful_agent import Observation, Recorder
from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box
from faithful_agent.core.identity import marks_of
from faithful_agent.core.matching import matches
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.store.dataset import trained_families
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.store.screenshots import Screenshots, encode
from faithful_agent.data.stored import to_line
from faithful_agent.evaluate.comparison import unlearnt
from faithful_agent.evaluate.gate import failures, rate_checks, size_checks
from faithful_agent.evaluate.report.evaluation import Verdict, write_report
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.stages import review
from tests.builders import ROWS, annotate, click, ingest, log_line, perturb, picture, write_log

SHADE = click(200, 700).to_json() | {"target": [0, 600, 400, 800]}


def lines(split):
    own = {
        "plain": {},
        "gone": {"goal": "Turn on NFC", "action": BACK.to_json(), "trap": "Absent"},
        "covered": {"goal": "Close this", "action": click(200, 240).to_json(), "trap": "popup"},
    }
    own["covered"]["also_right"] = [BACK.to_json(), SHADE, click(200, 340).to_json()]
    return [log_line(episode=f"{split}-{name}", split=split, **keys) for name, keys in own.items()]


@pytest.fixture
def steps(tmp_path):
    log = write_log(tmp_path / "log", *lines("train"), *lines("test"))
    return ingest(tmp_path / "recorded", log, drop_near_duplicates=False)


def test_a_labelled_step_is_a_trap_that_accepts_its_other_actions(steps, tmp_path):
    _, gone, covered = steps[:3]
    assert (gone.id, gone.kind, gone.family, gone.target_gone) == ("log/train-gone/0", "trap", "labelled-absent", True)
    assert [each.target for each in covered.also_right] == [None, Box(0, 600, 400, 800), ROWS[2].box]
    assert all(matches(action, covered) for action in (click(30, 240), BACK, click(5, 610), click(30, 340)))
    assert not matches(click(200, 140), covered)
    assert not covered.target_gone
    assert trained_families(tmp_path / "recorded") == ["labelled-absent", "labelled-popup"]
    assert unlearnt(steps, marks_of(gone)) == [step for step in steps if step.goal != gone.goal]


def test_it_is_the_same_step_through_an_export_and_a_stored_dataset(steps, tmp_path):
    exported = write_log(tmp_path / "again", *(to_line(step, "s.png") for step in steps))
    for source in (exported, tmp_path / "recorded"):
        assert ingest(tmp_path / "copy", source, drop_near_duplicates=False) == steps


def test_it_gets_a_thought_and_no_edit(steps, tmp_path):
    made, _ = perturb(tmp_path / "recorded", tmp_path / "traps", rates={"occlusion": 1}, control_rate=1)
    assert {step.origin for step in made} == {"log/train-plain/0", "log/test-plain/0"}
    datasets = tmp_path / "recorded", tmp_path / "traps"
    thoughts, _ = annotate(datasets, tmp_path)
    assert {step.id for step in steps[:3]} <= thoughts.keys()
    review.run(datasets, tmp_path / "thoughts.jsonl", tmp_path / "review.html", tmp_path / "card.md")
    assert "log/train-gone/0" in (tmp_path / "review.html").read_text()
    assert "| labelled-popup traps | 1 | 0 | 1 |" in (tmp_path / "card.md").read_text()


def test_it_is_scored_and_gated_by_family(steps, tmp_path):
    test, families = steps[3:], trained_families(tmp_path / "recorded")
    given = zip(test, (click(200, 140), click(200, 140), click(5, 610)), strict=True)
    made = Predictions(None, {step.id: ParsedAnswer("", "", action) for step, action in given}, {}, [])
    results = Results(test, {"rft": made}, families, [], "strict")
    figures = results.summary("rft")
    assert {name: each["sr"] for name, each in figures["families"].items()} == dict(zip(families, (0, 1), strict=True))
    expected = {"trap_sr": 0.5, "under_abstention": 0.5, "trap_grounding": 1, "paired_sr": None, "blind_action": None}
    assert {name: figures[name] for name in expected} == expected
    assert any(each.startswith("trap_sr/labelled-absent") for each in failures(rate_checks(figures, Gate())))
    assert {each.name: each.value for each in size_checks(test, families, Gate())}["trap_steps/labelled-popup"] == 1
    write_report(tmp_path / "index.html", Verdict("Run"), results, Screenshots((tmp_path / "recorded",)), {})
    assert "labelled-absent" in (tmp_path / "index.html").read_text().split("Trap SR on labelled traps")[1][:900]


@pytest.mark.parametrize(("split", "families"), [("train", []), ("test", ["labelled-absent"])])
def test_generated_traps_are_gated_only_if_some_are_tested(tmp_path, split, families):
    ingest(tmp_path / "out", write_log(tmp_path / "log", lines(split)[1] | {"generated": True}))
    assert trained_families(tmp_path / "out") == families


def test_the_recorder_writes_both_keys(tmp_path):
    with Recorder(tmp_path / "log").episode() as episode:
        episode.add(Observation(encode(picture()), "Close this"), {"action": "back"}, trap="popup", also_right=[SHADE])
    (step,) = ingest(tmp_path / "out", tmp_path / "log")
    assert (step.trap, [each.to_json() for each in step.also_right]) == ("popup", [SHADE])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"trap": True}, "names no family"),
        ({"trap": "a/b"}, "names no family"),
        ({"also_right": ["back"]}, "also_right 1: an action is an object"),
        ({"also_right": [click(900, 9).to_json()]}, "also_right 1: the point 900, 9 is off"),
        ({"also_right": [SHADE | {"target": [0, 0, 9, 9]}]}, "also_right 1: the target .* does not hold"),
    ],
)
def test_a_bad_label_is_refused_with_its_place(tmp_path, keys, cause):
    with pytest.raises(InputError, match=f"steps.jsonl.*1: .*{cause}"):
        ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(**keys)))
