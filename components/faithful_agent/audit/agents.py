"""The agent under audit, here or behind a server. Either way an interrupted audit keeps its answers."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from faithful_agent.config.model import Model
from faithful_agent.config.runtime import Connection, Runtime
from faithful_agent.domain.answers import Answer
from faithful_agent.domain.errors import InputError
from faithful_agent.endpoint.agent import RemoteAgent
from faithful_agent.endpoint.client import Client, only_model
from faithful_agent.policy.observation import Answerer, Observation
from faithful_agent.progress import say, track
from faithful_agent.stages.fingerprint.code import code_fingerprint
from faithful_agent.store.memo import Memo

_BATCH = 48


@contextmanager
def remote(connection: Connection, settings: Model, writes_pixels: bool, kept: Path) -> Iterator[Answerer]:
    """An audit that reaches its end forgets the replies, since a name may stand for another model by the next one."""
    memo = Memo(Memo(kept).path(connection.url).with_suffix(""))
    with Client(connection, settings.name or only_model(connection), memo) as client:
        try:
            yield RemoteAgent(client, settings, writes_pixels, connection.concurrency).answer
        finally:
            say(f"{connection.url}: {client.bill()}")
    shutil.rmtree(memo.folder, ignore_errors=True)


@contextmanager
def local(ref: str, prompting: dict[str, object], defaults: Model, runtime: Runtime, kept: Path) -> Iterator[Answerer]:
    """`prompting` holds the settings that the user has named. A checkpoint brings its own."""
    from faithful_agent.engine.memory import if_out_of_memory
    from faithful_agent.policy.base_model import pin
    from faithful_agent.policy.checkpoint import settings_of, weights_of
    from faithful_agent.policy.loading import load_agent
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
        who, memo = [identity, code_fingerprint("faithful_agent.policy.loading")], Memo(kept)
        agent = cache(lambda: load_agent(model, runtime, _BATCH))

        def answer(observations: Sequence[Observation], title: str) -> list[Answer]:
            new = sorted((o for o in observations if not memo.get([who, o.question])), key=lambda o: o.screenshot)
            for start in track(range(0, len(new), _BATCH), title):
                batch = new[start : start + _BATCH]
                for seen, given in zip(batch, agent().answer(batch, title), strict=True):
                    memo.put([who, seen.question], given.to_json())
            return [Answer.from_json(memo.get([who, seen.question])) for seen in observations]

        with if_out_of_memory("lower --max-pixels, or serve the model and audit it by --endpoint"):
            yield answer
