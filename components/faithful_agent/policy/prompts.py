"""What the agent is asked: an observation, and the prompt that a model family makes of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from PIL import Image
from torch import Tensor

from faithful_agent.domain.actions import Action
from faithful_agent.domain.geometry import Size
from faithful_agent.domain.steps import Step
from faithful_agent.store import screenshots


@dataclass(frozen=True)
class Observation:
    screenshot: str  # names the picture's content
    image: Callable[[], Image.Image]  # called only when its features are not cached
    size: Size
    goal: str
    history: tuple[Action, ...] = ()
    instruction: str | None = None
    can_open: bool = True

    @classmethod
    def of(cls, step: Step, stored: screenshots.Screenshots) -> Self:
        image = partial(stored.image, step.screenshot)
        return cls(step.screenshot, image, step.size, step.goal, step.history, step.instruction, step.can_open)


@dataclass(frozen=True, eq=False)
class Screen:
    """The start of every prompt about one screenshot, up to the end of the image."""

    ids: Tensor  # [tokens]
    positions: Tensor  # [axes, tokens]: one axis for ordinary RoPE, three for M-RoPE
    features: dict[str, Tensor]  # the vision tower's output, in the family's own terms

    @property
    def next_position(self) -> int:
        return int(self.positions.max()) + 1


@dataclass(frozen=True)
class Prompt:
    screen: Screen
    ids: tuple[int, ...]  # from the end of the image to the start of the answer
