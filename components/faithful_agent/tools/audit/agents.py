"""The agent under audit: a model here, a function or a server. An interrupted audit keeps its answers."""

import math
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Protocol

from faithful_agent.core import plugins
from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.agent import Answerer, Question
from faithful_agent.core.chat.client import Client, is_model_server, only_model
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.parallel import on_threads
from faithful_agent.core.progress import say, track
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Connection, Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import Memo, digest
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.tools.agents.function import FunctionAgent, own_modules
from faithful_agent.tools.agents.remote import ChatFormat, RemoteAgent, RowFormat
from faithful_agent.tools.audit.memory import MemoryAgent

_BATCH = 48
_ASKED_AGAIN = 16  # kept questions, before the rest are trusted
_TRIES = 3  # for each of them, since an agent may sample its answers
_SAME_TAP = 0.02  # between two taps, of the screen's shorter side

Questions = Sequence[tuple[Step, Question]]


@dataclass(frozen=True)
class Agent:
    answer: Answerer
    # Forgets the kept answers unless they are this agent's. It is told all questions before any is asked.
    check_kept: Callable[[Questions], None] = lambda questions: None


class _Keeping(Protocol):
    def answer(self, seen: Question) -> ParsedAnswer: ...

    def kept(self, seen: Question) -> ParsedAnswer | None: ...

    def afresh(self, seen: Question) -> ParsedAnswer: ...


class _KeptFunction:
    """Its memo names the modules behind its answers, since it may import some only when it is called."""

    def __init__(self, agent: FunctionAgent, memo: Memo) -> None:
        self._agent, self._memo, self._imported = agent, memo, 0
        self._modules: dict[str, str] = memo.get("modules") or {}
        if any(not Path(file).is_file() or digest(Path(file)) != was for file, was in self._modules.items()):
            shutil.rmtree(memo.folder)
            self._modules = {}

    def answer(self, seen: Question) -> ParsedAnswer:
        if known := self.kept(seen):
            return known
        if not (given := self.afresh(seen)).failure:
            if self._imported != (imported := len(sys.modules)) or not self._memo.path("modules").exists():
                self._modules = {str(file): digest(file) for file in own_modules()} | self._modules
                self._memo.put("modules", self._modules)
                self._imported = imported
            self._memo.put(seen.whole_key, given.to_json())
        return given

    def kept(self, seen: Question) -> ParsedAnswer | None:
        known = self._memo.get(seen.whole_key)
        return ParsedAnswer.from_json(known) if known else None

    def afresh(self, seen: Question) -> ParsedAnswer:
        return self._agent.answer(seen)


@contextmanager
def remote(connection: Connection, chat: ChatFormat, parameters: Mapping[str, object], kept: Path) -> Iterator[Agent]:
    memo, is_ours = _memo_of(connection.url, kept), is_model_server(connection.url)
    model = chat.settings.name or ("" if is_ours else only_model(connection))
    with Client(connection, model, memo, parameters) as client:
        agent = RemoteAgent(client, RowFormat() if is_ours else chat, chat.settings.max_answer_tokens)
        try:
            with _until_the_end(agent, memo, connection.concurrency) as asked:
                yield asked
        finally:
            say(f"endpoint: {client.bill()}")


@contextmanager
def function(agent: FunctionAgent, who: object, concurrency: int, kept: Path) -> Iterator[Agent]:
    memo = _memo_of(who, kept)
    with _until_the_end(_KeptFunction(agent, memo), memo, concurrency) as asked:
        yield asked


@contextmanager
def from_memory(recorded: Callable[[], Path]) -> Iterator[Agent]:
    """The dataset is read at the first question, by when the audit has made it."""
    agent = cache(lambda: MemoryAgent(list(read_steps(recorded())), Screenshots((recorded(),))))
    yield Agent(lambda questions, title: [agent().answer(question) for question in track(questions, title)])


@contextmanager
def local(ref: str, prompting: dict[str, object], defaults: Model, runtime: Runtime, kept: Path) -> Iterator[Agent]:
    """`prompting` holds the settings that the user has named. A checkpoint brings its own."""
    from faithful_agent.engine.base_model import pin
    from faithful_agent.engine.checkpoint import settings_of, weights_of
    from faithful_agent.engine.loading import load_policy_agent
    from faithful_agent.engine.stopping import if_out_of_memory
    from faithful_agent.serving.agents import resolved

    with resolved(ref, runtime) as found:
        if isinstance(found, Path):
            own = settings_of(found)
            if other := [name for name, value in prompting.items() if getattr(own, name) != value]:
                raise InputError(f"{ref} is asked as it was trained, with {other[0]} {getattr(own, other[0])}")
            model: Model | Path = found
            identity: object = weights_of(found)
            reads_elements = own.elements
        else:
            model = pin(defaults.model_copy(update={"name": found.name}))
            identity, reads_elements = model.model_dump(), model.elements
        who = [identity, code_fingerprint("faithful_agent.engine.loading", {"dialect": plugins.names("dialect")})]
        memo = Memo(kept)
        agent = cache(lambda: load_policy_agent(model, runtime, _BATCH))

        def key(seen: Question) -> object:
            return [who, seen.key(reads_elements)]

        def answer(questions: Sequence[Question], title: str) -> list[ParsedAnswer]:
            new = sorted((o for o in questions if not memo.get(key(o))), key=lambda o: o.screenshot)
            for start in track(range(0, len(new), _BATCH), title):
                batch = new[start : start + _BATCH]
                for seen, given in zip(batch, agent().answer(batch, title), strict=True):
                    memo.put(key(seen), given.to_json())
            return [ParsedAnswer.from_json(memo.get(key(seen))) for seen in questions]

        with if_out_of_memory("lower --max-pixels, or serve the model and audit it by --endpoint"):
            yield Agent(answer)


def _memo_of(who: object, kept: Path) -> Memo:
    return Memo(Memo(kept).path(who).with_suffix(""))


@contextmanager
def _until_the_end(agent: _Keeping, memo: Memo, concurrency: int) -> Iterator[Agent]:
    """An audit that reaches its end forgets the answers, since a name may stand for another agent by the next one."""

    def answer(questions: Sequence[Question], title: str) -> list[ParsedAnswer]:
        # Alone it stays on the main thread, where a function's module has opened whatever it uses.
        given = on_threads(agent.answer, questions, concurrency) if concurrency > 1 else map(agent.answer, questions)
        return list(track(given, title, len(questions)))

    def check_kept(questions: Questions) -> None:
        if not memo.folder.exists():
            return
        sample = _varied(agent, questions)
        if sample and _answers_alike(agent, sample):
            say(f"Going on from an unfinished audit: the agent still gives {len(sample)} of its kept answers")
            return
        shutil.rmtree(memo.folder)
        if sample:
            say("The agent no longer gives the answers that an unfinished audit has kept, so all are asked for again")

    yield Agent(answer, check_kept)
    shutil.rmtree(memo.folder, ignore_errors=True)


def _varied(agent: _Keeping, questions: Questions) -> list[tuple[Question, ParsedAnswer]]:
    """Kept answers of every family and kind, traps first: two agents may differ on one family alone."""
    groups: dict[tuple[bool, Hashable], list[tuple[Question, ParsedAnswer]]] = defaultdict(list)
    for step, question in sorted(questions, key=lambda pair: draw("again", pair[0].id)):
        if known := agent.kept(question):
            kind = step.family if step.kind == "trap" else step.kind, known.action and known.action.name
            groups[step.kind != "trap", kind].append((question, known))
    in_turns = zip_longest(*(groups[key] for key in sorted(groups, key=lambda key: key[0])))
    return list(islice(filter(None, chain.from_iterable(in_turns)), _ASKED_AGAIN))


def _answers_alike(agent: _Keeping, sample: Sequence[tuple[Question, ParsedAnswer]]) -> bool:
    """A request that fails shows nothing, and must not cost the kept answers."""
    failures = []
    for question, known in track(sample, "check kept answers"):
        for _ in range(_TRIES):
            given = agent.afresh(question)
            if given.failure:
                failures.append(given.failure)
            if given.failure or _is_same(given.action, known.action, question.size):
                break
        else:
            return False
    if 2 * len(failures) > len(sample):
        raise InputError(
            f"the agent now fails on questions that it has answered: {failures[0]}. Mend it; its answers are kept"
        )
    return True


def _is_same(first: Action | None, second: Action | None, size: Size) -> bool:
    if first is None or second is None:
        return first is second
    if first.tap and second.tap and math.dist(first.tap, second.tap) > _SAME_TAP * min(size):
        return False
    is_free_text = first.kind == "ask_user"
    return (first.name, first.direction) == (second.name, second.direction) and (
        is_free_text or first.text == second.text
    )
