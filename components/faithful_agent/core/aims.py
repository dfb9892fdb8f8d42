"""What a tap is said to be aimed at, and how sure that reading is. The guard and the consistency reward share it.

Agents write too freely for any reading to be right every time. So an aim tells how far it may be held against a tap.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from faithful_agent.core.claims import citation, claimed_labels
from faithful_agent.core.intents import QUOTED, Intent, Plan, masked, plans

# What the screen is to show there: the name itself, a drawing, perhaps other words than the name, or nothing.
Kind = Literal["label", "icon", "field", "place"]
# 'Tap "Save"' is sure. In 'open "Settings"' the name is likely at the tap, but may be several taps away. A guess is a
# word such as "compose" in "the compose button", or a label that the answer says it sees.
Certainty = Literal["sure", "likely", "guess"]


@dataclass(frozen=True)
class Aim:
    phrase: str  # in the agent's words, without its purpose
    names: tuple[str, ...] = ()  # any of them will do; "the first result" has none
    kind: Kind = "label"
    certainty: Certainty = "guess"
    is_quoted: bool = False  # so all the words of a name belong to the label

    @property
    def is_described(self) -> bool:
        """Whether it tells anything of its own, as "the three dots" does and "it" does not."""
        return bool(self.names) or not _REFERS_BACK.fullmatch(self.phrase)


_LONGEST_NAME = 120
_TAPS = re.compile(r"tap|click|press|hit|touch|hold|点击|单击|双击|轻触|点按|点一下|长按|按下", re.IGNORECASE)
_TAPPING = {"click", "long_press", "double_tap"}

_CONTROL = (
    r"(?:button|tab|option|row|item|entry|link|label|text|menu|chip|section|category|app|folder|file|chat|channel"
    r"|conversation|contact|card|tile|setting|suggestion|switch|toggle|checkbox|radio)s?\b|按钮|选项|标签|应用"
)
_KINDS: dict[Kind, str] = {
    "place": r"\b(?:outside|anywhere|blank|empty|canvas|background|body|editor|area|space|screen|map|video|player)\b"
    r"|空白|区域|屏幕",
    "icon": r"\b(?:[Ii]con|arrow|chevron|symbol|logo|image|picture|photo|thumbnail|avatar|dots?|hamburger|FAB|slider"
    r"|key)s?\b|图标|箭头|图片|头像",
    "field": r"\b(?:[Ff]ield|box|textbox|bar|input|drop.?down|selector|picker|EditText)s?\b|[框栏]",
}
_NOUN = "|".join([_CONTROL, *_KINDS.values()])

# These name a control for a program, and stand nowhere on the screen.
_HANDLES = re.compile(
    r"[(\[（][^()\[\]（）\"“']*[)\]）]|[*`]|\b(?:(?:at|with)\s+)?(?:the\s+)?(?:UI\s+)?"
    r"(?i:index|element|number|tag|id|coordinates?|position)\s*[#:=]?\s*\d+(?:,\s*\d+)?|^\s*(?:at\s+)?\d+[ ,]+\d+"
    r"|\b(?:[A-Z][a-z]+)+(?:View|Layout|Button|Box|Group)\b|\bUI\b"
)
_ENDS_A_LABEL = r" \w+ (?:button|option)"  # "the Mark as read button", "the Continue with Google option"
# Where the object ends. In small letters only, since "Not now" and "To" are labels.
_PURPOSE = re.compile(
    rf"\b(?:(?<!next )to(?! [A-Z_])|(?:and(?! [A-Z][a-z])|as)(?!{_ENDS_A_LABEL})|so|because|since|then|but|or"
    r"|before|after|instead|rather|not|again|will|would|(?:which|that) (?!is _|says|reads|shows))\b"
    r"|,(?!\s*(?:_|\d|which is _))|[;!?，。；\n]|\.(?!\w)| [-–—] |以便?|来|然后|并|进入|查看"
)
# From here on it tells where the object is, as in 'the switch next to "Wi-Fi"'.
_BESIDE = re.compile(
    r"\s(?:at|of|under|below|above|beneath|between|near|beside|next to|inside|within|located|from the|(?P<for>for)"
    rf"|(?:in|on)(?= (?:the|this|that|an?|my|its|top|screen|row)\b| [A-Z_\d]))\s+(?!{_CONTROL})\S"
)
_BESIDE_IN_CHINESE = re.compile(r".*[_\w](?:旁边?|[左右上下][侧边方面角]|[里中内后上]面?|中[间央部]|[顶底][部端])的")
_ORDINAL = re.compile(r"\b(?:first|second|third|last|top|next|latest|newest|oldest|recent|\d+(?:st|nd|rd|th))\b|第.个")
_LEAD_IN = re.compile(r"\s*(?:(?:directly|on|the|an?|my)\s+)*")
_CAPITALISED = re.compile(
    rf"(?<![\w'’.-])(?!I\b)[A-Z0-9](?:(?!\s*(?:\b|(?=[^ -~]))(?:{_NOUN})"
    rf"|\s(?:with(?!{_ENDS_A_LABEL})|from|first|now,|here)\b)[ -~À-ỹ])*"
)
_COPIED = re.compile(rf"[\u3040-\u9fff]+(?= (?:{_NOUN}))")  # from the screen into an English sentence
# "The compose button" may bear that word. "The blue button" and "the invitation email" need not.
_CALLED = re.compile(
    r"\b(?!(?:this|that|same|other|another|one|its|correct|right|left|bottom|big|small|blue|green|red|action)\b)"
    r"(?<!-)([a-z][a-z-]+) (?:button|tab|option|link|chip|folder|app)\b|([\u4e00-\u9fff]{2,8}?)(?:按钮|选项|标签)"
)
_BEARS = re.compile(rf"\b(?:with|from|for|named|called|titled|labell?ed|says|reads|containing|{_CONTROL}) $")
_REFERS_BACK = re.compile(
    r"\W*(?:it\b.*|(?:there|element|one|它|该|这个)\W*|(?:this|that)(?: \w+){0,2}\W*|(?:the )?(?:first|second) one\W*)?"
)
_SEEN = re.compile(
    r"\b(?:see|shows?|showing|displayed as|reads|says|labell?ed|titled|named|text|description|subject|from"
    r"|there is|there's)(?: (?:the|an?))? ?$",
    re.IGNORECASE,
)
_SHOWN = re.compile(rf" ?(?:\w+ )?(?:{_CONTROL})| at | is (?:at|in|on|visible|shown|there|displayed)\b")
_UNSEEN = re.compile(r"\b(?:no|not|cannot|missing|need|will|should|find|look|if|was)\b|n['’]t\b|[没不]|需要", re.I)
_SOUGHT = re.compile(r"\b(?i:find|locate|look for)\b[^_,]*?(?P<name>_+)[\w ]{0,40} and (?:then )?$")
# After a verb, these show that the tap is only weighed, or lies in the past.
_WEIGHED = re.compile(r"[^.!?\n。]*?(?:\?|, but\b)")
_TOLD_OF = re.compile(r"[^.,!?\n]*?\b(?:would(?! be)|did|didn['’]t|worked|failed|opened)\b")
_REFUSED = re.compile(
    r"(?:\b(?:not|never|avoid|instead of|rather than)|n['’]t|不要|不能|而不是)(?: want to)? ?"
    rf"(?:(?:{_TAPS.pattern})\w*? (?:on )?|{_TAPS.pattern})?(?:the )?(?:{QUOTED.pattern}|[A-Z]\w+)"
)
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。]")

_ORDER = re.compile(
    r"(?:(?:please|now|just|(?:can|could|would|will)\s+you|I(?:\s+want|\s+need|\s+would\s+like|['’]d\s+like)"
    r"(?:\s+you)?\s+to)\s+){0,3}(?P<app>in\s+[^,]{1,40},\s*)?(?:find\s+(?P<found>.+?)\s+and\s+)?"
    r"(?P<verb>tap|click|press|hit|touch|long[- ]press|open|show|go\s+to|select|choose|pick|view"
    r"|turn\s+(?:on|off)|enable|disable)\s+"
    r"(?P<object>(?:(?!\b(?:and|then)\b|[,.;]\s).)+?)(?P<inside>\s+in\s+(?:the\s+)?(?-i:[A-Z])[\w ]*)?[\s.!?]*",
    re.IGNORECASE,
)


def aim_of(thought: str) -> Aim | None:
    """The object of the tap that the thought has settled on. "It" and "element 8" are looked up further back."""
    is_settled, refers_back = True, None
    for plan in plans(thought):
        intent = plan.intents[0]
        if intent.moves.isdisjoint(_TAPPING) or "Back" in intent.moves or len(plan.intents) > 1:
            if refers_back is None:
                is_settled = False
            continue
        after_verb = thought[intent.start + len(intent.verb) :]
        if after_verb.startswith("("):  # a call, such as tap(3)
            continue
        aim = _read(after_verb, "sure" if _TAPS.search(intent.verb) else "likely")
        if not aim.is_described:
            refers_back = refers_back or _introduced(thought, plan, intent)
            if refers_back.certainty != "guess":
                break
        elif refers_back and refers_back.names and not aim.is_quoted:
            break
        elif is_settled and not plan.is_later and not _is_weighed(intent.verb, masked(after_verb)):
            return aim if aim.names or aim.kind != "label" else replace(aim, names=_seen(thought))
        else:
            return replace(aim, certainty="guess")
    if refers_back:
        return refers_back if is_settled else replace(refers_back, certainty="guess")
    return Aim("", names, is_quoted=True) if (names := _seen(thought)) else None


def aim_of_target(target: str) -> Aim:
    """`Answer.target` is a label as it stands, unless it reads as a description."""
    aim = _read(target, "sure")
    is_described = aim.is_quoted or re.search(rf"^(?:[Tt]he|an?) |\s(?:{_NOUN})|{_KINDS['icon']}", target)
    if is_described or _ORDINAL.match(target) or not _is_name(target):
        return replace(aim, phrase=target)
    return Aim(target, (target.strip(),), "label", "sure", is_quoted=True)


def aim_of_goal(goal: str) -> Aim | None:
    """Of a goal that is one order. Only "Tap Timer" is sure: "In Clock, show Timers" may take several steps."""
    order = _ORDER.fullmatch(masked(goal.strip())) if len(goal) <= 2 * _LONGEST_NAME else None
    if not order:
        return None
    start, end = order.span("found" if order["found"] else "object")
    aim, is_in_app = _read(goal.strip()[start:end], "sure"), order["app"] or order["inside"]
    is_a_tap = _TAPS.search(order["verb"]) or order["verb"].lower() in ("select", "choose", "pick")
    if aim.certainty == "sure" and is_a_tap and not is_in_app:
        return aim
    # An app's own name may stand for its icon.
    return replace(aim, certainty="guess", kind=aim.kind if is_in_app else "icon") if aim.names else None


def tapped_phrases(thought: str) -> list[str]:
    """The object of every tap that it plans, now or later."""
    intents = (intent for plan in plans(thought) for intent in plan.intents if intent.moves & _TAPPING)
    return [_object(thought[intent.start + len(intent.verb) :]) for intent in intents]


def without_refusals(thought: str) -> str:
    """'I will not tap "Delete"' is no word for a tap on Delete."""
    bare = masked(thought)  # a label may hold a negation of its own
    return _REFUSED.sub(lambda found: found[0] if bare[found.start()] == "_" else " ", thought)


def _is_weighed(verb: str, after: str) -> bool:
    return bool(_WEIGHED.match(after) or (verb.endswith("ing") and _TOLD_OF.match(after)))


def _object(after_verb: str) -> str:
    text = after_verb[: 4 * _LONGEST_NAME]
    for handle in reversed(list(_HANDLES.finditer(masked(text)))):
        text = text[: handle.start()] + text[handle.end() :]
    end = _PURPOSE.search(masked(text))
    return _LEAD_IN.sub("", text[: end.start() if end else None] + " ", count=1).strip(" :")


def _read(after_verb: str, certainty: Certainty) -> Aim:
    phrase = _object(after_verb)
    bare, start, end = masked(phrase), 0, len(phrase)
    if chinese := _BESIDE_IN_CHINESE.match(bare):
        start = chinese.end()
    for beside in _BESIDE.finditer(bare):
        # 'The chat for "Ann"' shows her name, but 'the first result for "tea"' need not show the query.
        if not beside["for"] or _ORDINAL.search(bare, 0, beside.start()) or "_" in bare[: beside.start()]:
            end = beside.start()
            break
    head, bare = phrase[start:end], bare[start:end]
    kind: Kind = next((kind for kind, nouns in _KINDS.items() if re.search(nouns, bare)), "label")
    if quoted := [found[0][1:-1].strip() for found in QUOTED.finditer(head)]:
        names = tuple(filter(_is_name, quoted))
        is_drawing = not names or names[0].lower().endswith((" icon", " logo"))
        return Aim(phrase, names, "icon" if is_drawing else kind, certainty, is_quoted=True)
    if _ORDINAL.search(head):
        return Aim(phrase, (), kind)
    if (found := _CAPITALISED.search(head)) and _is_name(name := found[0].strip()):
        is_plain = found.start() == 0 or re.match(rf"\s*(?:{_NOUN})", head[found.end() :])
        # "The PDF file" and "the 3 dots" describe, and quote nothing.
        describes = re.match(r"[A-Z]{3,4}\b|\d", name) and name != head and not head.endswith("button")
        # 'The chat with Sam' shows his name, but 'the story about Rome' need not show Rome.
        describes = describes or not (is_plain or _BEARS.search(head, 0, found.start()))
        return Aim(phrase, () if describes else (name,), kind, certainty if is_plain else "likely")
    if found := _COPIED.match(head):
        return Aim(phrase, (found[0],), kind, certainty)
    if found := _CALLED.search(head):
        return Aim(phrase, (found[1] or found[2],), kind)
    return Aim(phrase, (), kind)


def _is_name(text: str) -> bool:
    """A sign such as "+" or "X" is a drawing, and a resource id or a quoted order is written nowhere."""
    is_written = sum(map(str.isalpha, text)) > 1 or re.search(r"\d|[\u4e00-\u9fff]", text)
    return bool(is_written) and len(text) <= _LONGEST_NAME and not re.search(r":id/|=$|(?i:^click (?:on|the) )", text)


def _introduced(thought: str, plan: Plan, intent: Intent) -> Aim:
    """What "it" stands for. A listed label may be an icon's description, or the words of a resource id."""
    if cited := citation(thought):
        names = (cited.label,) if _is_name(cited.label) else ()
        return Aim(cited.label, names, "field" if cited.is_field else "icon", "sure", is_quoted=True)
    if claimed := next(claimed_labels(plan.sentence.strip()), None):
        name = claimed[1:-1] if QUOTED.fullmatch(claimed) else claimed
        return Aim(claimed, (name,), "label", "sure", is_quoted=True) if _is_name(name) else Aim(claimed, (), "icon")
    before = thought[: intent.start]
    if sought := _SOUGHT.search(masked(before), max(len(before) - 2 * _LONGEST_NAME, 0)):
        return _read(before[sought.start("name") :], "likely")
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(masked(before)))]
    lately = before[starts[max(len(starts) - 2, 0)] :]
    quotations = list(QUOTED.finditer(lately))
    if len(quotations) == 1 and _seen(lately):
        aim = _read(lately[quotations[0].start() :], "likely")
        is_subject = _SHOWN.match(lately, quotations[0].end()) or not aim.phrase[len(quotations[0][0]) :].strip()
        return aim if is_subject else replace(aim, certainty="guess")
    return Aim("", _seen(lately) or _seen(thought), is_quoted=True)


def _seen(thought: str) -> tuple[str, ...]:
    """The quotations that it says are on the screen."""
    bare, names = masked(thought), []
    for found in QUOTED.finditer(thought):
        lead_in = _SENTENCE_END.split(bare[max(found.start() - 80, 0) : found.start()])[-1]
        if (_SEEN.search(lead_in) or _SHOWN.match(bare, found.end())) and not _UNSEEN.search(lead_in):
            names.append(found[0][1:-1].strip())
    return tuple(dict.fromkeys(filter(_is_name, names)))
