"""The calls of an environment as parts of a script: what it shows becomes a `Question`, with the history so far."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from faithful_agent.core import spellings
from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Earlier, Observation, Question, Screenshot, question_of
from faithful_agent.core.environment import Call, FaultError, Script
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.steps import Alternative
from faithful_agent.core.store.screenshots import decode, encode


def reset(task: str, seed: int) -> Script[Question]:
    return _shown((yield Call("reset", (task, seed))), "reset must return an Observation")


def step(seen: Question, action: Action, text: str = "") -> Script[Question | bool]:
    """The next question, or whether the task succeeded. `text` is the answer that held the action."""
    reply = yield Call("step", (action.to_json(),))
    if type(reply).__name__ == "bool":  # numpy's too
        return bool(reply)
    shown = _shown(reply, "step must return an Observation or, at the end, True or False")
    return False if action.status else after(seen, action, text, shown)


def solve(seen: Question) -> Script[list[Alternative]]:
    """The right actions, with the one to teach first."""
    reply = yield Call("solve")
    right = []
    with located("the environment's solve"):
        for given in reply if isinstance(reply, list | tuple) and reply else [reply]:
            action = spellings.action(given, None, seen.size)
            action.check_fits(seen.size)
            target = given.get("target") if isinstance(given, Mapping) else None
            right.append(Alternative(action, spellings.box(target) if target else None))
    return right


def after(seen: Question, action: Action, text: str, shown: Question) -> Question:
    """`shown`, as the screen that follows an action on `seen`."""
    history = tuple(each.rescaled(seen.size, shown.size) for each in (*seen.history, action))
    screen = Screenshot(seen.screenshot, seen.size, lambda: content_of(seen))
    return replace(shown, history=history, earlier=(*seen.earlier, Earlier(screen, seen.app, text=text)))


def content_of(seen: Question) -> bytes:
    return seen.content() if seen.content else encode(seen.image())


def _shown(reply: object, rule: str) -> Question:
    if not isinstance(reply, Observation):
        raise InputError(f"the environment's {rule}, not {reply!r:.60}")
    try:
        question = question_of(replace(reply, history=()))
    except InputError as error:
        raise FaultError(str(error)) from None
    return replace(question, image=partial(decode, content_of(question)))  # decoded pictures would fill the memory
