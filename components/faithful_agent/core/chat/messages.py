"""The parts of a chat request, and the reading of its reply."""

import base64
import json
import math
import os
import re
from dataclasses import dataclass
from typing import Any, Literal

from PIL import Image

from faithful_agent.core.errors import redacted
from faithful_agent.core.geometry import Size
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.syntax import plain_thought
from faithful_agent.core.text import storable

MODEL_SERVER = "/invocations"  # how the address of MLflow's ends

# A server would read a user's "<image>" or "<|im_end|>" as the token of that name.
_LIKE_A_TOKEN = re.compile(r"<(?=\S{1,40}>)|\[(?=/?[A-Z_]{3,20}\])")
# Values of `finish_reason`. The first of each is OpenAI's or OpenRouter's, and the rest are other servers'.
_TOO_LONG = ("length", "max_tokens", "model_length")
_BROKE_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
_MODERATED = ("content_filter", "refusal", "sensitive")


@dataclass(frozen=True)
class Reply:
    text: str
    fault: Literal["cut_off", "empty", "failed"] | None = None  # failed: no answer came, and the text says why
    thinking: str = ""  # what a reasoning model wrote before the text


class RequestError(Exception):
    """One request got no answer. It has no status where the connection broke or the reply made no sense."""

    def __init__(self, text: str, status: int | None = None, retry_after: float = 0, is_unreachable: bool = False):
        super().__init__(redacted(text, os.environ))
        self.complaint = f"{self!s:.300}"
        self.status, self.retry_after, self.is_unreachable = status, retry_after, is_unreachable

    @property
    def is_transient(self) -> bool:
        return self.status is None or self.status >= 500 or self.status in (408, 409, 429)

    @property
    def blames_the_question(self) -> bool:
        return self.status in (400, 413, 422) or self.is_forbidden

    @property
    def is_forbidden(self) -> bool:
        """As a moderated input is, and also every input once a key has lost its rights."""
        return self.status in (403, 451)


def inert(text: str) -> str:
    return _LIKE_A_TOKEN.sub("\\g<0>\u200b", text)


def fitted(size: Size, max_pixels: int, multiple: int = 1) -> Size:
    scale = min(math.sqrt(max_pixels / size.box.area), 1)
    return Size(*(max(int(side * scale / multiple), 1) * multiple for side in size))


def image_part(image: Image.Image, size: Size) -> dict[str, object]:
    content = base64.b64encode(encode(image.resize(size, Image.Resampling.BICUBIC))).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{content}"}}


def read_reply(body: Any) -> Reply:
    """Raises ValueError where the body is no chat completion, and `RequestError` where it tells of a failure."""
    try:
        _raise_if_failed(body)
        choice = body["choices"][0]
        content = choice["message"].get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        # Some servers take a tool call out of the text, even where the request names no tools.
        for call in (each["function"] for each in choice["message"].get("tool_calls") or ()):
            arguments = call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])
            text += f'\n<tool_call>\n{{"name": {json.dumps(call["name"])}, "arguments": {arguments}}}\n</tool_call>'
        apart = choice["message"].get("reasoning_content") or choice["message"].get("reasoning")
    except (AttributeError, LookupError, TypeError):
        raise ValueError("the reply is no chat completion") from None
    whole = storable(f"{apart if isinstance(apart, str) else ''}</think>{text}")
    thinking, _, text = (part.strip() for part in whole.rpartition("</think>"))
    thinking = plain_thought(thinking)
    return Reply(text, "cut_off" if choice.get("finish_reason") in _TOO_LONG else None if text else "empty", thinking)


def _raise_if_failed(body: Any) -> None:
    """A provider that fails in mid-answer has sent the status 200 already. What it wrote by then is no answer."""
    choice = (body.get("choices") or [{}])[0]
    ending = choice.get("finish_reason")
    if (error := body.get("error") or choice.get("error")) or ending in _BROKE_OFF:
        code = error.get("code") if isinstance(error, dict) else None
        status = code if isinstance(code, int) and 400 <= code < 600 else None
        raise RequestError(f"the provider failed: {json.dumps(error or ending)}", status)
    if (refusal := (choice.get("message") or {}).get("refusal")) or ending in _MODERATED:
        raise RequestError(f"the provider refused the input: {json.dumps(refusal or ending)}", 422)


def read_usage(body: Any) -> dict[str, int]:
    usage = body.get("usage") if isinstance(body.get("usage"), dict) else {}
    return {name: usage[name] for name in ("prompt_tokens", "completion_tokens") if isinstance(usage.get(name), int)}
