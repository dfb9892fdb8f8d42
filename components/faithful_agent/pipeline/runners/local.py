"""Run one stage in this process, inside an MLflow run, and one at a time."""

import os

from faithful_agent.core.errors import InputError
from faithful_agent.core.plugins import exits_refused
from faithful_agent.core.settings.params import Params
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.pipeline.wiring import Logger, call_stage

STAGES = ("fingerprint", *paths.OUTPUTS)
_WITH_A_MODEL = ("sft", "rft", "predict")
_TORCHRUN = "TORCHELASTIC_RUN_ID"


def check_stage(name: str) -> None:
    if name not in STAGES:
        raise InputError(f"unknown stage {name!r}; the stages are {', '.join(STAGES)}")


def run_stage(name: str, params: Params) -> None:
    if _TORCHRUN in os.environ and os.environ["RANK"] != "0":  # the first alone locks and tracks
        if name.partition("@")[0] in _WITH_A_MODEL:
            from faithful_agent.pipeline.runners.rank import Reporter

            _work_with_model(name, params, Reporter())
        return
    # DVC's own lock goes with DVC's process, and a stage whose DVC was killed may still be cleaning up.
    with exclusive(paths.LOCKS / name, f"another run of {name}"):
        _track(name, params)


def _track(name: str, params: Params) -> None:
    if name == "fingerprint":
        from faithful_agent.pipeline.stages import fingerprint

        fingerprint.run(params, paths.EXCLUDED, paths.FINGERPRINTS, paths.RUN_ID)
        return

    from faithful_agent.pipeline.tracking.lineage import record_episodes, tag_dataset, tag_output
    from faithful_agent.pipeline.tracking.parent import attach_rollouts, recipe_of
    from faithful_agent.pipeline.tracking.runs import stage_run

    if name in paths.CHECKPOINTS:
        # Asked here, and not by the stage, so that training does not depend on the gate's thresholds.
        from faithful_agent.pipeline.stages.register import check_test_size

        check_test_size(params.registration, paths.TESTED)

    section = name.partition("@")[0]
    sections = ("model", section) if name in ("sft", "predict@base") else (section,)
    settings = {each: values for each, values in params.tracked().items() if each in sections}
    with stage_run(name, settings, params.runtime, recipe_of(params)) as tracked:
        if name != "ingest":
            tag_dataset(tracked)
        with exits_refused():  # inside the run, so that it ends as failed
            if section in _WITH_A_MODEL:
                _work_with_model(name, params, tracked)
            else:
                call_stage(name, params, tracked)
        tag_output(tracked, name)
        if name == "ingest":
            record_episodes(tracked)
        if name == "rft":
            attach_rollouts(tracked, paths.ROLLOUTS, paths.DATASETS)


def _work_with_model(name: str, params: Params, tracked: Logger) -> None:
    from faithful_agent.pipeline.runners.launcher import launch, needs_launching

    if _TORCHRUN in os.environ:
        from faithful_agent.pipeline.runners.rank import joined

        with joined(params):
            call_stage(name, params, tracked)
    elif needs_launching(params):
        launch(name, params, tracked.log)
    else:
        call_stage(name, params, tracked)
