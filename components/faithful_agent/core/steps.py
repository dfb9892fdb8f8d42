"""One decision of an episode: what the agent saw, and what it should do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.geometry import Box, Size

Split = Literal["train", "validation", "test"]
Kind = Literal["general", "trap", "control"]

MODEL_LABELLED = "model-labelled"  # the subsplit of the instructions that a teacher wrote
LABELLED = "labelled-"  # before the family of a trap that a log brings, which may share its name with one of ours
ENTRIES = ("click", "open")  # the kinds of action that Back undoes


@dataclass(frozen=True)
class Element:
    box: Box
    text: str = ""
    clickable: bool = False
    scrollable: bool = False
    editable: bool = False  # a field that takes typing
    focused: bool = False  # of a field
    checked: bool | None = None  # of a switch, a check box or a radio button; None for anything else
    selected: bool = False  # as the open tab is
    name: str = ""  # its resource id, without the package
    described: bool = False  # its text is a description for screen readers, which the picture need not show

    def to_json(self) -> dict[str, Any]:
        """As in a step log. What only some elements have is left out of the others."""
        given = {name: value for name, value in vars(self).items() if value or (name == "checked" and value is False)}
        return {"box": [], "text": "", "clickable": False, "scrollable": False} | given | {"box": list(self.box)}


@dataclass(frozen=True)
class Alternative:
    """An action that is as right as the one that a step teaches."""

    action: Action
    target: Box | None = None  # of a tap

    def to_json(self) -> dict[str, Any]:
        """As in a step log."""
        return self.action.to_json() | ({"target": list(self.target)} if self.target else {})


@dataclass(frozen=True)
class Step:
    """A recorded step, or a trap or control made from one. Coordinates are pixels of `screenshot`."""

    source: str
    episode: str
    index: int
    split: Split
    goal: str
    screenshot: str  # its name in the screenshot store
    size: Size
    action: Action
    history: tuple[Action, ...] = ()
    elements: tuple[Element, ...] = ()
    target: Box | None = None
    target_guessed: bool = False
    app: str | None = None  # the app on the screen
    goal_app: str | None = None  # the goal's own words for the app that it concerns
    instruction: str | None = None
    thought: str | None = None
    can_open: bool = True  # whether the `open` action is on offer
    subsplits: tuple[str, ...] = ()
    kind: Kind = "general"
    family: str | None = None
    edited: Box | None = None  # the part of the screen that a trap or control changed
    mark: str | None = None  # the noun by which a thought names that change
    situation: str | None = None  # the trap, in words for the teacher
    sought: str | None = None  # the label that a trap's goal asks for, where the recorded goal did not
    target_gone: bool = False  # a trap whose screen lacks what the goal needs
    always_strict: bool = False  # a looser protocol would pass the very mistake that this trap tests for
    also_right: tuple[Alternative, ...] = ()
    generated: bool = False  # its goal was written from the screen, and nobody recorded it
    secrets: tuple[str, ...] = ()  # what its episode types into password fields; a goal or a history may hold it too
    day: str | None = None  # on which it was recorded, as 2026-01-31
    tree: tuple[Element, ...] | None = None  # what a phone would list, where an edit covers some of `elements`

    @property
    def listed(self) -> tuple[Element, ...]:
        """What an agent is given. `elements` are what the picture shows."""
        return self.elements if self.tree is None else self.tree

    @property
    def trap(self) -> str | None:
        """The family as its log names it, if the step was recorded as a trap."""
        return self.family.removeprefix(LABELLED) if self.family and self.family.startswith(LABELLED) else None

    @property
    def is_recorded(self) -> bool:
        """Any other step was made from a recorded one, its `origin`."""
        return self.kind == "general" or self.trap is not None

    @property
    def episode_id(self) -> str:
        return f"{self.source}/{self.episode}"

    @property
    def origin(self) -> str:
        """The id of the recorded step."""
        return f"{self.episode_id}/{self.index}"

    @property
    def id(self) -> str:
        return self.origin if self.is_recorded else f"{self.origin}/{self.family}-{self.kind}"


def is_second_visit(history: Sequence[Action]) -> bool:
    """Whether the agent came here, went Back, and came again in the same way."""
    return len(history) >= 3 and history[-1].kind in ENTRIES and tuple(history[-3:-1]) == (history[-1], BACK)
