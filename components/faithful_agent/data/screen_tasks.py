"""A screen that has no goal, as an episode of one-step tasks."""

from collections.abc import Callable
from pathlib import Path
from typing import cast, get_args

from faithful_agent.core import spellings
from faithful_agent.core.errors import located
from faithful_agent.core.geometry import Size
from faithful_agent.core.steps import Split
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import is_launcher, mentions
from faithful_agent.data.hierarchy import Hierarchy
from faithful_agent.data.recording import Origin, RecordedStep, Recording, read_screenshot
from faithful_agent.data.tasks.controls import read_screen
from faithful_agent.data.tasks.kinds import tasks_for


def screen_recording(source: str, picture: Path, hierarchy: Callable[[Size], Hierarchy], origin: Origin) -> Recording:
    """A screen is an episode whose steps are its tasks, so they share a split, and intervals resample them together."""
    content = read_screenshot(picture, origin.limits)
    with located(str(picture)):
        image = screenshots.decode(content, origin.limits.image_megapixels)
    tree = hierarchy(Size(*image.size))
    screen = read_screen(tree.elements, image, tree.app, origin.cache)
    name = picture.relative_to(origin.root)
    split, folder = _split_and_app(name, origin.root)
    steps = [
        RecordedStep(
            place=str(picture),
            goal=task.goal,
            screenshot=content,
            action=task.action,
            elements=screen.elements,
            tree=tree.elements,
            target=task.target,
            target_guessed=screen.is_guessed,
            app=tree.app if tree.app and not is_launcher(tree.app) else folder or tree.app,
            can_open=not (mentions(task.goal, "open") or is_launcher(tree.app or "")),  # else it would answer as well
            size=screen.size,
            generated=True,
            secret=False,
            subsplits=(task.kind,),
            trap=task.trap,
            also_right=task.also_right,
        )
        for task in tasks_for(screen)
    ]
    return Recording(source, name.as_posix(), steps, split)


def _split_and_app(name: Path, root: Path) -> tuple[Split | None, str | None]:
    """The innermost folder that is named as a split, which may be the source's own, and the outermost other one.

    DroidBot's `states` names no app.
    """
    named = [spellings.word(folder) for folder in (root.resolve().name, *name.parent.parts)]
    splits = [cast(Split, word) for word in named if word in get_args(Split)]
    others = (folder for folder in name.parent.parts if spellings.word(folder) not in (*get_args(Split), "states"))
    return splits[-1] if splits else None, next(others, None)
