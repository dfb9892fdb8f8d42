"""Text to ids and back, such that nothing a user writes can become a special token."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

from faithful_agent.core.dialect import Dialect

_PLACEHOLDER = "\ue000"


class Tokens:
    def __init__(self, processor: Any, model: Any, dialect: Dialect) -> None:
        tokenizer = processor.tokenizer
        messages = dialect.messages({"type": "image"}, _PLACEHOLDER)
        before, after = processor.apply_chat_template(messages, add_generation_prompt=True).split(_PLACEHOLDER)
        self.before_text: str = before
        self.after_text = tuple(tokenizer.encode(after, add_special_tokens=False))
        self._answer_prefix = " " if after.endswith(":") else ""  # as after SmolVLM's "Assistant:"

        self._whole = tokenizer.backend_tokenizer
        plain = json.loads(self._whole.to_str()) | {"added_tokens": [], "truncation": None, "padding": None}
        self._plain = Tokenizer.from_str(json.dumps(plain))
        self._markers = {text: at for text, at in tokenizer.get_added_vocab().items() if text in dialect.markers}
        # The token with which the chat template ends a turn comes first: it is the one that training teaches.
        declared = model.generation_config.eos_token_id
        ends = [_end_of_turn(processor), tokenizer.eos_token_id]
        ends += declared if isinstance(declared, list) else [declared]
        self.stops: tuple[int, ...] = tuple(dict.fromkeys(end for end in ends if end is not None))
        self.filler = self.stops[0]  # pads a row
        # A sampled image placeholder would be taken for an image, and ids past the tokenizer's end spell nothing.
        special = {at for at, token in tokenizer.added_tokens_decoder.items() if token.special}
        vocabulary = range(model.config.get_text_config().vocab_size)
        barred = {*special, getattr(model.config, "image_token_id", -1), *vocabulary[len(tokenizer) :]}
        self.banned = sorted(at for at in barred - {*self.stops, *self._markers.values()} if at in vocabulary)

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._plain.encode(text, add_special_tokens=False).ids)

    def encode_answer(self, text: str) -> tuple[int, ...]:
        """With the dialect's markers as the model's own tokens, and a stop."""
        text = self._answer_prefix + text
        pieces = re.split(f"({'|'.join(map(re.escape, self._markers))})", text) if self._markers else [text]
        encoded = ([self._markers[piece]] if piece in self._markers else self.encode(piece) for piece in pieces)
        return (*(token for piece in encoded for token in piece), self.stops[0])

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._whole.decode([token for token in ids if token not in self.stops], skip_special_tokens=False)
        return text


def _end_of_turn(processor: Any) -> int | None:
    """The token that follows an answer in a chat, if it is no ordinary text. For GLM it is the user's next tag."""
    turns = [("user", "?"), ("assistant", _PLACEHOLDER), ("user", "?")]
    chat = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]
    following = processor.apply_chat_template(chat).partition(_PLACEHOLDER)[2].lstrip()
    first = next(iter(processor.tokenizer.encode(following, add_special_tokens=False)), None)
    return first if first in processor.tokenizer.added_tokens_decoder else None


# A model that thinks before it answers is asked with its think block closed, so that its thought is in the answer.

_SWITCH = "{%- set enable_thinking = false -%}"
_CLOSER = "{% if add_generation_prompt %}{{ '\\n</think>\\n\\n' }}{% endif %}"


def close_think_block(processor: Any) -> bool:
    """Whether there was one to close. The chat template itself is changed, so an export's server needs no option."""

    def prompt() -> str:
        messages = [{"role": "user", "content": [{"type": "text", "text": "?"}]}]
        return str(processor.apply_chat_template(messages, add_generation_prompt=True))

    if not isinstance(template := processor.chat_template, str):
        return False
    before = prompt()
    processor.chat_template = _SWITCH + template
    if prompt().rstrip().endswith("<think>"):  # as in Qwen3-VL-Thinking, which has no switch
        processor.chat_template = template.removesuffix("\n") + _CLOSER
    if prompt() == before:
        processor.chat_template = template
    return bool(processor.chat_template != template)
