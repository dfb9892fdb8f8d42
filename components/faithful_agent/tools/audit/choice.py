"""From the flags that name an agent to the agent: a model in this process, a function, or a server."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from faithful_agent.core.agent import Answer, Observation, answer_of, question_of
from faithful_agent.core.chat.client import is_model_server
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.settings.model import FOREIGN_AGENT
from faithful_agent.core.settings.params import Params, validate_params
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.section import configured
from faithful_agent.tools.agents.conversation import PLAIN, Conversation, PromptTemplate
from faithful_agent.tools.agents.function import FunctionAgent
from faithful_agent.tools.agents.remote import ChatFormat
from faithful_agent.tools.audit import agents, memory
from faithful_agent.tools.audit.doubts import Frame

_FOR_ENDPOINTS = ("prompt", "history", "history_images", "request")
_FOR_MODELS = ("max_pixels", "max_tokens", "screen_text", "elements")
_LONGEST_TIMEOUT = 10**6  # seconds
_SET_ELSEWHERE = {
    "model": "use --model",
    "messages": "use --prompt",
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "use --max-tokens"),
    "stream": "replies are read whole",
}


@dataclass(frozen=True, kw_only=True)
class AgentChoice:
    """The fields are the flags, with None where one is not given. Flags that do not go together are refused."""

    model: str = ""
    agent: str | None = None
    endpoint: str | None = None
    dialect: str | None = None
    coordinates: str | None = None
    prompt: Path | None = None
    history: str | None = None
    history_images: int | None = None
    request: Sequence[str] | None = None
    max_pixels: int | None = None
    max_tokens: int | None = None
    screen_text: bool = False
    elements: bool = False
    timeout: float | None = None
    concurrency: int | None = None
    key_variable: str = "OPENAI_API_KEY"

    def __post_init__(self) -> None:
        if bool(self.agent) == bool(self.model or self.endpoint):
            raise InputError("name the agent with --model REF or --endpoint URL, or else with --agent module:function")
        if is_model_server(self.endpoint):
            self._refuse((*_FOR_ENDPOINTS, *_FOR_MODELS, "dialect", "coordinates"), "chat servers, not for MLflow's")
        if not self.endpoint:
            self._refuse(_FOR_ENDPOINTS, "an --endpoint")
        if self.agent:
            self._refuse(_FOR_MODELS, "a --model or an --endpoint")
        if self._is_local:
            self._refuse(["timeout"], "an --agent or an --endpoint")
        if self.timeout is not None and not 0 < self.timeout <= _LONGEST_TIMEOUT:
            raise InputError(f"--timeout takes seconds, above 0 and up to {_LONGEST_TIMEOUT}")
        if self.history not in (None, "words", "turns"):
            raise InputError(f"--history takes words or turns, not {self.history!r}")
        if self.history_images is not None and self.history != "turns":
            raise InputError("--history-images is for --history turns")
        if self.prompt or self.history:
            self._refuse(("screen_text", "elements"), "our own prompt, and goes with neither --prompt nor --history")
        if self.coordinates not in (None, "grid_1000", "pixels"):
            raise InputError(f"unknown frame {self.coordinates!r}; --coordinates takes grid_1000 or pixels")
        if self.coordinates and (not self._dialect.in_pixels or (self.coordinates == "pixels" and self._is_local)):
            raise InputError(
                "--coordinates is for the dialects mobile_use, ui_tars and autoglm, "
                "and pixels for an --endpoint or an --agent alone"
            )

    @property
    def name(self) -> str:
        return self.agent or self.model or redacted(str(self.endpoint), os.environ)

    @property
    def frame(self) -> Frame:
        return Frame(self._coordinates, self._params.model.max_pixels, is_function=bool(self.agent))

    def opened(
        self, runtime: Runtime, kept: Path, recorded: Callable[[], Path] | None = None
    ) -> AbstractContextManager[agents.Agent]:
        """Answers are kept under `kept`. `recorded` gives the dataset of an audit's unedited steps."""
        settings, writes_pixels = self._params.model, self._coordinates == "pixels"
        connection = self._params.runtime.teacher
        if self.agent == memory.NAME:
            if not recorded:
                raise InputError(f"--agent {memory.NAME} remembers the steps of an audit, and works only there")
            return agents.from_memory(recorded)
        if self.agent:
            function = FunctionAgent.named(self.agent, self._dialect, writes_pixels, connection.timeout_seconds)
            who = [self.agent, function.version, settings.dialect, writes_pixels]
            return agents.function(function, who, self.concurrency or 1, kept)
        if self.endpoint:
            chat = ChatFormat(settings, writes_pixels, self._conversation(), runtime.cache)
            return agents.remote(connection, chat, _parameters(self.request or ()), kept)
        return agents.local(self.model, self._prompting, settings, runtime, kept)

    @contextmanager
    def connected(self, runtime: Runtime) -> Iterator[Callable[[Observation], Answer]]:
        """The agent for one question at a time. No answer outlasts the block."""
        with TemporaryDirectory() as kept, self.opened(runtime, Path(kept)) as agent:

            def ask(seen: Observation) -> Answer:
                (given,) = agent.answer([question_of(seen)], "ask")
                if given.failure:
                    raise TransientError(f"{self.name} gave no answer: {given.failure}")
                return answer_of(given)

            yield ask

    def _refuse(self, names: Sequence[str], whose: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and value is not False and value != []:
                raise InputError(f"--{name.replace('_', '-')} is for {whose}")

    @property
    def _is_local(self) -> bool:
        return not (self.agent or self.endpoint)

    @property
    def _prompting(self) -> dict[str, object]:
        given = {name: getattr(self, name) for name in ("dialect", "max_pixels", "screen_text", "elements")}
        return {name: value for name, value in (given | {"max_answer_tokens": self.max_tokens}).items() if value}

    @cached_property
    def _params(self) -> Params:
        # MLflow's server answers one at a time, so further requests would only run out of time in its queue.
        threads = self.concurrency or (1 if is_model_server(self.endpoint) else None)
        given = {"concurrency": threads, "timeout_seconds": self.timeout}
        connection: dict[str, object] = {"url": self.endpoint, "key_variable": self.key_variable}
        connection |= {name: value for name, value in given.items() if value}
        model = {"name": self.model, **FOREIGN_AGENT, **self._prompting}
        return validate_params({"model": model, "runtime": {"teacher": connection}})

    @property
    def _dialect(self) -> Dialect:
        dialect: Dialect = configured("dialect", self._params.model.dialect)
        return dialect

    @property
    def _coordinates(self) -> str | None:
        """UI-TARS 1.5 writes pixels. A plug-in's dialect does not tell its frame, nor does MLflow's server."""
        if is_model_server(self.endpoint):
            return None
        ui_tars = "grid_1000" if self._is_local else "pixels"
        usual = {"mobile_use": "grid_1000", "autoglm": "grid_1000", "ui_tars": ui_tars, "compact": "grid_100"}
        return self.coordinates or usual.get(self._params.model.dialect)

    def _conversation(self) -> Conversation | None:
        if not (self.prompt or self.history):
            return None
        if not (self.prompt or self._dialect.system):
            raise InputError(
                f"the dialect {self.dialect} writes the history in its own way; --history needs a --prompt"
            )
        images = self.history_images or 0
        turns = max(self._params.model.max_history, images) if self.history == "turns" else 0
        return Conversation(PromptTemplate.read(self.prompt) if self.prompt else PLAIN, turns, images)


def _parameters(given: Sequence[str]) -> dict[str, object]:
    """A value is JSON, or else a word."""
    parameters = {}
    for each in given:
        name, _, value = (part.strip() for part in each.partition("="))
        if not (name.isidentifier() and value):
            raise InputError(f"--request {each!r}: give KEY=VALUE, such as top_p=0.85")
        if name in _SET_ELSEWHERE:
            raise InputError(f"--request cannot set {name}; {_SET_ELSEWHERE[name]}")
        try:
            parameters[name] = json.loads(value, parse_constant=str)
        except ValueError:
            if value[0] in '[{"' or value[0].isdigit() or value in ("True", "False", "None"):
                raise InputError(f"--request {each!r}: the value is no JSON, such as 0.85, false or [1, 2]") from None
            parameters[name] = value
    return parameters
