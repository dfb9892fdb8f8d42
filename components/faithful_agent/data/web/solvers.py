"""Scripted demonstrations of MiniWoB++ tasks. Each gives the right actions in any state, with the one to teach first.

None goes straight to what the screen does not show: tabs, sections and folders are searched in their order.
"""

import re
from collections.abc import Callable, Sequence

from faithful_agent.core.actions import Action, swipe
from faithful_agent.core.steps import Alternative
from faithful_agent.data.web.page import SIZE, Node, Page

Right = list[Alternative]


def _tap(nodes: Sequence[Node]) -> Right:
    """Any that is in view, or else a swipe toward the first."""
    taps = [Alternative(Action("click", node.box.centre), node.box) for node in nodes if node.box]
    return taps or [Alternative(swipe("down" if node.is_above else "up", SIZE)) for node in nodes[:1]]


def _fill(fields: Sequence[Node], texts: Sequence[str]) -> Right:
    """Nothing, once each field has its text."""
    wrong = [(field, text) for field, text in zip(fields, texts, strict=True) if field.text != text]
    typing = [Alternative(Action("type", text=text)) for field, text in wrong if field.is_on]
    return typing or _tap([field for field, _ in wrong])


def _named(page: Page, selector: str, text: str) -> list[Node]:
    return [node for node in page.find(selector) if node.text == text]


def _quoted(page: Page) -> list[str]:
    return re.findall(r'"(.*?)"', page.goal)


def _stressed(page: Page) -> list[str]:
    """The words that the goal has in bold."""
    return page.texts("#query .bold, #query b")


def _submit(page: Page) -> Right:
    return _tap(page.find("#area button, #area .final"))


def _button(page: Page) -> Right:
    return _tap(_named(page, "#area button, .alink", *_quoted(page)))


def _dialog(page: Page) -> Right:
    return _tap(_named(page, ".ui-dialog-buttonset button", *_quoted(page)) or page.find(".ui-dialog-titlebar-close"))


def _tab(page: Page) -> Right:
    return _tap([tab for tab in page.find("#area a") if tab.text in page.goal])


def _nth_field(page: Page) -> Right:
    return _tap([field for number, field in enumerate(page.find("#area input"), 1) if str(number) in page.goal])


def _section(page: Page) -> Right:
    return _tap(page.find("#area h3[aria-expanded=false]")) or _submit(page)


def _hidden_link(page: Page) -> Right:
    """Any other tab or section may hold it."""
    if links := _named(page, ".alink", *_quoted(page)):
        return _tap(links)
    heads = page.find("#area a, #area h3")
    after = next((at + 1 for at, head in enumerate(heads) if head.is_on), 0)
    first, *others = (head for head in heads[after:] + heads[:after] if not head.is_on)
    return _tap([first, *others] if first.box else [first])


def _choices(page: Page) -> Right:
    wanted = re.sub(r"^Select |( from the scroll list)? and click Submit\.$", "", page.goal)
    wrong = [each for each in page.find("#area label, option") if each.is_on != (f", {each.text}, " in f", {wanted}, ")]
    return _tap(wrong) or _submit(page)


def _option(page: Page) -> Right:
    options = _named(page, "#area label", page.goal.split()[1])
    return _submit(page) if any(option.is_on for option in options) else _tap(options)


def _form(page: Page) -> Right:
    """One text may be meant for all fields."""
    fields, texts = page.find("#area input"), _quoted(page)
    return _fill(fields, texts * (len(fields) // len(texts))) or _submit(page)


def _film(page: Page) -> Right:
    fields = {head.text: field for head, field in zip(page.find("th"), page.find("td input"), strict=True)}
    return _fill([fields[name] for name in ("Genre", "Director", "Year")], _stressed(page)) or _submit(page)


def _table(page: Page) -> Right:
    cells, (key,) = page.texts("td"), _stressed(page)
    return _fill(page.find("#tt"), [dict(zip(cells[::2], cells[1::2], strict=True))[key]]) or _submit(page)


def _tree(page: Page) -> Right:
    return _tap(_named(page, "#tree span", *_quoted(page)) or page.find(".expandable-hitarea"))


def _post(page: Page) -> Right:
    user, label = _stressed(page)
    at = page.texts(".username").index(user)
    post = f".media[data-result='{at}']"
    if label in ("Reply", "Retweet", "Like"):
        return _tap(page.find(f"{post} .{label.lower()}"))
    return _tap([item for item in page.find(f"{post} li") if item.text.startswith(label)] or page.find(f"{post} .more"))


def _mail(page: Page) -> Right:
    sender, *text = _stressed(page)
    deed = next(deed for deed in ("reply", "forward", "trash", "star") if f" {deed} " in page.goal)
    if page.find("#main"):
        at = page.texts("#main .email-sender").index(sender)
        row = f"#main [data-index='{at}']"
        (name,), (whole,) = page.find(f"{row} .email-sender"), page.find(row)
        if not name.box:
            return _tap([name])
        icons = [icon for icon in page.find(f"{row} .{deed}") if icon.box]
        return [Alternative(Action("click", name.box.centre), whole.box), *_tap(icons)]
    if page.texts("#email .email-sender") == [sender]:
        if fields := page.find(f"#{deed} .forward-sender, #{deed} #reply-text"):
            return _fill(fields, text) or _tap(page.find(f"#send-{deed}"))
        if buttons := page.find(f"#email .{deed}, #email .email-{deed}"):
            return _tap(buttons)
    return _tap(page.find("#close-email, #close-reply, #close-forward, #search-cancel"))


SOLVERS: dict[str, Callable[[Page], Right]] = {
    "click-button": _button,
    "click-checkboxes": _choices,
    "click-collapsible": _section,
    "click-collapsible-2": _hidden_link,
    "click-dialog-2": _dialog,
    "click-link": _button,
    "click-option": _option,
    "click-scroll-list": _choices,
    "click-tab": _tab,
    "click-tab-2": _hidden_link,
    "email-inbox": _mail,
    "email-inbox-delete": _mail,
    "email-inbox-forward": _mail,
    "email-inbox-star-reply": _mail,
    "enter-password": _form,
    "enter-text": _form,
    "focus-text-2": _nth_field,
    "login-user": _form,
    "multi-orderings": _film,
    "navigate-tree": _tree,
    "read-table": _table,
    "social-media": _post,
}
