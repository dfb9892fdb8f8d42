"""Reading a screen's elements: what a tap aims at, what a box says, and what is in plain view."""

from collections.abc import Sequence

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.geometry import Box, Point, Size, square
from faithful_agent.core.steps import Alternative, Element, Step
from faithful_agent.core.text import fold, is_launcher, words

BACK_LABELS = {
    fold(label)
    for label in (
        *("Back", "Go back", "Navigate up", "Navigate back", "Back button", "Back arrow", "←"),
        *("返回", "向上导航", "转到上一层级", "戻る", "뒤로", "Zurück", "Retour", "Atrás", "Voltar", "Назад"),
    )
}
# What an icon can say without a word.
ICON_WORDS = frozenset(
    {
        *words("search find menu more options settings preferences back up home close add new create edit delete"),
        *words("remove clear share refresh reload play pause next previous send help info filter sort profile account"),
        *words("favorite favorites like cart call camera download"),
        *("搜索", "菜单", "更多", "设置", "返回", "首页", "关闭", "添加", "编辑", "删除", "分享", "播放"),
    }
)

_BARS = 0.15  # of the height: the app's bar at the top, and the system's at the bottom
_GUESS_SIDE = 0.08  # of the screen's longer side
_CAPTION_GAP = 0.025  # likewise
_ICON_SIDE = 0.12  # likewise, at most
_LONGEST_LABEL = 32
_WHOLE_SCREEN = 0.85  # of its area, which the system's bars take from


def has_hierarchy(elements: Sequence[Element]) -> bool:
    """Whether they come from a hierarchy, whose boxes are exact. OCR finds nothing clickable."""
    return any(element.clickable or element.scrollable for element in elements)


def is_readable(label: str) -> bool:
    """Accessibility labels can be file names and addresses, which the screen does not show."""
    plain = sum(char.isalnum() or char in " -'&" for char in label)
    return 0 < len(label) <= _LONGEST_LABEL and plain >= 0.8 * len(label) and not set(label) & set('_"=')


def is_large(box: Box, size: Size) -> bool:
    """Over a quarter of the screen: a target that large would let any tap pass."""
    return 4 * box.area > size.box.area


def may_be_icon(box: Box, size: Size) -> bool:
    """Small and about square. Its label may be a description that is written nowhere."""
    return max(box.width, box.height) <= min(_ICON_SIDE * max(size), 2 * min(box.width, box.height))


def element_at(tap: Point, elements: Sequence[Element], size: Size) -> Box | None:
    """The smallest element holding the tap, grown to the smallest clickable one that wholly contains it."""
    holding = sorted(
        (element for element in elements if element.box.holds(tap) and not is_large(element.box, size)),
        key=lambda element: element.box.area,
    )
    if not holding:
        return None
    smallest = holding[0].box
    return next((element.box for element in holding if element.clickable and element.box.contains(smallest)), smallest)


def guess_target(tap: Point, elements: Sequence[Element], size: Size) -> Box:
    """A square around the tap, joined with a caption just under it."""
    box = square(tap, _GUESS_SIDE * max(size)).intersection(size.box)
    captions = [e.box for e in elements if e.text and is_caption(e.box, box, size)]
    return box.union(min(captions, key=lambda caption: caption.top)) if captions else box


def is_caption(text: Box, icon: Box, size: Size) -> bool:
    return (
        icon.centre.y < text.top <= icon.bottom + _CAPTION_GAP * max(size)
        and icon.left <= text.centre.x <= icon.right
        and text.width <= 3 * icon.width
        and text.height <= icon.height
    )


def labels_in(box: Box, elements: Sequence[Element]) -> list[str]:
    """The texts inside a box, top first."""
    inside = sorted((e for e in elements if e.text and e.box.mostly_in(box)), key=lambda e: (e.box.top, e.box.area))
    return list(dict.fromkeys(element.text for element in inside))


def in_plain_view(elements: Sequence[Element], size: Size) -> list[Element]:
    """The elements that no pop-up may be covering.

    Android calls an element visible even under an overlay. A large element may be one, so what it overlaps is in
    doubt unless it can be its child: listed after it, and wholly inside it. A list, as in a drawer, covers only what
    comes before it.
    """
    large = [(at, e) for at, e in enumerate(elements) if is_large(e.box, size)]
    # A mere name for the whole screen, as the Pixel launcher's "Home" is, covers nothing.
    layers = {e.box: at for at, e in large if e.clickable or (e.text and e.box.area < _WHOLE_SCREEN * size.box.area)}
    lists = {e.box: at for at, e in reversed(large) if e.scrollable}

    def is_clear(at: int, box: Box) -> bool:
        if any(at < list_at and box.mostly_in(each) for each, list_at in lists.items()):
            return False
        return all(at > layer_at and layer.contains(box) for layer, layer_at in layers.items() if layer.overlaps(box))

    return [e for at, e in enumerate(elements) if not is_large(e.box, size) and is_clear(at, e.box)]


# Actions that are as right as a recorded one.


def equivalents(step: Step) -> tuple[Alternative, ...]:
    """Back for a tap on the back arrow, and a tap on an app's icon for `open`."""
    if step.action.kind == "open":
        return _icons(step, fold(step.action.text or ""))
    return (Alternative(BACK),) if step.action.kind == "click" and _is_back_arrow(step) else ()


def _is_back_arrow(step: Step) -> bool:
    """In the body of a page, "Back" may be a part of the body or the other side of a card."""
    if step.target is None or _BARS < step.target.centre.y / step.size.height < 1 - _BARS:
        return False
    return any(fold(label) in BACK_LABELS for label in labels_in(step.target, step.elements))


def _icons(step: Step, name: str) -> tuple[Alternative, ...]:
    """Inside an app, its name is a title or a link."""
    if step.app and not is_launcher(step.app):
        return ()
    in_view = in_plain_view(step.elements, step.size)
    boxes = (element_at(e.box.centre, in_view, step.size) for e in in_view if e.text and fold(e.text) == name)
    return tuple(Alternative(Action("click", box.centre), box) for box in dict.fromkeys(boxes) if box)
