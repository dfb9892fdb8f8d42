"""From a REF to a model, and to an agent that answers in this process.

A REF is a hub id, a folder, or `models:/NAME@ALIAS` or `models:/NAME/VERSION` in the registry.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import mlflow
from mlflow.exceptions import MlflowException

from faithful_agent.core.agent import Answer, Observation, question_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.model import FOREIGN_AGENT, Model
from faithful_agent.core.settings.params import ambient_params
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.workspace import paths
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.base_model import TINY, pin
from faithful_agent.engine.checkpoint import CHECKPOINT
from faithful_agent.engine.loading import base_config, load_policy_agent
from faithful_agent.serving.connection import connect, is_outage, patiently
from faithful_agent.serving.contract import CONTRACT
from faithful_agent.serving.packaging import DATA, checkpoint_in


def load_agent(ref: str | PathLike[str]) -> Callable[[Observation], Answer]:
    """The agent of a registry address such as `models:/NAME@champion`, a checkpoint, a model's folder or a hub id."""
    agent, answering = policy_agent(fspath(ref)), Lock()

    def answer(observation: Observation) -> Answer:
        question = question_of(observation, agent.policy.settings.elements)
        with answering:  # sampling swaps the model's layers while it runs
            (given,) = agent.answer([question])
        action = given.action.to_json() if given.action else None
        return Answer(action=action, thought=given.thought, text=given.text)

    return answer


def policy_agent(ref: str) -> PolicyAgent:
    """A stock Qwen3-VL or Qwen3.5 is asked in its own dialect."""
    with resolved(ref, ambient_params(paths.PARAMS).runtime) as found:
        if isinstance(found, Model) and _is_qwen3(found):
            found = found.model_copy(update=FOREIGN_AGENT)
        return load_policy_agent(found)


def _is_qwen3(model: Model) -> bool:
    return model.name not in TINY and bool(base_config(pin(model)).model_type.startswith("qwen3"))


@contextmanager
def resolved(ref: str, runtime: Runtime) -> Iterator[Model | Path]:
    """A base model's settings, or a checkpoint that lasts as long as the block."""
    if ref.startswith("models:/"):
        connect(runtime, create=False)
        with TemporaryDirectory() as scratch, _in_folder(patiently(lambda: _download(ref, scratch), runtime)) as found:
            yield found
    elif (folder := Path(ref).expanduser()).is_dir():
        with _in_folder(folder) as found:
            yield found
    else:
        yield Model(name=ref)


def _in_folder(folder: Path) -> AbstractContextManager[Model | Path]:
    if (folder / "MLmodel").exists():
        return checkpoint_in(folder / "data" / DATA)
    if CONTRACT.path(folder).exists():
        raise InputError(f"{folder} is an export, made for other servers; name the version or checkpoint behind it")
    return nullcontext(folder if CHECKPOINT.path(folder).exists() else Model(name=str(folder)))


def _download(ref: str, scratch: str) -> Path:
    try:
        return Path(mlflow.artifacts.download_artifacts(ref, dst_path=scratch))
    except MlflowException as error:
        if is_outage(error) and "Not a proper models:/ URI" not in error.message:
            raise
        raise InputError(f"cannot get {ref}: {error.message}") from None
