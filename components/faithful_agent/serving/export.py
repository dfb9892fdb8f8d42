"""A checkpoint as a folder that stock transformers or vLLM loads, checked against the answers that were gated."""

import gc
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from peft import PeftModel
from torch import Tensor

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.matching import matches
from faithful_agent.core.progress import say, track
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import DemoSource, Ingest
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.core.store.files import new_folder
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.engine.architectures import architecture_of
from faithful_agent.engine.base_model import TINY, local_folder
from faithful_agent.engine.checkpoint import BUNDLED_BASE, base_of, is_whole, settings_of, weights_of
from faithful_agent.engine.loading import adjust, best_device, load_policy_agent, read_base, working_precision
from faithful_agent.engine.tokens import Tokens
from faithful_agent.serving.contract import CONTRACT, Contract, prompt_terms

_MOST_PROMPT_TOKENS = 8192
_VLLMS_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


@dataclass(frozen=True)
class Probe:
    steps: Sequence[Step]
    screenshots: Screenshots
    gated: Mapping[str, ParsedAnswer] | None  # the answers that the gate scored; without them the checkpoint is asked


@contextmanager
def probe_for(checkpoint: Path, count: int, runtime: Runtime) -> Iterator[Probe]:
    """The steps on which an export is checked: the workspace's test steps, or else the demo phone's."""
    datasets = tuple(dataset for dataset in paths.DATASETS if DATASET.path(dataset).exists())
    if steps := _some_test_steps(datasets, count):
        stored = [read_predictions(file) for file in paths.ANSWERS.values() if file.exists()]
        weights, ids = weights_of(checkpoint), {step.id for step in steps}
        gated = next((each.answers for each in stored if each.weights == weights and ids <= each.answers.keys()), None)
        yield Probe(steps, Screenshots(datasets), gated)
        return
    say("There are no test steps here, so the export is checked on the demo phone's screens.")
    with TemporaryDirectory() as scratch:
        demo = (Path(scratch, "demo"),)
        ingest_sources(Ingest(sources=[DemoSource(train_phones=0, validation_phones=0)]), runtime, demo[0])
        yield Probe(_some_test_steps(demo, count), Screenshots(demo), None)


def _some_test_steps(datasets: tuple[Path, ...], count: int) -> list[Step]:
    return sorted(read_steps(*datasets, split="test"), key=lambda step: draw("export", step.id))[:count]


def export(checkpoint: Path, out: Path, probe: Probe, adapter_only: bool, min_agreement: float) -> dict[str, int]:
    """Returns the check's counts. An export that fails the check leaves nothing."""
    if adapter_only and is_whole(checkpoint):
        raise InputError("this model was tuned in full and has no adapter; export it without --adapter")
    steps, screenshots, gated = probe.steps, probe.screenshots, probe.gated
    if gated is None:
        answers = load_policy_agent(checkpoint).answer(
            [Question.of(step, screenshots) for step in steps], "ask the model"
        )
        gated = {step.id: answer for step, answer in zip(steps, answers, strict=True)}
    with _filling(out) as folder:
        terms = _write(checkpoint, folder, adapter_only)
        CONTRACT.write(folder, **terms)
        gc.collect()  # one copy of the weights at a time
        exported = stock_answers(folder, terms, steps, screenshots)
        differing = [step.id for step in steps if not _agree(exported[step.id], gated[step.id], step)]
        counts = {
            "steps": len(steps),
            "same_action": len(steps) - len(differing),
            "same_text": sum(exported[step.id].text == gated[step.id].text for step in steps),
        }
        if differing and terms["dtype"] == "bfloat16":  # where batched and single decoding break near ties differently
            gc.collect()
            again = [step for step in steps if step.id in differing]
            exported = stock_answers(folder, terms, again, screenshots, preferred=gated)
            differing = [step.id for step in again if not _agree(exported[step.id], gated[step.id], step)]
            counts["near_ties"] = len(again) - len(differing)
        if (agreeing := len(steps) - len(differing)) < min_agreement * len(steps):
            raise InputError(
                f"the export acts as the checkpoint on only {agreeing} of {len(steps)} steps (not on "
                f"{', '.join(differing[:3])}), so nothing was written. Merging rounds the weights: try --adapter, "
                "or accept it with --min-agreement"
            )
        CONTRACT.write(folder, **terms, check=counts)
    return counts


def serve_command(folder: Path) -> str:
    """For vLLM. With an adapter it takes the base model's processor and template, and allows a rank of only 16."""
    terms, words = CONTRACT.read(folder), ["vllm", "serve", str(folder)]
    if terms["kind"] == "adapter":
        base, rank = terms["base_model"], json.loads((folder / "adapter_config.json").read_bytes())["r"]
        is_bundled = (folder / BUNDLED_BASE).is_dir()
        words[2:] = [str(folder / BUNDLED_BASE)] if is_bundled else [base["name"], "--revision", base["revision"]]
        allowed = min((each for each in _VLLMS_RANKS if each >= rank), default=rank)
        words += ["--enable-lora", "--lora-modules", f"{folder}={folder}", "--max-lora-rank", str(allowed)]
        words += ["--chat-template", str(folder / "chat_template.jinja")]
        words += ["--mm-processor-kwargs", json.dumps(terms["image"]["processor_options"])]
    if longest := terms.get("max_model_len"):  # vLLM would reserve keys for the whole context, 36 GiB for Qwen3-VL
        words += ["--max-model-len", str(longest)]
    return shlex.join(words)


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """A folder that exists stays in place, since it may be a mount point or where the user's shell stands."""
    whole = out / ".export" if out.exists() else out
    with new_folder(whole) as scratch:
        yield scratch
    if whole != out:
        for part in sorted(whole.iterdir(), key=lambda part: part == CONTRACT.path(whole)):  # the contract last
            part.rename(out / part.name)
        whole.rmdir()


def _write(checkpoint: Path, folder: Path, adapter_only: bool) -> dict[str, Any]:
    """Write the weights, and a processor and generation config that need no further option. Returns the contract."""
    base, settings = base_of(checkpoint), settings_of(checkpoint)
    dtype = working_precision(base, best_device(), training=False)
    model, processor = read_base(base, dtype)
    adjust(processor, settings, checkpoint)
    tokens = Tokens(processor, model, configured("dialect", settings.dialect))
    image_options = architecture_of(model.config).image_options(processor, base.max_pixels)
    images = processor.image_processor
    processor.image_processor = type(images).from_dict(images.to_dict() | image_options)
    model.generation_config = transformers.GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=False,
        max_new_tokens=settings.max_answer_tokens,
        eos_token_id=list(tokens.stops),
        pad_token_id=processor.tokenizer.pad_token_id,
        suppress_tokens=tokens.banned,
    )
    origin = {"name": settings.name, "revision": settings.revision}
    if adapter_only and (base.name in TINY or local_folder(base)):  # which nobody else could fetch
        origin = {"name": BUNDLED_BASE, "revision": None}
        model.save_pretrained(folder / BUNDLED_BASE)
        processor.save_pretrained(folder / BUNDLED_BASE)
    processor.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)
    if is_whole(checkpoint):
        model.save_pretrained(folder)
    elif adapter_only:
        for file in checkpoint.glob("adapter_*"):
            (folder / file.name).write_bytes(file.read_bytes())
    else:
        adapted: Any = PeftModel.from_pretrained(model, checkpoint, torch_device="cpu")
        adapted.merge_and_unload().save_pretrained(folder)
    image: dict[str, Any] = {"max_pixels": settings.max_pixels, "processor_options": image_options}
    if adapter_only and "size" in image_options and hasattr(images, "merge_size"):
        image["client_shrinks_to_multiples_of"] = images.patch_size * images.merge_size
    return {
        "weights": weights_of(checkpoint),
        "kind": "adapter" if adapter_only else "merged",
        "base_model": origin,
        "dtype": str(dtype).removeprefix("torch."),
        **prompt_terms(settings),
        "image": image,
        "generation": {"max_tokens": settings.max_answer_tokens, "stop_ids": tokens.stops, "banned_ids": tokens.banned},
        "max_model_len": _longest_request(model, settings),
        "reserved_text": sorted(text for text in processor.tokenizer.get_added_vocab() if len(text) > 1),
    }


def _longest_request(model: Any, settings: Model) -> int:
    """In tokens. No model that we size spends one on fewer than 28 by 28 pixels."""
    needed = settings.max_pixels // 28**2 + _MOST_PROMPT_TOKENS + settings.max_answer_tokens
    return min(needed, getattr(model.config.get_text_config(), "max_position_embeddings", needed))


def _agree(exported: ParsedAnswer, gated: ParsedAnswer, step: Step) -> bool:
    """Two right answers agree. Two that do not parse agree only word for word."""
    if gated.action is None:
        return exported.text == gated.text
    return exported.action == gated.action or (matches(exported.action, step) and matches(gated.action, step))


# Asking an export as a client would: from its files and its contract, with none of our model code.

_NEAR_TIE = 0.25  # in log-probability: two steps of bf16 at a usual logit, between 16 and 32


def stock_answers(
    folder: Path,
    terms: Mapping[str, Any],
    steps: Sequence[Step],
    screenshots: Screenshots,
    preferred: Mapping[str, ParsedAnswer] | None = None,
) -> dict[str, ParsedAnswer]:
    """Near ties go the way of a `preferred` answer. So it comes back if each of its tokens is about the likeliest."""
    classes: Any = transformers
    load, base = partial(classes.AutoModelForImageTextToText.from_pretrained, use_kernels=False), terms["base_model"]
    if terms["kind"] == "merged":
        model = load(folder, dtype=terms["dtype"])
    else:
        source = folder / BUNDLED_BASE if (folder / BUNDLED_BASE).is_dir() else base["name"]
        model = PeftModel.from_pretrained(load(source, revision=base["revision"], dtype=terms["dtype"]), folder)
    model = model.to(best_device()).eval()
    processor = classes.AutoProcessor.from_pretrained(folder)
    generation = classes.GenerationConfig.from_pretrained(folder)
    contract, answers = Contract(folder), {}
    for step in track(steps, "check the export"):
        screenshot = screenshots.path(step.screenshot).read_bytes()
        history = [action.to_json() for action in step.history]
        listed = [element.to_json() for element in step.listed]
        request = contract.request(screenshot, step.goal, history, step.instruction, step.can_open, elements=listed)
        inputs = processor.apply_chat_template(
            request["messages"], add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(model.device, model.dtype)
        start = inputs["input_ids"].shape[1]
        leaning = [partial(_lean, processor, start, preferred[step.id].text)] if preferred else []
        with torch.no_grad():
            output = model.generate(
                **inputs, generation_config=generation, logits_processor=classes.LogitsProcessorList(leaning)
            )
        ids = output[0, start:].tolist()
        text = _text(processor, ids)
        read = contract.parse(text, screenshot, cut_off=ids[-1] not in generation.eos_token_id)
        answers[step.id] = ParsedAnswer.from_json(read)
    return answers


def _lean(processor: Any, start: int, wanted: str, ids: Tensor, logits: Tensor) -> Tensor:
    """Of the tokens that tie for the best, the likeliest that goes on with `wanted` wins, or a stop at its end."""
    so_far, (values, tokens) = ids[0, start:].tolist(), logits[0].topk(8)
    before = _text(processor, so_far)
    for token in tokens[values >= values[0] - _NEAR_TIE].tolist():
        text = _text(processor, [*so_far, token])
        goes_on = text != before and wanted.startswith(text.lstrip().rstrip("\ufffd"))  # a token may split a letter
        if goes_on or text.strip() == wanted:
            return logits.index_fill(1, tokens.new_tensor([token]), values[0] + 1)
    return logits


def _text(processor: Any, ids: Sequence[int]) -> str:
    return str(processor.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))
