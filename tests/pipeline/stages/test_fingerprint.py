import json
import os
import shutil

import pytest

from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.workspace import fingerprints
from faithful_agent.pipeline.stages import fingerprint
from tests.builders import ROOT, log_line, write_log

STAGES = {"ingest", "perturb", "annotate", "review", "sft", "rft", "predict", "evaluate", "register"}


@pytest.fixture
def changed(tmp_path, monkeypatch):
    """Runs the stage on a copy of the library, and gives the names of the files that differ from the last run."""
    shutil.copytree(ROOT / "components", tmp_path / "components")
    monkeypatch.setattr(fingerprints, "_ROOT", tmp_path / "components")
    monkeypatch.chdir(tmp_path)
    write_log(tmp_path / "logs" / "week", log_line(hierarchy="../dump.xml"))
    last = {}

    def run(source="logs/week"):
        params = validate_params(
            {"model": {"name": "tiny-random"}, "ingest": {"sources": [{"path": source, "also_read": ["logs"]}]}}
        )
        fingerprint.run(params, tmp_path / "excluded.txt", tmp_path / "prints", tmp_path / "id")
        now = {file.stem: file.read_text() for file in (tmp_path / "prints").iterdir()}
        different = {name for name in now if now[name] != last.get(name)}
        last.update(now)
        return different

    assert run() == STAGES | {"base-model"}
    return run


@pytest.mark.parametrize(
    ("module", "addition", "affected"),
    [
        ("method/advantages", "X = 1", {"rft"}),
        ("core/settings/rft", "X = 1", {"rft"}),
        ("pipeline/stages/sft", "X = 1", {"sft"}),
        ("method/traps/families/goal_shift", "X = 1", {"perturb", "rft"}),
        ("core/dialects/compact", "X = 1", {"sft", "rft", "predict"}),
        ("data/demo/episodes", "X = 1", {"ingest"}),
        ("evaluate/gate", "X = 1", {"review", "register"}),
        ("engine/sampling", "X = 1", {"sft", "rft", "predict"}),
        ("core/actions", "X = 1", STAGES),
        ("core/actions", "# a comment", set()),
        ("core/progress", "X = 1", set()),
    ],
)
def test_a_code_change_marks_just_the_stages_that_import_it(changed, tmp_path, module, addition, affected):
    with (tmp_path / f"components/faithful_agent/{module}.py").open("a") as file:
        print(addition, file=file)
    assert changed() == affected


def test_a_pages_template_and_the_list_of_exclusions_count(changed, tmp_path):
    (tmp_path / "components/faithful_agent/evaluate/report/templates/style.css").write_text("")
    assert changed() == {"review", "register"}
    (tmp_path / "excluded.txt").write_text("log/e/0\n")
    assert changed() == {"perturb"}
    (tmp_path / "excluded.txt").write_bytes("# blurred\r\n\r\n log/e/0  #and so on\r\n".encode("utf-16"))
    assert changed() == set()


def test_the_hash_of_code_is_the_same_under_each_python():
    assert fingerprints._parse("""def f(a):\n    return f"{'.' * a!r:>{a}} é" """).digest == "1cf501ce63e626f1"


def test_a_library_upgrade_marks_the_stages_that_use_it(changed, monkeypatch):
    installed = fingerprints.version
    monkeypatch.setattr(fingerprints, "version", lambda name: "99" if name == "peft" else installed(name))
    assert changed() == {"sft", "rft", "predict", "register"}


def test_sources_count_by_content_not_by_time_or_place(changed, tmp_path):
    os.utime(tmp_path / "logs/week/s.png", (0, 0))
    (tmp_path / "logs/week/.DS_Store").touch()
    assert changed() == set()
    shutil.copytree(tmp_path / "logs", tmp_path / "moved")
    assert changed(str(tmp_path / "moved/week")) == set()
    assert changed("logs/week/steps.jsonl") == set()
    (tmp_path / "logs/week/s.png").write_bytes(b"other")
    assert changed() == {"ingest"}


def test_a_file_that_a_log_points_to_counts_wherever_it_lies(changed, tmp_path):
    (tmp_path / "logs/dump.xml").write_text("<hierarchy/>")
    assert changed() == {"ingest"}


def test_rft_depends_on_just_the_settings_and_exclusions_of_its_fresh_steps(tmp_path):
    def rft(excluded="", **sections):
        (tmp_path / "excluded.txt").write_text(excluded)
        given = {"model": {"name": "tiny-random"}, "runtime": {"cache_dir": str(tmp_path)}}
        given |= {"rft": {"recovery_share": 0.2}, **sections}
        fingerprint.run(validate_params(given), tmp_path / "excluded.txt", tmp_path, tmp_path / "id")
        return (tmp_path / "rft.json").read_text()

    usual, off = rft(), {"fresh_traps": [], "recovery_share": 0}
    assert rft("demo/e/0/dialog-trap", perturb={"rates": {"dialog": 0.5}}) == usual
    assert usual not in (
        rft("demo/e/0/absent-trap"),
        rft(perturb={"recoveries": False}),
        rft(ingest={"sources": [str(tmp_path / "excluded.txt")]}),
    )
    assert rft("demo/e/0/absent-trap", rft=off, perturb={"recoveries": False}) == rft(rft=off)


def test_continued_sft_counts_as_the_code_of_rft(tmp_path):
    given = {
        "model": {"name": "tiny-random"},
        "rft": {"preset": "continued_sft"},
        "runtime": {"cache_dir": str(tmp_path)},
    }
    fingerprint.run(validate_params(given), tmp_path / "excluded.txt", tmp_path, tmp_path / "id")
    assert "faithful_agent.method.sft" in (tmp_path / "rft.json").read_text()


def test_deepspeeds_optimiser_counts_for_both_trainings_and_its_buckets_do_not(tmp_path):
    def prints(**config):
        (tmp_path / "ds.json").write_text(json.dumps(config))
        runtime = {"cache_dir": str(tmp_path), "deepspeed": {"zero": 2, "config": str(tmp_path / "ds.json")}}
        params = validate_params({"model": {"name": "tiny-random"}, "runtime": runtime})
        fingerprint.run(params, tmp_path / "excluded.txt", tmp_path, tmp_path / "id")
        return {stage: (tmp_path / f"{stage}.json").read_text() for stage in STAGES}

    usual = prints()
    assert prints(zero_optimization={"reduce_bucket_size": 1000}, steps_per_print=5) == usual
    for config in ({"optimizer": {"type": "Lion"}}, {"zero_optimization": {"zero_quantized_gradients": True}}):
        assert {stage for stage, found in prints(**config).items() if found != usual[stage]} == {"sft", "rft"}


def test_evaluate_depends_on_what_the_word_match_is_given_also_where_params_lack_those_keys(tmp_path):
    def evaluate(**model):
        given = {"model": {"name": "tiny-random", **model}, "runtime": {"cache_dir": str(tmp_path)}}
        fingerprint.run(validate_params(given), tmp_path / "excluded.txt", tmp_path, tmp_path / "id")
        return (tmp_path / "evaluate.json").read_text()

    assert evaluate() == evaluate(elements=False) not in (evaluate(elements=True), evaluate(show_instruction=True))
