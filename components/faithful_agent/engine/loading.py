"""From settings or a checkpoint to a policy, on the best device at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.progress import say
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.architectures import Architecture, architecture_of, lora_targets, shrink_tile, vision_modules
from faithful_agent.engine.base_model import TINY, local_folder, pin
from faithful_agent.engine.checkpoint import CHECKPOINT, base_of, is_whole, settings_of
from faithful_agent.engine.layers import make_lean
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.screens import VisionCache
from faithful_agent.engine.tiny import build_tiny, tiny_parts
from faithful_agent.engine.tokens import close_think_block
from faithful_agent.engine.vision import embed_patches_linearly, fuse_siglip


def new_policy(model: Model, settings: Sft, runtime: Runtime | None) -> Policy:
    """The base model, ready for its first training."""
    return make_trainable(_load(pin(model), runtime, training=True), settings)


def make_trainable(policy: Policy, settings: Sft) -> Policy:
    if settings.tuning == "full":
        return _unfrozen(policy)
    torch.manual_seed(settings.seed)
    config = LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules=lora_targets(policy.model))
    return _adapted(policy, get_peft_model(policy.model, config))


def trained_policy(checkpoint: Path, runtime: Runtime | None, training: bool = True) -> Policy:
    policy = _load(settings_of(checkpoint), runtime, training, checkpoint)
    if is_whole(checkpoint):
        return _unfrozen(policy) if training else policy
    adapter = PeftModel.from_pretrained(policy.model, checkpoint, is_trainable=training, torch_device="cpu")
    return _adapted(policy, adapter)


def load_policy_agent(
    model: Model | Path, runtime: Runtime | None = None, batch_size: int = PolicyAgent.batch_size
) -> PolicyAgent:
    """A base model or a checkpoint, ready to answer."""
    if isinstance(model, Model):
        base = _load(pin(model), runtime, training=False)
        base.dialect = base.dialect.lenient()  # we have not taught it our exact form
        return PolicyAgent(base, batch_size)
    policy = trained_policy(model, runtime, training=False)
    # In bf16, merging would change answers. A forest merges for itself where that pays.
    if policy.adapter is not None and policy.dtype == torch.float32 and not policy.architecture.shares_prefixes:
        policy.adapter.merge_and_unload()
        policy.adapter = None
    return PolicyAgent(policy, batch_size)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def working_precision(settings: Model, device: torch.device, training: bool) -> torch.dtype:
    """In bf16 an answer depends on the others in its batch, so a CPU answers in fp32, which is cheap enough there."""
    return _precision(settings, device) if training or device.type == "cuda" else torch.float32


def _adapted(policy: Policy, adapter: Any) -> Policy:
    policy.adapter = adapter.eval()
    make_lean(policy.model)
    return policy


def _unfrozen(policy: Policy) -> Policy:
    """The vision tower stays frozen in full tuning too, which lets a screen be encoded once."""
    policy.model.requires_grad_(True)
    for module in vision_modules(policy.model):
        module.requires_grad_(False)
    return policy


def _load(settings: Model, runtime: Runtime | None, training: bool, checkpoint: Path | None = None) -> Policy:
    if runtime and runtime.threads:
        torch.set_num_threads(runtime.threads)
    device = best_device()
    dtype = working_precision(settings, device, training)
    model, processor = read_base(base_of(checkpoint) if checkpoint else settings, dtype)
    adjustments = adjust(processor, settings, checkpoint)
    architecture = architecture_of(model.config)
    for caveat in caveats(architecture):
        say(f"{settings.name} {caveat}.")
    for module in vision_modules(model):
        embed_patches_linearly(module)
        fuse_siglip(module)
        if architecture.mixes_precisions:
            _cast_weights(module, _precision(settings, device))
    if not architecture.mixes_precisions:  # full tuning keeps the embeddings in fp32
        model.get_input_embeddings().register_forward_hook(lambda _, __, embedded: embedded.to(dtype))
    model.requires_grad_(False).eval().to(device)
    cache = VisionCache(runtime.cache / "vision", runtime.vision_cache_gb * 1e9) if runtime else None
    policy = Policy(model, processor, architecture, settings, cache, runtime.cache if runtime else None)
    policy.adjustments = adjustments
    return policy


def adjust(processor: Any, settings: Model, checkpoint: Path | None) -> dict[str, str]:
    """Changes the stock processor, and says how. A checkpoint gets just the changes that it was trained with."""
    wanted = CHECKPOINT.read(checkpoint) if checkpoint else {"think_block": "closed", "tile": "shrunk"}
    made = {}
    if wanted.get("think_block") == "closed" and close_think_block(processor):
        made["think_block"] = "closed"
    if wanted.get("tile") == "shrunk" and shrink_tile(processor, settings.max_pixels):
        made["tile"] = "shrunk"
    return made


def caveats(architecture: Architecture) -> list[str]:
    """What a user should know of a model. Each follows its name."""
    found = []
    if not architecture.shares_prefixes:
        found.append("takes the plain path, which is the slower one: each answer computes its whole prompt")
    if not architecture.sizing:
        found.append("sizes screenshots as its own processor does, whatever model.max_pixels says")
    return found


def _cast_weights(module: torch.nn.Module, dtype: torch.dtype) -> None:
    for weight in module.parameters():  # `module.to` would round RoPE's frequencies too
        weight.data = weight.data.to(dtype)


def _precision(settings: Model, device: torch.device) -> torch.dtype:
    if settings.precision != "auto":
        return torch.bfloat16 if settings.precision == "bf16" else torch.float32
    if device.type == "cuda":
        is_faster = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        cpu = torch.cpu.get_capabilities()
        # Intel's AVX-512 multiplies bf16 more slowly than fp32; there only AMX gains, and virtual machines may hide it.
        is_faster = bool(cpu.get("amx_bf16" if "Intel" in cpu.get("cpu_name", "") else "avx512_bf16"))
    return torch.bfloat16 if is_faster else torch.float32


def read_base(settings: Model, dtype: torch.dtype) -> tuple[Any, Any]:
    """The stock model and its processor."""
    classes: Any = transformers
    classes.logging.disable_progress_bar()
    if settings.name in TINY:
        model, processor = build_tiny(settings.name)
        _cast_weights(model, dtype)
        return model, processor
    base_config(settings)
    source, revision = _address(settings)
    with _fetching(settings):
        processor = classes.AutoProcessor.from_pretrained(source, revision=revision)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise InputError(
                f"{settings.name} has no processor with a chat template; take its instruction-tuned version"
            )
        # Kernels from the hub are code that no fingerprint covers.
        model = classes.AutoModelForImageTextToText.from_pretrained(
            source, revision=revision, dtype=dtype, use_kernels=False
        )
    return model, processor


def base_config(settings: Model) -> Any:
    """Read without the weights. A model that we cannot run is refused."""
    if settings.name in TINY:
        return tiny_parts(settings.name)[0]
    source, revision = _address(settings)
    with _fetching(settings):
        kind = transformers.PreTrainedConfig.get_config_dict(source, revision=revision)[0].get("model_type")
        if kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            config = transformers.AutoConfig.from_pretrained(source, revision=revision)
            if not config.is_encoder_decoder:
                return config
    raise InputError(
        f"{settings.name} has the architecture {kind!r}, which is no decoder-only image-text model of transformers "
        f"{transformers.__version__}. It can still be served, and audited by --endpoint"
    )


@contextmanager
def _fetching(settings: Model) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"{settings.name} needs another library: {' '.join(str(error).split()):.300}") from None
    except OSError as error:  # which transformers makes of every failed download
        reason = str(error.__cause__ or "") or str(error)
        cause = f"cannot load {settings.name} ({reason.splitlines()[0]:.300})"
        if local_folder(settings):
            raise InputError(cause) from None
        raise TransientError(f"{cause}. Check your network and free disk space, and run again") from None


def _address(settings: Model) -> tuple[str, str | None]:
    folder = local_folder(settings)
    return (str(folder), None) if folder else (settings.name, settings.revision)
