"""The agent under audit, a model here, a function or a server. An interrupted audit keeps its answers."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from faithful_agent.core import plugins
from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Answerer, Question
from faithful_agent.core.chat.client import Client, only_model
from faithful_agent.core.errors import InputError
from faithful_agent.core.parallel import on_threads
from faithful_agent.core.progress import say, track
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Connection, Runtime
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import Memo
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.tools.agents.conversation import Conversation
from faithful_agent.tools.agents.function import FunctionAgent
from faithful_agent.tools.agents.remote import RemoteAgent
from faithful_agent.tools.audit.memory import MemoryAgent

_BATCH = 48


@contextmanager
def remote(
    connection: Connection,
    settings: Model,
    writes_pixels: bool,
    conversation: Conversation | None,
    parameters: Mapping[str, object],
    runtime: Runtime,
    kept: Path,
) -> Iterator[Answerer]:
    """An audit that reaches its end forgets the replies, since a name may stand for another model by the next one."""
    memo = _resumed(kept, connection.url)
    with Client(connection, settings.name or only_model(connection), memo, parameters) as client:
        try:
            yield RemoteAgent(
                client, settings, writes_pixels, conversation, connection.concurrency, runtime.cache
            ).answer
        finally:
            say(f"{connection.url}: {client.bill()}")
    shutil.rmtree(memo.folder, ignore_errors=True)


@contextmanager
def function(agent: FunctionAgent, who: object, concurrency: int, kept: Path) -> Iterator[Answerer]:
    """Its answers are forgotten at the end too, since `who` cannot name all that a function depends on."""
    memo = _resumed(kept, who)

    def answer_one(question: Question) -> ParsedAnswer:
        if known := memo.get(key := question.whole_key):
            return ParsedAnswer.from_json(known)
        given = agent.answer(question)
        if not given.failure:
            memo.put(key, given.to_json())
        return given

    def answer(questions: Sequence[Question], title: str) -> list[ParsedAnswer]:
        # Alone it stays on the main thread, where its module has opened whatever it uses.
        given = on_threads(answer_one, questions, concurrency) if concurrency > 1 else map(answer_one, questions)
        return list(track(given, title, len(questions)))

    yield answer
    shutil.rmtree(memo.folder, ignore_errors=True)


@contextmanager
def from_memory(recorded: Path) -> Iterator[Answerer]:
    """The dataset is read at the first question, by when the audit has made it."""
    agent = cache(lambda: MemoryAgent(list(read_steps(recorded)), Screenshots((recorded,))))
    yield lambda questions, title: [agent().answer(question) for question in track(questions, title)]


@contextmanager
def local(ref: str, prompting: dict[str, object], defaults: Model, runtime: Runtime, kept: Path) -> Iterator[Answerer]:
    """`prompting` holds the settings that the user has named. A checkpoint brings its own."""
    from faithful_agent.engine.base_model import pin
    from faithful_agent.engine.checkpoint import settings_of, weights_of
    from faithful_agent.engine.loading import load_policy_agent
    from faithful_agent.engine.stopping import if_out_of_memory
    from faithful_agent.serving.refs import resolved

    with resolved(ref, runtime) as found:
        if isinstance(found, Path):
            own = settings_of(found)
            if other := [name for name, value in prompting.items() if getattr(own, name) != value]:
                raise InputError(f"{ref} is asked as it was trained, with {other[0]} {getattr(own, other[0])}")
            model: Model | Path = found
            identity: object = weights_of(found)
        else:
            model = pin(defaults.model_copy(update={"name": found.name}))
            identity = model.model_dump()
        who, memo = (
            [identity, code_fingerprint("faithful_agent.engine.loading", {"dialect": plugins.names("dialect")})],
            Memo(kept),
        )
        agent = cache(lambda: load_policy_agent(model, runtime, _BATCH))

        def answer(questions: Sequence[Question], title: str) -> list[ParsedAnswer]:
            new = sorted((o for o in questions if not memo.get([who, o.key])), key=lambda o: o.screenshot)
            for start in track(range(0, len(new), _BATCH), title):
                batch = new[start : start + _BATCH]
                for seen, given in zip(batch, agent().answer(batch, title), strict=True):
                    memo.put([who, seen.key], given.to_json())
            return [ParsedAnswer.from_json(memo.get([who, seen.key])) for seen in questions]

        with if_out_of_memory("lower --max-pixels, or serve the model and audit it by --endpoint"):
            yield answer


def _resumed(kept: Path, who: object) -> Memo:
    """Other weights behind the same name, or another prompt in a file that a function reads, cannot be seen."""
    memo = Memo(Memo(kept).path(who).with_suffix(""))
    if memo.folder.exists():
        say(f"Going on from the answers of an unfinished audit. If the agent has changed, delete {kept} and run again")
    return memo
