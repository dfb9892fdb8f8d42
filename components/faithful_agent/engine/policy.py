"""A loaded model with its prompts. SFT, rollouts, evaluation and serving all go through this one renderer."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.settings.model import Model
from faithful_agent.engine.architectures import Architecture
from faithful_agent.engine.attention import IMPLEMENTATION, Layout
from faithful_agent.engine.decoder import Decoder, is_fusable
from faithful_agent.engine.forest import Prompt, Screen
from faithful_agent.engine.screens import Screens, VisionCache
from faithful_agent.engine.tokens import Tokens
from faithful_agent.engine.vision import tower_arguments

_CHARACTERS_PER_TOKEN = 100  # no tokenizer packs more, so longer text is refused without tokenising it

# From a forest's ids, positions, screens and layout to the logits after some of its tokens, or after all.
Pass = Callable[[Tensor, Tensor, Sequence[Screen], Layout, Tensor | None], Tensor]


class Policy:
    def __init__(
        self,
        model: Any,
        processor: Any,
        architecture: Architecture,
        settings: Model,
        cache: VisionCache | None,
        ocr_cache: Path | None = None,
    ) -> None:
        if architecture.shares_prefixes:
            model.set_attn_implementation({"text_config": IMPLEMENTATION})
        self.model = model  # the stock model; `adapter` is peft's wrapper around it, unless it is tuned in full
        self.adapter: Any = None
        self.before_pass: Callable[[], None] = lambda: None
        self.arguments = set(inspect.signature(model.forward).parameters)
        self.processor = processor
        self.adjustments: dict[str, str] = {}  # to the stock processor, which a checkpoint must remember
        self.architecture = architecture
        self.settings = settings
        self._prompter = Prompter.of(settings, ocr_cache)
        self.dialect = self._prompter.dialect
        self.tokens = Tokens(processor, model, self.dialect)
        self.dtype: torch.dtype = model.get_input_embeddings().weight.dtype  # of the computation
        self.device: torch.device = model.device
        if self.device.type == "cuda":  # cuDNN plans anew for each shape, and a forest's shapes never repeat
            torch.backends.cuda.enable_cudnn_sdp(False)
        self._banned = torch.tensor(self.tokens.banned, device=self.device)
        text = model.config.get_text_config()
        self.layers: int = text.num_hidden_layers
        self._context: int = getattr(text, "max_position_embeddings", processor.tokenizer.model_max_length)
        self.screens = Screens(
            model, processor, architecture, settings, self.tokens.before_text, self._prompter.opening, cache
        )

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def prompts(self, questions: Sequence[Question]) -> list[Prompt]:
        """Questions about one screenshot get the very same `Screen`, which is what lets them share its computation."""
        screens = self.screens.of(questions)
        return [self._prompt(*screen, question) for screen, question in zip(screens, questions, strict=True)]

    def look_ahead(self, questions: Sequence[Question]) -> None:
        """Have the host prepare the screens of a later `prompts` while the GPU works. A CPU has no time to spare."""
        if self.device.type != "cpu":
            self.screens.look_ahead(questions)

    def answer_ids(self, thought: str, action: Action, size: Size) -> tuple[int, ...]:
        return self.tokens.encode_answer(self.dialect.render_answer(thought, action, size))

    def read_answer(self, ids: Sequence[int], size: Size) -> ParsedAnswer:
        text = self.tokens.decode(ids).strip()
        if ids[-1] not in self.tokens.stops:
            return ParsedAnswer(text, text, None, cut_off=True)
        return self.dialect.parse_answer(text, size)

    def passes(self, weights: Mapping[str, Tensor] | None = None, is_scoring: bool = False) -> Pass:
        """Good until the next update. `weights` stand in for the model's own of the same names.

        Our decoder always samples. It scores an adapter on a CPU too, and leaves other scoring to the stock modules,
        which DeepSpeed hooks and which give every weight a gradient.
        """
        can_score = self.adapter is not None and self.device.type == "cpu" and isinstance(self.model, PreTrainedModel)
        is_fused = (can_score or not is_scoring) and self.architecture.shares_prefixes and is_fusable(self.model.config)
        snapshot = self._decoder.weights(weights) if is_fused else None

        def run(ids: Tensor, positions: Tensor, screens: Sequence[Screen], layout: Layout, at: Tensor | None) -> Tensor:
            positions = positions if len(positions) == 1 else positions[:, None]
            ids, positions = (each.to(self.device, non_blocking=True) for each in (ids, positions))
            at = None if at is None else at.to(self.device)
            if snapshot:
                self.before_pass()
                return self._decoder.logits(snapshot, ids, positions, screens, layout, at)
            inputs = {
                "input_ids": ids[None],
                "position_ids": positions,
                "logits_to_keep": 0 if at is None else at,
                "layout": layout,
                "use_cache": False,
            }
            return self.logits(inputs | tower_arguments(screens, self.device), weights)[0]

        return run

    @cached_property
    def _decoder(self) -> Decoder:
        """Made at the first pass, when the model has its adapter."""
        return Decoder(self.model, self.dtype)

    def logits(self, inputs: dict[str, Any], weights: Mapping[str, Tensor] | None) -> Tensor:
        """`weights` stand in for the model's own of the same names, in this call alone."""
        self.before_pass()
        with self.autocast():
            if weights:
                output = torch.func.functional_call(self.model, dict(weights), kwargs=inputs)
            else:
                output = self.model(**inputs)
        logits: Tensor = output.logits
        return logits

    def distribution(self, logits: Tensor, temperature: float) -> Tensor:
        """Log-probabilities, [rows, vocabulary], for sampler and trainer alike. It may overwrite `logits`."""
        logits = logits.to(torch.float32, copy=logits.requires_grad)
        if temperature != 1:
            logits = logits.div_(temperature)
        return logits.index_fill_(1, self._banned, -torch.inf).log_softmax(dim=1)

    def autocast(self) -> AbstractContextManager[object]:
        """Trained weights are kept in fp32 for the optimiser; this lets them compute in the model's precision.

        DeepSpeed keeps its own fp32 copy, and on a GPU would switch an autocast off with a warning.
        """
        is_needed = self.dtype == torch.bfloat16 and isinstance(self.model, PreTrainedModel)
        return torch.autocast(self.device.type, self.dtype) if is_needed else nullcontext()

    def _prompt(self, screen: Screen, opening: str, question: Question) -> Prompt:
        """Old history goes first where the prompt would not fit; the image and the goal are never cut."""
        room = self._context - len(screen.ids) - len(self.tokens.after_text) - self.settings.max_answer_tokens
        for text in self._prompter.ever_shorter(question, opening):
            if len(text) <= room * _CHARACTERS_PER_TOKEN and len(ids := self.tokens.encode(text)) <= room:
                return Prompt(screen, ids + self.tokens.after_text)
        without_text = ", or turn model.elements and model.screen_text off" if opening else ""
        raise InputError(
            f"the goal {question.goal[:60]!r} does not fit the model's context of {self._context} tokens; "
            f"shorten it, or lower model.max_pixels or model.max_answer_tokens{without_text}"
        )
