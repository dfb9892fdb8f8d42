"""What an edit does to a screen's elements: those that the picture shows, and those that a phone would list."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from faithful_agent.core.elements import has_hierarchy
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element, Step

Nodes = tuple[Element, ...]
# From the recorded tree, the painted region and the edit's own nodes, to the tree of the edited screen.
Listed = Callable[[Nodes, Box, Nodes], Nodes]


def in_their_place(tree: Nodes, region: Box, own: Nodes) -> Nodes:
    """The app shows something else there, or nothing."""
    gone = [at for at, node in enumerate(tree) if node.box.mostly_in(region)]
    at = next((at for at in gone if _says_something(tree[at])), gone[0] if gone else len(tree))
    return (*_outside(tree[:at], region), *own, *_outside(tree[at:], region))


def on_top(tree: Nodes, region: Box, own: Nodes) -> Nodes:
    """A view of the app lies over its others, which Android goes on listing. The bars' backgrounds stay last."""
    end = max((at + 1 for at, node in enumerate(tree) if _says_something(node)), default=0)
    return (*tree[:end], *own, *tree[end:])


def unlisted(tree: Nodes, region: Box, own: Nodes) -> Nodes:
    """Another window lies over the app, whose own is still the one that is listed."""
    return tree


def alone(tree: Nodes, region: Box, own: Nodes) -> Nodes:
    """A modal window is listed instead of the app's."""
    return own


def painted_over(step: Step, region: Box, own: Nodes, listed: Listed) -> Step:
    """The step once a region shows `own`."""
    seen = _like(step.elements, own)
    if listed is in_their_place:
        shown = in_their_place(step.elements, region, seen)
    else:
        shown = (*_outside(step.elements, region), *(node for node in seen if node.text))
    return with_elements(step, shown, listed(step.listed, region, _like(step.listed, own)))


def with_elements(step: Step, shown: Nodes, tree: Nodes) -> Step:
    """A screen that was recorded without a tree gets none."""
    return replace(step, elements=shown, tree=tree if has_hierarchy(step.listed) and tree != shown else None)


def _like(recorded: Nodes, own: Nodes) -> Nodes:
    """An edit's nodes say no more of themselves than the recorded ones do."""
    if not has_hierarchy(recorded):
        return tuple(Element(node.box, node.text) for node in own if node.text)
    return own if any(node.name for node in recorded) else tuple(replace(node, name="") for node in own)


def _outside(nodes: Sequence[Element], region: Box) -> Nodes:
    return tuple(node for node in nodes if not node.box.mostly_in(region))


def _says_something(node: Element) -> bool:
    return bool(node.text) or node.clickable or node.scrollable
