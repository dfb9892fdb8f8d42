"""The stages that run a model, as one process of one or of many does them. None of this needs DVC or MLflow."""

from faithful_agent.config.params import Params
from faithful_agent.engine.course import Log, Venue
from faithful_agent.engine.memory import if_out_of_memory
from faithful_agent.policy.base_model import pin
from faithful_agent.stages import predict
from faithful_agent.stages.rft import stage as rft
from faithful_agent.stages.sft import stage as sft
from faithful_agent.store import workspace as ws
from faithful_agent.store.digest import digest


def run_model_stage(name: str, params: Params, log: Log) -> None:
    def venue(**inputs: object) -> Venue:
        code = ws.FINGERPRINTS / f"{name}.json"
        files = {"steps": ws.OUTPUTS["ingest"], "traps": ws.OUTPUTS["perturb"], "code or libraries": code}
        hashes = {what: digest(file) for what, file in files.items() if file.exists()}
        return Venue(params.runtime, log, ws.RESUME / name, {**hashes, **inputs})

    plot = ws.PLOTS / f"{name}.csv"
    with if_out_of_memory("the model does not fit; free the GPU, or choose a smaller model.name"):
        match name.split("@"):
            case ["sft"]:
                place = venue(model=pin(params.model).model_dump(), thoughts=digest(ws.THOUGHTS))
                sft.run(params.model, params.sft, ws.DATASETS, ws.THOUGHTS, ws.CHECKPOINTS["sft"], plot, place)
            case ["rft"]:
                start = ws.CHECKPOINTS["sft"]
                out, place = ws.CHECKPOINTS["rft"], venue(sft=digest(start))
                if params.rft.preset == "continued_sft":
                    sft.go_on(params.rft, params.rft.steps, ws.DATASETS, ws.THOUGHTS, start, out, plot, place)
                else:
                    rft.run(params.rft, ws.DATASETS, start, out, plot, place)
            case ["predict", which]:
                model = ws.CHECKPOINTS.get(which) or params.model
                log(0, predict.run(model, params.predict, params.runtime, ws.tested_datasets(), ws.ANSWERS[which]))
