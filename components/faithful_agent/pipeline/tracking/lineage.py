"""Where a model came from: the commit, DVC's hashes, each stage's run and episodes, and who else met its test set."""

import hashlib
import os
from collections.abc import Iterable

from ruamel.yaml import YAML

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.identity import marks_of
from faithful_agent.core.progress import say
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_table
from faithful_agent.core.store.files import digest
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import git, head
from faithful_agent.pipeline.tracking.runs import StageRun

EPISODES = "episodes.txt"

_SAMPLE = 256  # marks of test steps; a tag holds 5,000 characters in any MLflow


def tag_output(run: StageRun, stage: str) -> None:
    """Mark a run with its output's hash, by which a later pipeline run that reuses the output finds it."""
    run.tag(output_hash=digest(paths.OUTPUTS[stage]))
    if image := os.environ.get("FAITHFUL_AGENT_IMAGE_ID"):
        run.tag(image=image)


def tag_dataset(run: StageRun) -> None:
    """Before the run gets any file, so that `erase` knows whose data its files may show."""
    if paths.OUTPUTS["ingest"].exists():
        run.tag(dataset=digest(paths.OUTPUTS["ingest"]))


def record_episodes(run: StageRun) -> None:
    """What the dataset that this run has made holds, as hashes."""
    episodes = {step.episode_id for step in read_table(paths.RECORDED, outline=True)}
    run.backlog.add_file(run.run_id, EPISODES, "\n".join(sorted(map(episode_mark, episodes))).encode())


def episode_mark(episode_id: str) -> str:
    return hashlib.sha256(episode_id.encode(errors="replace")).hexdigest()[:16]


def lineage(run: StageRun) -> dict[str, str]:
    """Tags for the run that registers a version, which gets the parameters and dvc.lock too."""
    tags = _commit_tags()
    run.attach_recipe(run.run_id)
    if paths.LOCK.exists():
        for stage, locked in YAML(typ="safe").load(paths.LOCK)["stages"].items():
            if stage not in ("fingerprint", "register"):
                tags |= {f"dvc/{out['path']}": out["md5"] for out in locked.get("outs", [])}
    for stage, output in paths.OUTPUTS.items():
        if stage != "register" and output.exists() and (makers := run.search(stage=stage, output_hash=digest(output))):
            tags[f"run/{stage.replace('@', '.')}"] = makers[0].info.run_id
    return tags


def _commit_tags() -> dict[str, str]:
    """A model that passed is not held up for git, and is never called clean unless git said so."""
    try:
        changes = git("status", "--porcelain", "--untracked-files=normal", "--", ".", ":!dvc.lock", ":!reports")
        return {"git_commit": head(), "git_dirty": str(bool(changes)).lower()}
    except (InputError, TransientError) as error:
        say(f"warning: the version's commit is recorded as unknown, since {error}")
        return {"git_commit": "unknown", "git_dirty": "unknown"}


def record_try(run: StageRun, weights: str, test_steps: Iterable[Step]) -> set[str]:
    """Tag the run with the weights and with a sample of the test set, and return that.

    The sample is the lowest hashes, so two test sets that share more than about 1% of their steps share some of it.
    """
    sample = sorted({mark for step in test_steps if step.is_recorded for mark in marks_of(step)})[:_SAMPLE]
    run.tag(weights=weights, test_sample=" ".join(sample))
    return set(sample)


def count_tries(run: StageRun, weights: str, test_steps: Iterable[Step]) -> int:
    """Record this try, and count the models that were scored on any of these steps. An ablation's end at `evaluate`."""
    sample = record_try(run, weights, test_steps)
    earlier = [each.data.tags for stage in ("evaluate", "register") for each in run.search(stage=stage)]
    tried = {
        tags["weights"]
        for tags in earlier
        # The first release kept no sample, so its tries cannot be ruled out.
        if "weights" in tags and ("test_sample" not in tags or sample.intersection(tags["test_sample"].split()))
    }
    return len({weights, *tried})
