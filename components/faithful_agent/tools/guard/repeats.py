"""Finding, from a task's earlier screens and actions, that an action would lead nowhere new."""

import math

from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Question
from faithful_agent.core.drawing import has_changed, reduced
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store.screenshots import decode

_UNSEEN_EFFECT = ("wait", "key", "ask_user", "answer", "terminate")  # these do their work without changing the screen
_TRIES = 3  # a Retry, a shutter or a slow page may need more than one
_SAME_TAP, _SAME_SWIPE = 0.02, 0.15  # between two starts, of the screen's shorter side


class Trail:
    """The screens of a task so far. Each is decoded only if an action's return calls for it."""

    def __init__(self, question: Question) -> None:
        self._question, self._now = question, len(question.earlier)
        self._reduced: dict[int, Image.Image | None] = {}

    def times_here(self, action: Action) -> list[int]:
        """The earlier steps that took this action on the present screen."""
        taken = zip(range(self._now), self._question.history, strict=False)
        size = self._question.size
        return [at for at, earlier in taken if _is_same(action, earlier, size) and self._are_alike(at, self._now)]

    def futile_since(self, action: Action) -> int | None:
        """The last such step, if the action has had its tries and every screen after that had been seen before."""
        if action.kind in _UNSEEN_EFFECT or not (times := self.times_here(action)):
            return None
        last = times[-1]
        has_left_in_vain = action.abstains and not self.is_unchanged_since(last)
        if len(times) < _TRIES and not has_left_in_vain:
            return None
        are_old = (any(self._are_alike(at, old) for old in range(last, -1, -1)) for at in range(last + 1, self._now))
        return last if all(are_old) else None

    def is_unchanged_since(self, step: int) -> bool:
        return all(self._are_alike(at, self._now) for at in range(step + 1, self._now))

    def _are_alike(self, first: int, second: int) -> bool:
        ours, theirs = self._picture(first), self._picture(second)
        return ours is not None and theirs is not None and not has_changed(ours, theirs)

    def _picture(self, step: int) -> Image.Image | None:
        if step not in self._reduced:
            if step == self._now:
                self._reduced[step] = reduced(self._question.image())
            else:
                screen = self._question.earlier[step].screen
                self._reduced[step] = reduced(decode(screen.content(), Limits().image_megapixels)) if screen else None
        return self._reduced[step]


def _is_same(first: Action, second: Action, size: Size) -> bool:
    if (first.name, first.text, first.direction) != (second.name, second.text, second.direction):
        return False
    if first.coordinate is None or second.coordinate is None:
        return True
    return math.dist(first.coordinate, second.coordinate) <= (_SAME_TAP if first.tap else _SAME_SWIPE) * min(size)
