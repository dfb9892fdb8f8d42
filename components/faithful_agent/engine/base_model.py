"""Finding a base model and its exact revision, without importing torch."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.model import Model
from faithful_agent.core.store.files import digest
from faithful_agent.core.workspace import paths

TINY = ("tiny-random", "tiny-random-qwen3-vl", "tiny-random-qwen3.5")  # built on the spot


def local_folder(settings: Model) -> Path | None:
    folder = paths.HOME / Path(settings.name).expanduser()
    return folder if settings.name not in TINY and folder.is_dir() else None


def pin(settings: Model) -> Model:
    """The settings with `revision` fixed: a hub commit, or the hash of a folder's files.

    A model in the hub's local cache keeps its cached revision, so a push to the hub never starts a retraining unasked.
    """
    if settings.name in TINY:
        return settings
    if settings.name.startswith("models:/"):
        raise InputError(f"to train on from {settings.name}, `faithful-agent export` it and name that folder")
    folder = local_folder(settings)
    if folder and not (folder / "config.json").exists():
        raise InputError(f"{folder} is not a model: it has no config.json")
    return settings.model_copy(update={"revision": digest(folder) if folder else _hub_commit(settings)})


def _hub_commit(settings: Model) -> str:
    def config(local_files_only: bool) -> Path:
        return Path(
            hf_hub_download(settings.name, "config.json", revision=settings.revision, local_files_only=local_files_only)
        )

    try:
        try:
            return config(local_files_only=True).parent.name
        except FileNotFoundError:
            return config(local_files_only=False).parent.name
    except (OSError, HFValidationError) as error:
        raise _not_to_be_had(settings.name, error) from None


def _not_to_be_had(name: str, error: Exception) -> Exception:
    # The hub's client words an outage and a refusal alike, as a file that is not in the cache. Only a 4xx is final.
    cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
    status = getattr(getattr(cause, "response", None), "status_code", None)
    reason = f"HTTP {status}" if status else str(cause).partition("\n")[0]
    problem = f"the model {name!r} is neither a folder nor to be had from the Hugging Face hub ({reason})"
    if status == 403:
        return InputError(f"{problem}: your HF_TOKEN may not read it, or a proxy bars it. A folder with a copy will do")
    if isinstance(error, LocalEntryNotFoundError) and (status is None or status >= 500 or status == 429):
        return TransientError(f"{problem}; check your network, and run again")
    return InputError(f"{problem}; check its name and revision, and HF_TOKEN if it is private or gated")
