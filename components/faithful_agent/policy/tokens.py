"""Text to ids and back, such that nothing a user writes can become a special token."""

import json
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

_PLACEHOLDER = "\ue000"


class Tokens:
    def __init__(self, processor: Any, model: Any) -> None:
        tokenizer = processor.tokenizer
        chat = processor.apply_chat_template(
            [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _PLACEHOLDER}]}],
            add_generation_prompt=True,
        )
        before, after = chat.split(_PLACEHOLDER)
        self.before_text: str = before
        self.after_text = tuple(tokenizer.encode(after, add_special_tokens=False))

        self._plain = Tokenizer.from_str(
            json.dumps(
                json.loads(tokenizer.backend_tokenizer.to_str())
                | {"added_tokens": [], "truncation": None, "padding": None}
            )
        )
        # The token with which the chat template ends a turn comes first: it is the one that training teaches.
        declared = model.generation_config.eos_token_id
        ends = [self.after_text[0], tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
        self.stops: tuple[int, ...] = tuple(dict.fromkeys(end for end in ends if end is not None))
        # A sampled image placeholder would be taken for an image, and ids past the tokenizer's end spell nothing.
        special = {at for at, token in tokenizer.added_tokens_decoder.items() if token.special}
        unspelt = range(len(tokenizer), model.config.get_text_config().vocab_size)
        self.banned = sorted({*special, model.config.image_token_id, *unspelt}.difference(self.stops))

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._plain.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._plain.decode([token for token in ids if token not in self.stops])
        return text
