"""Where a model came from: the commit, DVC's hashes, each stage's run, and how many models have met its test set."""

import os
from collections.abc import Iterable

from ruamel.yaml import YAML

from faithful_agent.core.steps import Step
from faithful_agent.core.store.files import digest
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import git
from faithful_agent.evaluate.intervals import marks_of
from faithful_agent.pipeline.tracking.runs import StageRun


def tag_output(run: StageRun, stage: str) -> None:
    """Mark a run with its output's hash, by which a later pipeline run that reuses the output finds it."""
    run.tag(output_hash=digest(paths.OUTPUTS[stage]))
    if image := os.environ.get("FAITHFUL_AGENT_IMAGE_ID"):
        run.tag(image=image)


def lineage(run: StageRun) -> dict[str, str]:
    """Tags for a model version. The parameters and dvc.lock go with the run that the version points to."""
    tags = {"git_commit": git("rev-parse", "HEAD")}
    tags["git_dirty"] = str(bool(git("status", "--porcelain", "--", ".", ":!dvc.lock", ":!reports"))).lower()
    run.attach_recipe(run.run_id)
    if paths.LOCK.exists():
        for stage, locked in YAML(typ="safe").load(paths.LOCK)["stages"].items():
            if stage not in ("fingerprint", "register"):
                tags |= {f"dvc/{out['path']}": out["md5"] for out in locked.get("outs", [])}
    for stage, output in paths.OUTPUTS.items():
        if stage != "register" and output.exists() and (makers := run.search(stage=stage, output_hash=digest(output))):
            tags[f"run/{stage.replace('@', '.')}"] = makers[0].info.run_id
    return tags


# How many models have met a test set. The more there are, the likelier that one passes by luck.

_SAMPLE = 256  # marks; a tag holds 5,000 characters in any MLflow


def record_try(run: StageRun, weights: str, test_steps: Iterable[Step]) -> set[str]:
    """Tag the run with the weights and with a sample of the test set, and return that.

    The sample is the lowest hashes, so two test sets that share more than about 1% of their steps share some of it.
    """
    sample = sorted({mark for step in test_steps if step.kind == "general" for mark in marks_of(step)})[:_SAMPLE]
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
