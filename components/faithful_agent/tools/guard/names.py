"""The label that a tap is said to be aimed at. A description, such as "the first result", is no label."""

import re
from dataclasses import dataclass

from faithful_agent.core.agent import Question
from faithful_agent.core.intents import QUOTED, claimed_labels, last_intents


@dataclass(frozen=True)
class Name:
    text: str
    is_exact: bool  # it was quoted, so all of its words belong to the label


_LONGEST_THOUGHT = 2000  # characters that are read, from its end
_LONGEST_NAME = 80

# In "open Settings" and "turn on Wi-Fi" the object may be several taps away.
_TAPS = re.compile(r"tap|click|press|hit|touch|hold|select|choose|pick|点击|单击|轻触|点按|长按|选择", re.IGNORECASE)
_CONTROL = r"(?i:button|tab|option|row|item|entry|link|label|text|menu item|chip|section|category|app|按钮|选项|标签)"
# These are called after what they are for, and need not show that word.
_WORDLESS = re.compile(
    r"\b(?:[Ii]con|arrow|symbol|logo|image|picture|photo|thumbnail|avatar|field|box|textbox|bar|input|area|key|drop.?down"
    r"|slider)\b|图标|箭头|图片|头像|[框栏]"
)
_LEAD_IN = re.compile(
    rf"\s*(?:(?:on|the)\s+)*(?:(?:\w+\s+)?{_CONTROL}\s+(?:(?:labell?ed|named|called|titled|that says)\s+)?(?=\W))?"
)
_LINK = r"(?:to|of|and|with)"
_PAST_THE_NAME = (
    rf"(?:{_LINK}|at|in|on|for|from|by|under|below|above|near|beside|next|inside|then|so|or|but|because|since|as|which"
    r"|that|again|now|first|here|instead|once|twice|located|shown|displayed)"
)
_WORD = r"[^\s,;:()\"“”]+"
_UNQUOTED = re.compile(
    rf"{_WORD}(?: (?!(?:{_PAST_THE_NAME}|{_CONTROL})\b){_WORD}| {_LINK} (?=[A-Z]){_WORD}| (?:in|on|now)$)*"
)
_NOUN_PHRASE_END = re.compile(rf"[,;:，]|\b{_PAST_THE_NAME}\b")
_IT = re.compile(r"it\b|它")
_INTRODUCED = re.compile(
    rf"(?:^|[.!?] )(?:The |Find (?:the )?|I (?:can )?see (?:the |an? )?)?({QUOTED.pattern})(?: {_CONTROL})?"
    r"(?: is (?:at|in|on|visible|shown)\b[^.,\"]{0,60})?[,.]? (?:so |and )?(?:I(?: will|'ll| should| need to)? )?$"
)
_NOTHING_MORE = re.compile(rf"\s*{_CONTROL}?[\s.。!]*")


def target_name(thought: str, question: Question) -> Name | None:
    """The agent's own word comes first. A goal is about this step only if it is one order to tap, not yet obeyed."""
    for text in (thought[-_LONGEST_THOUGHT:], question.instruction or ""):
        if (order := _order_in(text)) and (order.name or not _IT.match(order.rest)):
            return order.name
    order = _order_in(question.goal[-_LONGEST_THOUGHT:])
    is_one_step = order and order.comes_first and _NOTHING_MORE.fullmatch(order.rest)
    return order.name if order and is_one_step and not any(action.tap for action in question.history) else None


@dataclass(frozen=True)
class _Order:
    name: Name | None
    rest: str  # of the sentence, after the name
    comes_first: bool


def _order_in(text: str) -> _Order | None:
    intents, sentence = last_intents(text)
    if not intents or intents[0].moves.isdisjoint({"click", "long_press"}):
        return None
    verb = intents[0].verb
    # The clause itself would end inside a label such as "Not now".
    start = text.rfind(sentence) + sentence.rfind(intents[0].clause)
    before, after = text[:start], text[start + len(verb) : text.rfind(sentence) + len(sentence)]
    rest = _LEAD_IN.sub("", after, count=1).rstrip(" .")
    if len(intents) > 1 or not _TAPS.search(verb):
        return _Order(None, after, comes_first=False)
    if it := _IT.match(rest):
        introduced = _INTRODUCED.search(before)
        label = introduced[1] if introduced else next(claimed_labels(sentence.strip()), None)
        comes_first = introduced is not None and introduced.start() == 0
        return _Order(_name(label), rest[it.end() :], comes_first) if label else _Order(None, rest, comes_first=False)
    found = QUOTED.match(rest) or (_UNQUOTED.match(rest) if rest[:1].isupper() else None)
    if not found:
        return _Order(None, rest, comes_first=False)
    phrase = _NOUN_PHRASE_END.split(QUOTED.sub("", rest), maxsplit=1)[0]
    name = None if _WORDLESS.search(phrase) else _name(found[0])
    return _Order(name, rest[found.end() :], comes_first=not before.strip())


def _name(written: str) -> Name | None:
    """OCR misses many a lone digit or sign, so a name needs two letters."""
    is_quoted = QUOTED.fullmatch(written) is not None
    text = written[1:-1].strip() if is_quoted else written
    if text.lower().endswith((" logo", " icon")):
        return None
    return Name(text, is_quoted) if sum(map(str.isalpha, text)) > 1 and len(text) <= _LONGEST_NAME else None
