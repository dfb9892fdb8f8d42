"""From a recording to stored steps: split, history, target, app and passwords, the same way for every source."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from faithful_agent.core.actions import Action
from faithful_agent.core.elements import element_at, equivalents, guess_target, is_large, labels_in
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import Ingest, Limits
from faithful_agent.core.steps import LABELLED, Alternative, Element, Split, Step
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import app_key, is_launcher, name_in
from faithful_agent.core.tree import PasswordField, names_a_password, on_screen
from faithful_agent.data.recording import RecordedStep, Recording, check_holds


def store_episode(recording: Recording, settings: Ingest, dataset: Path, length: int | None) -> list[Step]:
    """The recording's steps, or the first `length` of them, with their screenshots saved in `dataset`."""
    split = split_of(recording, settings)
    apps = _apps(recording)
    own_apps = _own_apps(recording, apps)
    secrets = tuple(dict.fromkeys((*recording.secrets, *typed_passwords(recording.steps))))

    @cache
    def app_named_in(goal: str) -> str | None:
        return next(filter(None, (name_in(goal, own) for own in own_apps)), None)

    steps: list[Step] = []
    for index, (recorded, app) in enumerate(zip(recording.steps[:length], apps, strict=False)):
        with located(recorded.place):
            content, size = _screenshot(recorded, settings.limits)
            recorded.action.check_fits(size)
            if not recorded.goal.strip():
                raise InputError("the goal is empty")
            elements = on_screen(recorded.elements, size)
            target, guessed = _target(recorded, elements, size)
            others = [_aimed(each, elements, size) for each in recorded.also_right]
        step = Step(
            source=recording.source,
            episode=recording.episode,
            index=index,
            split=split,
            goal=recorded.goal.strip(),
            screenshot=screenshots.save(dataset, content),
            size=size,
            action=recorded.action,
            history=() if recorded.generated else _history(recording, steps, size, settings.limits.history_actions),
            elements=elements,
            tree=on_screen(recorded.tree, size) or None,
            target=target,
            target_guessed=guessed,
            app=app,
            goal_app=None if recorded.generated else app_named_in(recorded.goal),
            instruction=(recorded.instruction or "").strip() or None,
            thought=(recorded.thought or "").strip() or None,
            can_open=recorded.can_open,
            subsplits=tuple(dict.fromkeys((*recording.subsplits, *recorded.subsplits))),
            generated=recorded.generated,
            secrets=secrets,
            day=recorded.day,
        )
        if recorded.trap:
            step = replace(step, kind="trap", family=LABELLED + recorded.trap, target_gone=not step.action.tap)
        others += equivalents(step) if settings.recoveries else ()
        steps.append(replace(step, also_right=tuple(dict.fromkeys(others))))
    return steps


def split_of(recording: Recording, settings: Ingest) -> Split:
    if recording.split:
        return recording.split
    app = _main_app(recording) if settings.split_by == "app" else None
    position = draw("split", "app", app) if app else draw("split", recording.task or recording.episode)
    if position < settings.test_share:
        return "test"
    return "validation" if position < settings.test_share + settings.validation_share else "train"


def _history(recording: Recording, earlier: list[Step], size: Size, most: int) -> tuple[Action, ...]:
    """The latest actions, in pixels of a screenshot of that size."""
    first_size = earlier[0].size if earlier else size
    done = [(action, first_size) for action in recording.history] + [(e.action, e.size) for e in earlier[-most:]]
    return tuple(action if then == size else action.rescaled(then, size) for action, then in done[-most:])


def _screenshot(recorded: RecordedStep, limits: Limits) -> tuple[bytes, Size]:
    content = recorded.content(limits)
    size = screenshots.checked_size(content, limits.image_megapixels)
    if recorded.size and recorded.size != size:
        raise InputError(
            f"the screenshot is {size.width}x{size.height}, and its points and boxes are those of a "
            f"{recorded.size.width}x{recorded.size.height} screen; save it upright and at that size"
        )
    return content, size


def _main_app(recording: Recording) -> str | None:
    """The key of the app with the most steps."""
    used = (app for app, step in zip(_apps(recording), recording.steps, strict=True) if not step.action.leaves_app)
    counts = Counter(filter(None, map(app_key, used)))
    return max(counts, key=counts.__getitem__, default=None)


def _apps(recording: Recording) -> list[str | None]:
    """The app on each screen: the source's word, else the one last opened, until Home is pressed."""
    apps: list[str | None] = []
    opened = None
    for step in recording.steps:
        apps.append((step.app or "").strip() or opened)
        if step.action.leaves_app:
            opened = step.action.text
    return apps


def _own_apps(recording: Recording, apps: list[str | None]) -> list[str]:
    """Names of the apps that the episode works in. It may start in a foreign one, which it then leaves at once."""
    opened = [step.action.text for step in recording.steps if step.action.kind == "open"]
    used = [app for app, step in zip(apps, recording.steps, strict=True) if not step.action.leaves_app]
    return [app for app in dict.fromkeys(opened + used) if app and not is_launcher(app)]


def _aimed(other: Alternative, elements: tuple[Element, ...], size: Size) -> Alternative:
    """A box that is given may be large, as the shade around a dialog is."""
    if other.target:
        return replace(other, target=other.target.intersection(size.box))
    return replace(other, target=element_at(other.action.tap, elements, size)) if other.action.tap else other


def _target(recorded: RecordedStep, elements: tuple[Element, ...], size: Size) -> tuple[Box | None, bool]:
    tap = recorded.action.tap
    if tap is None:
        return None, False
    if recorded.target:
        check_holds(recorded.target, tap, size)
        given = recorded.target.intersection(size.box)
        if not is_large(given, size):
            return given, recorded.target_guessed
    found = element_at(tap, elements, size)
    return (found, False) if found else (guess_target(tap, elements, size), True)


# Telling which text was typed into a password field.


def typed_passwords(steps: Sequence[RecordedStep]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_typed_passwords(steps)))


def _typed_passwords(steps: Sequence[RecordedStep]) -> Iterator[str]:
    """In doubt a text counts as a password, since that costs only its sight in a report."""
    tapped: RecordedStep | None = None  # the step that chose the field
    for step in steps:
        if step.action.kind == "type" and step.action.text and _is_in_a_password_field(step, tapped):
            yield step.action.text
        if step.action.tap and not step.generated:
            tapped = step
        elif step.action.kind not in ("wait", "swipe"):  # Enter, Tab or a full field may move the focus
            tapped = None


def _is_in_a_password_field(typing: RecordedStep, tapped: RecordedStep | None) -> bool:
    if typing.secret or names_a_password(typing.instruction or ""):
        return True
    may_be = typing.secret is None and _shows_a_password_field(typing)
    if tapped is None or (tap := tapped.action.tap) is None:
        return may_be
    if any(isinstance(element, PasswordField) and element.box.holds(tap) for element in tapped.elements):
        return True
    size = tapped.size or Size(0, 0)
    box = tapped.target or element_at(tap, tapped.elements, size) or guess_target(tap, tapped.elements, size)
    # OCR finds a field's hint, which may lie to the left of the tap.
    row = [e.text for e in tapped.elements if e.box.top <= tap.y <= e.box.bottom and e.box.height <= 2 * box.height]
    if any(map(names_a_password, [*labels_in(box, tapped.elements), *row, tapped.instruction or ""])):
        return True
    return may_be and not _shows_a_password_field(tapped)  # the tap has opened it


def _shows_a_password_field(step: RecordedStep) -> bool:
    return any(isinstance(e, PasswordField) or (len(e.text) < 40 and names_a_password(e.text)) for e in step.elements)
