"""fingerprint: write for each stage a file that changes when its code, libraries, sources or base model do.

DVC cannot take dependencies from parameters, and paths into site-packages are not portable. So this stage always
runs, quickly and without torch, and the others depend on its files.
"""

import uuid
from pathlib import Path

from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.settings.fresh import Fresh
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.predict import WholeTasks
from faithful_agent.core.settings.runtime import deciding_config
from faithful_agent.core.store.files import write_bytes, write_json
from faithful_agent.core.workspace.exclusions import read_exclusions
from faithful_agent.core.workspace.experiment import experiment_name, note_start, with_home_sources
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.data.fingerprints import source_fingerprints
from faithful_agent.engine.base_model import pin


def run(params: Params, excluded: Path, out: Path, run_id: Path) -> None:
    known_hashes = params.runtime.cache / "source-hashes.json"
    exclusions = read_exclusions(excluded)
    fresh, tasks = params.fresh(exclusions), params.whole_tasks(params.predict.whole_tasks)
    deepspeed = deciding_config(params.runtime.deepspeed)
    inputs: dict[str, dict[str, object]] = {
        "ingest": {"sources": source_fingerprints(with_home_sources(params.ingest), params.runtime, known_hashes)},
        "perturb": {"excluded": sorted(exclusions)},
        "annotate": {"elements": params.model.elements},
        "sft": {"deepspeed": deepspeed},
        "predict": {"whole_tasks": tasks.model_dump()} if tasks else {},
        "evaluate": params.model.model_dump(include={"elements", "show_instruction"}),
        "rft": {"fresh": fresh.model_dump(), "deepspeed": deepspeed},
        # An experiment registers nothing, so the run that adopts it must judge it again.
        "register": {"experiment": experiment_name() is not None},
    }
    model = pin(params.model)
    write_json(out / "base-model.json", {"name": model.name, "revision": model.revision})
    for stage, used in _plugins_by_stage(params, fresh, tasks).items():
        code = code_fingerprint(f"faithful_agent.pipeline.stages.{stage}", *used)
        write_json(out / f"{stage}.json", {**code, **inputs.get(stage, {})})
    # DVC tells a stage nothing about the run that it belongs to. This is no output, so dvc.lock stays as it is.
    write_bytes(run_id, f"{uuid.uuid4().hex}\n".encode())
    note_start()


def _plugins_by_stage(
    params: Params, fresh: Fresh, tasks: WholeTasks | None
) -> dict[str, list[dict[PluginKind, list[str]]]]:
    dialect, perturb = params.model.plugins_used(), params.perturb
    return {
        "ingest": [params.ingest.plugins_used(), params.ingest.environments_used()],
        "perturb": [{"trap": [*perturb.families(held_out=False), *perturb.families(held_out=True)]}],
        "annotate": [],
        "review": [],
        "sft": [dialect],
        "rft": [dialect, params.rft.plugins_used(), fresh.plugins_used()],
        "predict": [dialect, tasks.plugins_used() if tasks else {}],
        "evaluate": [],
        "register": [],
    }
