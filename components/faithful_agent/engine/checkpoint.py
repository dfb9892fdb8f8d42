"""A checkpoint: a stock peft adapter or whole model, and `checkpoint.json` with its base and the way to prompt it."""

from pathlib import Path
from typing import TYPE_CHECKING

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.model import Model
from faithful_agent.core.store.files import digest, new_folder
from faithful_agent.core.store.formats import Format
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.engine.base_model import local_folder, pin

if TYPE_CHECKING:  # reading a checkpoint's settings must not wait for torch
    from faithful_agent.engine.policy import Policy

CHECKPOINT = Format("checkpoint", version=3)
SHARD_SIZE = "4GB"  # an MLflow server stores a whole upload before it replies
BUNDLED_BASE = "base"  # a registered model carries a base that came from a folder, which others cannot reach


def save_checkpoint(folder: Path, policy: "Policy", **details: object) -> None:
    with new_folder(folder) as scratch:
        if policy.adapter is None:
            policy.model.save_pretrained(scratch, max_shard_size=SHARD_SIZE)
            policy.processor.save_pretrained(scratch)
        else:
            policy.adapter.peft_config["default"].base_model_name_or_path = policy.settings.name
            policy.adapter.save_pretrained(scratch, save_embedding_layers=False)
            (scratch / "README.md").unlink(missing_ok=True)  # peft's empty model card
        tuning = "full" if policy.adapter is None else "lora"
        if not plugins.is_ours(dialect := plugins.module_of("dialect", policy.settings.dialect)):
            # The same weights under an edited dialect are another model, and must become another version.
            modules = code_fingerprint(dialect)["modules"]
            details["dialect_code"] = {name: found for name, found in modules.items() if not plugins.is_ours(name)}
        CHECKPOINT.write(scratch, model=policy.settings.model_dump(), tuning=tuning, **details, **policy.adjustments)


def is_whole(checkpoint: Path) -> bool:
    """Whether it was tuned in full, and so needs no base."""
    return CHECKPOINT.read(checkpoint).get("tuning") == "full"


def weights_of(checkpoint: Path) -> str:
    """The hash by which predictions and the registry know a checkpoint."""
    return digest(checkpoint, leave_out=BUNDLED_BASE)


def settings_of(checkpoint: Path) -> Model:
    return Model.model_validate(CHECKPOINT.read(checkpoint)["model"])


def base_of(checkpoint: Path) -> Model:
    """The settings that load exactly the weights that the checkpoint's adapter, if it has one, goes on."""
    settings = settings_of(checkpoint)
    if is_whole(checkpoint):
        return settings.model_copy(update={"name": str(checkpoint)})
    if (checkpoint / BUNDLED_BASE).is_dir():
        return settings.model_copy(update={"name": str(checkpoint / BUNDLED_BASE)})
    if pin(settings).revision != settings.revision:
        place = local_folder(settings) or "the hub"
        raise InputError(f"{checkpoint} was trained on other weights than {settings.name} now has in {place}")
    return settings
