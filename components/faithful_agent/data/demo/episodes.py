"""Episodes made by walking demo phones.

A phone's tasks share its few screens, because a distinct screen is what costs time on a CPU. For the same reason most
episodes end at their last tap, as AndroidControl's do.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import cycle
from typing import get_args

from faithful_agent.core.actions import BACK, HOME, WAIT, Action, swipe
from faithful_agent.core.geometry import Box
from faithful_agent.core.progress import track
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.ingest import DemoSource
from faithful_agent.core.steps import Element, Split
from faithful_agent.core.store.screenshots import encode
from faithful_agent.data.demo.draw import draw_screen
from faithful_agent.data.demo.phone import (
    APPS,
    LAUNCHER,
    LIST_TAB,
    OPEN,
    QUERIES,
    ROWS,
    SEARCH,
    SIZE,
    SWITCH_TAB,
    TURN_ON,
    Phone,
    State,
    advance,
    make_phone,
    widgets,
)
from faithful_agent.data.recording import RecordedStep, Recording
from faithful_agent.method.traps.families import loading
from faithful_agent.method.traps.pixels import below_app_bar

_FROM_LAUNCHER = 0.3
_EXTRAS = ("search", "long_list", "page")
_LAUNCHER, _LIST = State("launcher"), State("list")

_Look = tuple[bytes, tuple[Element, ...]]


@dataclass(frozen=True)
class _DemoPhone:
    """A phone of a demo source. It has its own colours and orders, and belongs to one split."""

    name: str
    split: Split
    extra: str  # the kind of tasks that it has beside its list and its switches
    phone: Phone
    launcher: Phone  # several share one, since a distinct screen is what costs time on a CPU
    intruder: Phone | None  # the split's previous phone, whose app may come to the front


@dataclass(frozen=True)
class _Task:
    goal: str
    moves: tuple[Action | str, ...]  # a string is the label to tap
    start: State = _LIST
    history: tuple[Action, ...] = ()  # of an episode that is joined midway


def demo_recordings(source: DemoSource) -> Iterator[Recording]:
    for each in track([each for split in get_args(Split) for each in _demo_phones(source, split)], "ingest demo"):
        rows = ROWS // 2 if source.setbacks else ROWS  # which makes room for the setbacks' steps
        tasks = list(_tasks(each.phone, each.extra, rows, generator("tasks", each.name)))
        if source.setbacks:
            rng = generator("setbacks", each.name)
            tasks = [*_with_setbacks([*tasks, *_begun_searches(each, rng)], each, rng), *_second_visits(each, rng)]
        for at, task in enumerate(tasks):
            yield Recording("demo", f"{each.name}-{at}", list(_walk(task, each)), each.split, history=task.history)


def _demo_phones(source: DemoSource, split: Split) -> list[_DemoPhone]:
    count = {"train": source.train_phones, "validation": source.validation_phones, "test": source.test_phones}[split]
    per_launcher = 4 if source.setbacks else 8
    phones: list[_DemoPhone] = []
    for number in range(count):
        name, extra = f"{source.seed}-{split}-{number}", _EXTRAS[number % len(_EXTRAS)]
        app = list(APPS)[(number + source.seed) % len(APPS)]
        phone = make_phone(name, app, long_list=extra == "long_list")
        launcher = make_phone(f"{source.seed}-{split}-launcher-{number // per_launcher}", app, long_list=False)
        phones.append(_DemoPhone(name, split, extra, phone, launcher, phones[-1].phone if phones else None))
    return phones


def _tasks(phone: Phone, extra: str, rows: int, rng: random.Random) -> Iterator[_Task]:
    """Of the switches, and of a long list's second half, `rows` get a task."""

    def some(labels: tuple[str, ...]) -> Sequence[str]:
        return labels if len(labels) == rows else rng.sample(labels, rows)

    def task(wordings: tuple[str, ...], label: str, *moves: Action | str, start: State | None = None) -> _Task:
        goal = rng.choice(wordings).format(app=phone.app, label=label)
        if start is None and rng.random() < _FROM_LAUNCHER:
            return _Task(goal, (Action("open", text=phone.app), *moves), _LAUNCHER)
        return _Task(goal, moves, start or _LIST)

    for item in phone.items[:ROWS]:
        yield task(OPEN, item, item)
    for switch in some(phone.switches):
        yield task(TURN_ON, switch, switch, start=State("switches"))
    tab, start = rng.choice([(SWITCH_TAB, None), (LIST_TAB, State("switches"))])
    yield task(OPEN, tab, tab, start=start)
    if extra == "search":
        for query in rng.sample(QUERIES, 2):
            yield task(SEARCH, query, "Search", Action("type", text=query))
    elif extra == "long_list":
        for item in some(phone.items[ROWS:]):
            yield task(OPEN, item, swipe("up", SIZE), item)
    else:
        page, *others = rng.sample(phone.items, 3)
        done = Action("terminate", status="success")
        yield task(OPEN, page, page, done)
        yield task(OPEN, page, done, start=State("page", page=page))
        for item in others:
            yield task(OPEN, item, BACK, item, start=State("page", page=page))


def _with_setbacks(tasks: list[_Task], each: _DemoPhone, rng: random.Random) -> list[_Task]:
    """The same tasks, of which those that pass through the list get there in the ways that whole tasks do."""
    opening = Action("open", text=each.phone.app)
    opened = _Task("", (), history=(opening,))
    intruded = [replace(opened, moves=(HOME, opening))] if each.intruder else []  # another app came to the front
    closed = replace(opened, history=(opening, BACK))  # Back closed something, and the app stayed
    ways = [_Task("", (opening,), _LAUNCHER), opened, opened, opened, closed, *intruded]
    # A page that loads is one more screen, so only some phones have it.
    waits = [] if each.extra == "long_list" else [replace(opened, moves=(WAIT,))]
    ways = [*waits, *rng.sample(ways, len(ways)), _Task("", ())]
    tasks = list(tasks)
    passing = [at for at, task in enumerate(tasks) if task.start in (_LAUNCHER, _LIST)]
    for at, way in zip(rng.sample(passing, len(passing)), cycle(ways)):
        moves = [move for move in tasks[at].moves if move != opening]
        tasks[at] = replace(way, goal=tasks[at].goal, moves=(*way.moves, *moves))
    # These are rare and their answers short, so each gets a second goal, in an episode that ends with the recovery.
    return [*tasks, *(replace(way, goal=tasks[rng.choice(passing)].goal) for way in (*waits, *intruded))]


def _begun_searches(each: _DemoPhone, rng: random.Random) -> Iterator[_Task]:
    """A phone without a search screen still taps the field, so that enough traps hide it."""
    if each.extra != "search":
        yield _Task(rng.choice(SEARCH).format(app=each.phone.app, label=rng.choice(QUERIES)), ("Search",))


def _second_visits(each: _DemoPhone, rng: random.Random) -> Iterator[_Task]:
    """Tasks that go well after Back and a return. Without them such a history would always mean a dead end."""
    if each.extra == "long_list":
        return
    app, opening = each.phone.app, Action("open", text=each.phone.app)
    first, second = rng.sample(each.phone.items, 2)
    yield _Task(rng.choice(OPEN).format(app=app, label=first), (opening, first), _LAUNCHER, (opening, BACK))
    if each.extra == "search":
        query = rng.choice(QUERIES)
        goal, moves = rng.choice(SEARCH).format(app=app, label=query), ("Search", Action("type", text=query))
        yield _Task(goal, moves, history=(opening, BACK, opening))
    else:
        yield _Task(rng.choice(OPEN).format(app=app, label=second), (second,), history=(opening, BACK, opening))


def _walk(task: _Task, each: _DemoPhone) -> Iterator[RecordedStep]:
    """A move that is Home stands on another app's screen, and one that waits on a page that is loading."""
    state = task.start
    for move in task.moves:
        at_launcher = state.view == "launcher"
        shown = each.launcher if at_launcher else each.intruder if move == HOME and each.intruder else each.phone
        screenshot, elements = _loading(shown) if move == WAIT else _look(shown, state)
        if isinstance(move, str):
            action = Action("click", next(element.box.centre for element in elements if element.text == move))
        else:
            action = move
        app = LAUNCHER if at_launcher else shown.app
        yield RecordedStep("the demo phone", task.goal, screenshot, action, elements, app=app)
        state = advance(each.phone, state, action)


@lru_cache(maxsize=16)
def _look(phone: Phone, state: State) -> _Look:
    shown = widgets(phone, state)
    return encode(draw_screen(shown, phone.theme)), tuple(widget.element for widget in shown)


@lru_cache(maxsize=1)
def _loading(phone: Phone) -> _Look:
    shown = widgets(phone, _LIST)
    region = below_app_bar(next(widget.box for widget in shown if widget.role == "field"), SIZE)
    image = loading.paint(draw_screen(shown, phone.theme), region, generator("loading", phone))
    x, y = region.centre
    caption = Element(Box(x - 45, y + 40, x + 45, y + 60), "Loading")
    return encode(image), (*(each.element for each in shown if not each.box.mostly_in(region)), caption)
