"""What an agent is asked, wherever it runs, and the `Observation` and `Answer` that programs see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Self

from PIL import Image

from faithful_agent.core import spellings
from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Size
from faithful_agent.core.identity import told
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.screenshots import checked_size, encode
from faithful_agent.core.store.text import parse_json
from faithful_agent.core.text import storable
from faithful_agent.core.tree import given_elements


@dataclass(frozen=True)
class Screenshot:
    name: str
    size: Size
    content: Callable[[], bytes]

    def image(self) -> Image.Image:
        return screenshots.decode(self.content())


@dataclass(frozen=True)
class Earlier:
    """What is known of an earlier step besides its action."""

    screen: Screenshot | None = None
    app: str | None = None
    label: str | None = None  # of what was tapped
    text: str = ""  # the agent's raw answer

    @classmethod
    def shown(cls, screenshot: bytes, size: Size, text: str = "") -> Self:
        return cls(Screenshot(screenshots.name_of(screenshot), size, partial(bytes, screenshot)), text=text)


@dataclass(frozen=True)
class Question:
    screenshot: str  # names the picture's content
    image: Callable[[], Image.Image]  # called only when its features are not cached
    size: Size
    goal: str
    history: tuple[Action, ...] = ()
    instruction: str | None = None
    can_open: bool = True
    elements: tuple[Element, ...] = ()
    # Our own prompts use none of the rest. It is for other people's agents, and for the guard.
    content: Callable[[], bytes] | None = None  # the screenshot's file
    app: str | None = None
    earlier: tuple[Earlier, ...] = ()  # none, or one for each action of `history`

    @classmethod
    def of(cls, step: Step, stored: screenshots.Screenshots) -> Self:
        image = partial(stored.image, step.screenshot)
        return cls(
            step.screenshot, image, step.size, step.goal, step.history, step.instruction, step.can_open, step.listed
        )

    @classmethod
    def from_user(
        cls,
        screenshot: bytes,
        goal: str,
        history: object,
        instruction: str | None,
        can_open: bool,
        elements: object = (),
    ) -> Self:
        """`history` and `elements` are lists as in a step log, in pixels of this screenshot."""
        if not goal.strip():
            raise InputError("the goal is empty")
        image = screenshots.decode(screenshot, Limits().image_megapixels)
        size = Size(*image.size)
        with located("history"):
            actions = _history(history, size)
        listed = given_elements(elements, size)
        return cls(screenshots.name_of(screenshot), lambda: image, size, goal, actions, instruction, can_open, listed)

    def key(self, reads_elements: bool) -> list[object]:
        """As JSON, all that an answer to our own prompts may depend on."""
        listed = [element.to_json() for element in self.elements] if reads_elements else []
        return [*told(self.screenshot, self.goal, self.history, self.instruction), self.can_open, *listed]

    @property
    def whole_key(self) -> list[object]:
        """As JSON, all that any answer may depend on."""
        earlier = [[each.screen and each.screen.name, each.app, each.label, each.text] for each in self.earlier]
        return [*self.key(reads_elements=False), self.app, [element.to_json() for element in self.elements], earlier]

    def each_earlier(self) -> tuple[Earlier, ...]:
        return self.earlier or (Earlier(),) * len(self.history)


# Takes a title for its progress too.
Answerer = Callable[[Sequence[Question], str], list[ParsedAnswer]]


def observe(screenshot: bytes, goal: str, history: str | None, instruction: str | None, can_open: bool) -> Question:
    """As `act` receives it. `history` is a JSON list of the earlier actions, in pixels of this screenshot."""
    with located("history"):
        actions = parse_json(history or "[]")
    return Question.from_user(screenshot, goal, actions, instruction, can_open)


# What a program gives an agent and gets back. An agent is a callable from an `Observation` to an `Answer`.


@dataclass(frozen=True)
class Observation:
    """A screen and a goal. Actions and elements are written as in a step log, in pixels of their screenshot.

    `history` has a mapping for each earlier step, oldest first: its `action` and, where known, its `screenshot` and
    the answer's raw `text`. `instruction` is this step in words, and `can_open` whether `open` is on offer.
    """

    screenshot: bytes = field(repr=False)  # of a PNG, JPEG or WebP file
    goal: str
    _: KW_ONLY
    history: Sequence[Mapping[str, Any]] = ()
    app: str | None = None
    elements: Sequence[Mapping[str, Any]] = ()
    instruction: str | None = None
    can_open: bool = True


@dataclass(frozen=True, kw_only=True)
class Answer:
    """`action` is a step log's, in the screenshot's pixels, or None where `text` does not parse.

    `target` is the label or a description of what the agent means to tap, for the guard.
    """

    action: dict[str, Any] | None
    thought: str = ""
    text: str = ""
    target: str = ""


def question_of(seen: Observation, reads_elements: bool = True) -> Question:
    """Elements that nothing will read refuse no question."""
    content, elements = _bytes(seen.screenshot), seen.elements if reads_elements else ()
    question = Question.from_user(content, seen.goal, (), seen.instruction, seen.can_open, elements)
    actions, earlier = [], []
    for number, entry in enumerate(seen.history):
        with located(f"history[{number}]"):
            if not isinstance(entry, Mapping) or isinstance(entry.get("action", ""), str):
                raise InputError('an entry holds its action, as in {"action": answer.action}')
            if entry["action"] is None:  # that answer did not parse, so nothing was done
                continue
            shown, text = entry.get("screenshot"), str(entry.get("text") or "")
            size = checked_size(_bytes(shown), Limits().image_megapixels) if shown else question.size
            actions += [each.rescaled(size, question.size) for each in _history([entry["action"]], size)]
            earlier.append(Earlier.shown(_bytes(shown), size, text) if shown else Earlier(text=text))
    return replace(
        question, history=tuple(actions), earlier=tuple(earlier), content=partial(bytes, content), app=seen.app
    )


def observation_of(question: Question) -> Observation:
    history = []
    for action, earlier in zip(question.history, question.each_earlier(), strict=True):
        screen = earlier.screen
        entry = {
            "action": (action.rescaled(question.size, screen.size) if screen else action).to_json(),
            "screenshot": screen and screen.content(),
            "text": earlier.text,
        }
        history.append({name: value for name, value in entry.items() if value})
    return Observation(
        question.content() if question.content else encode(question.image()),
        question.goal,
        history=history,
        app=question.app,
        elements=[element.to_json() for element in question.elements],
        instruction=question.instruction,
        can_open=question.can_open,
    )


def answer_of(given: ParsedAnswer) -> Answer:
    action = given.action.to_json() if given.action else None
    return Answer(action=action, thought=given.thought, text=given.text, target=given.target)


def parsed(result: object, dialect: Dialect, size: Size, *, may_be_off_screen: bool = False) -> ParsedAnswer:
    """What a user's function has returned: an `Answer`, an action, None, or raw text in the dialect."""
    if isinstance(result, str):
        return dialect.lenient().parse_answer(storable(result), size)
    if not isinstance(result, Answer | Mapping | None):
        raise InputError(
            f"the agent returned {result!r:.60}; return an Answer, an action such as "
            '{"action": "click", "coordinate": [540, 390]}, the model\'s text, or None'
        )
    said = result if isinstance(result, Answer) else Answer(action=None if result is None else dict(result))
    answer = ParsedAnswer(storable(said.text), storable(said.thought), None, target=storable(said.target))
    if (given := said.action) is None:
        return answer
    try:
        action = spellings.action(dict(given) if isinstance(given, Mapping) else given, None, size)
        if not (may_be_off_screen and action.is_off(size)):
            action.check_fits(size)
    except InputError as error:
        return replace(answer, text=storable(f"{given!r:.300}: {error}"))
    return replace(answer, action=replace(action, text=action.text and storable(action.text)))


def _history(listed: object, size: Size) -> tuple[Action, ...]:
    if not isinstance(listed, list | tuple):
        raise InputError('expected a JSON list of actions, such as [{"action": "open", "text": "Clock"}]')
    actions = tuple(spellings.action(each, None, size) for each in listed)
    for action in actions:
        action.check_fits(size)
    return actions


def _bytes(screenshot: object) -> bytes:
    if not isinstance(screenshot, bytes | bytearray | memoryview):
        raise InputError(f"the screenshot must be the bytes of an image file, not {type(screenshot).__name__}")
    return bytes(screenshot)
