"""Finding, from a task's earlier screens and actions, that an action would lead nowhere new."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Question
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store.screenshots import decode

_MOST_WAITS = 5  # on one screen; waiting is meant to be repeated
_STATUS_BAR = 0.05  # of the height; its clock changes by itself
_COMPARED_WIDTH = 270  # pixels: enough to show one digit's change, and few enough to even out JPEG's noise
_SAME_LEVEL = 24  # of 255
_SAME_TAP, _SAME_SWIPE = 0.02, 0.15  # between two starts, of the screen's shorter side


class Trail:
    """The screens of a task so far. Each is decoded only if an action's return calls for it."""

    def __init__(self, question: Question) -> None:
        self._question, self._screens = question, question.earlier_screens()
        self._now = len(self._screens)
        self._reduced: dict[int, NDArray[np.int16]] = {}

    def times_here(self, action: Action) -> list[int]:
        """The earlier steps that took this action on the present screen."""
        taken = zip(range(self._now), self._question.history, strict=False)
        size = self._question.size
        return [at for at, earlier in taken if _is_same(action, earlier, size) and self._are_alike(at, self._now)]

    def futile_since(self, action: Action) -> int | None:
        """The last such step, if every screen after it had been seen before."""
        times = self.times_here(action)
        if len(times) < (_MOST_WAITS if action.kind == "wait" else 1):
            return None
        last = times[-1]
        are_old = (any(self._are_alike(at, old) for old in range(last, -1, -1)) for at in range(last + 1, self._now))
        return last if all(are_old) else None

    def is_unchanged_since(self, step: int) -> bool:
        return all(self._are_alike(at, self._now) for at in range(step + 1, self._now))

    def _are_alike(self, first: int, second: int) -> bool:
        ours, theirs = self._pixels(first), self._pixels(second)
        if ours is None or theirs is None or ours.shape != theirs.shape:
            return False
        return bool(np.abs(ours - theirs).max() <= _SAME_LEVEL)

    def _pixels(self, step: int) -> NDArray[np.int16] | None:
        if step not in self._reduced:
            if step == self._now:
                image = self._question.image()
            elif content := self._screens[step]:
                image = decode(content, Limits().image_megapixels)
            else:
                return None
            self._reduced[step] = _reduce(image)
        return self._reduced[step]


def _reduce(image: Image.Image) -> NDArray[np.int16]:
    below_the_bar = (0, int(_STATUS_BAR * image.height), image.width, image.height)
    return np.asarray(image.reduce(max(min(image.size) // _COMPARED_WIDTH, 1), below_the_bar), dtype=np.int16)


def _is_same(first: Action, second: Action, size: Size) -> bool:
    if (first.name, first.text, first.direction) != (second.name, second.text, second.direction):
        return False
    if first.coordinate is None or second.coordinate is None:
        return True
    return math.dist(first.coordinate, second.coordinate) <= (_SAME_TAP if first.tap else _SAME_SWIPE) * min(size)
