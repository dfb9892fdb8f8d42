"""An agent behind an OpenAI-compatible server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.chat.client import Client
from faithful_agent.core.chat.messages import fitted, image_part, inert
from faithful_agent.core.geometry import Size
from faithful_agent.core.parallel import on_threads
from faithful_agent.core.progress import track
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.settings.model import Model
from faithful_agent.tools.agents.conversation import Conversation

_PATCH = 28  # with such sides Qwen2.5-VL's server has no cause to resize, so its pixels are ours


def sent_size(screen: Size, max_pixels: int, writes_pixels: bool) -> Size:
    return fitted(screen, max_pixels, _PATCH if writes_pixels else 1)


@dataclass(frozen=True)
class RemoteAgent:
    client: Client
    settings: Model
    writes_pixels: bool
    conversation: Conversation | None  # without one, the prompt is the dialect's
    concurrency: int
    cache: Path  # keeps what OCR reads

    def answer(self, questions: Sequence[Question], title: str) -> list[ParsedAnswer]:
        return list(track(on_threads(self._answer, questions, self.concurrency), title, len(questions)))

    def _answer(self, seen: Question) -> ParsedAnswer:
        prompter = Prompter.of(self.settings, self.cache)
        dialect = prompter.dialect
        if self.writes_pixels and dialect.in_pixels:
            dialect = dialect.in_pixels(self._sent(seen.size))
        request = self._request(seen, replace(prompter, dialect=dialect))
        reply = self.client.ask(*request, self.settings.max_answer_tokens, temperature=0)
        if reply.fault == "failed":
            return ParsedAnswer("", "", None, failure=reply.text)
        if reply.fault:
            text = reply.text or reply.thinking
            return ParsedAnswer(text, text, None, cut_off=reply.fault == "cut_off")
        answer = dialect.lenient().parse_answer(reply.text, seen.size)
        return replace(answer, thought=answer.thought or reply.thinking)

    def _request(self, seen: Question, prompter: Prompter) -> tuple[object, Callable[[], object]]:
        """What names the messages, and how to build them."""
        dialect, sent = prompter.dialect, self._sent(seen.size)
        if self.conversation:
            turns = self.conversation.about(seen, dialect, self._sent)
            return [turn.key for turn in turns], lambda: [turn.message() for turn in turns]
        text = inert(prompter.text(seen))
        return [dialect.system, text, seen.screenshot, sent], lambda: dialect.messages(
            image_part(seen.image(), sent), text
        )

    def _sent(self, screen: Size) -> Size:
        return sent_size(screen, self.settings.max_pixels, self.writes_pixels)
