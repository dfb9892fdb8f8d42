"""An agent behind an OpenAI-compatible server, or a model of ours behind MLflow's."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question, observation_of
from faithful_agent.core.chat.client import Client
from faithful_agent.core.chat.messages import Reply, fitted, image_part, inert
from faithful_agent.core.geometry import Size
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.settings.model import Model
from faithful_agent.tools.agents.conversation import Conversation

Request = tuple[object, Callable[[], object]]  # JSON that names all that is in the messages, and how to build them

_PATCH = 28  # with such sides Qwen2.5-VL's server has no cause to resize, so its pixels are ours


def sent_size(screen: Size, max_pixels: int, writes_pixels: bool) -> Size:
    return fitted(screen, max_pixels, _PATCH if writes_pixels else 1)


@dataclass(frozen=True)
class ChatFormat:
    """How a question is put to a chat model, and how its reply is read."""

    settings: Model
    writes_pixels: bool
    conversation: Conversation | None  # without one, the prompt is the dialect's
    cache: Path  # keeps what OCR reads

    def request(self, seen: Question) -> Request:
        prompter, sent = self._prompter(seen), self._sent(seen.size)
        dialect = prompter.dialect
        if self.conversation:
            turns = self.conversation.about(seen, dialect, self._sent)
            return [turn.key for turn in turns], lambda: [turn.message() for turn in turns]
        text = inert(prompter.text(seen))
        key = [dialect.system, text, seen.screenshot, sent]
        return key, lambda: dialect.messages(image_part(seen.image(), sent), text)

    def read(self, reply: Reply, seen: Question) -> ParsedAnswer:
        answer = self._prompter(seen).dialect.lenient().parse_answer(reply.text, seen.size)
        return replace(answer, thought=answer.thought or reply.thinking)

    def _prompter(self, seen: Question) -> Prompter:
        prompter = Prompter.of(self.settings, self.cache)
        in_pixels = self.writes_pixels and prompter.dialect.in_pixels
        return replace(prompter, dialect=in_pixels(self._sent(seen.size))) if in_pixels else prompter

    def _sent(self, screen: Size) -> Size:
        return sent_size(screen, self.settings.max_pixels, self.writes_pixels)


class RowFormat:
    """The same for a registered model, which has its own prompt, and reads only the actions of the history."""

    def request(self, seen: Question) -> Request:
        def row() -> object:
            return {
                "screenshot": base64.b64encode(observation_of(seen).screenshot).decode(),
                "goal": seen.goal,
                "history": json.dumps([action.to_json() for action in seen.history]),
                "instruction": seen.instruction or "",
                "can_open": seen.can_open,
                "elements": json.dumps([element.to_json() for element in seen.elements]),
            }

        return seen.key(reads_elements=True), row  # the server does not tell whether its model reads them

    def read(self, reply: Reply, seen: Question) -> ParsedAnswer:
        return ParsedAnswer.from_json(json.loads(reply.text))


@dataclass(frozen=True)
class RemoteAgent:
    client: Client
    format: ChatFormat | RowFormat
    max_tokens: int

    def answer(self, seen: Question) -> ParsedAnswer:
        return self._read(self.client.ask(*self.format.request(seen), self.max_tokens, temperature=0), seen)

    def kept(self, seen: Question) -> ParsedAnswer | None:
        reply = self.client.kept(self.format.request(seen)[0], self.max_tokens, temperature=0)
        return self._read(reply, seen) if reply else None

    def afresh(self, seen: Question) -> ParsedAnswer:
        return self._read(self.client.ask_afresh(self.format.request(seen)[1], self.max_tokens, temperature=0), seen)

    def _read(self, reply: Reply, seen: Question) -> ParsedAnswer:
        if reply.fault == "failed":
            return ParsedAnswer("", "", None, failure=reply.text)
        if reply.fault:
            text = reply.text or reply.thinking
            return ParsedAnswer(text, text, None, cut_off=reply.fault == "cut_off")
        return self.format.read(reply, seen)
