"""Reading a thought, in English and Chinese: what the agent will do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Intent:
    moves: frozenset[str]  # any of these carries it out: "tap the back arrow" is a click or Back
    verb: str
    clause: str  # from the verb to the next verb, a negation or the sentence's end, with its quotations
    start: int  # of the verb, in the thought
    is_wish: bool  # "I need to open Maps" may take several steps


@dataclass(frozen=True)
class Plan:
    """A sentence that states an intent. Of several steps only the first is one; several intents are alternatives."""

    intents: list[Intent]
    sentence: str
    is_later: bool  # "Then I tap OK"


_TAP = r"(?:tap|tapping|click|clicking|press|pressing|hit|select|selecting|choose|pick|touch)"
_KEY = rf"(?:{_TAP}|use|using)\s+(?:on\s+)?(?:the\s+)?(?:system\s+)?"
_GO = r"(?:go|going|navigate|navigating|head|return|returning|move|step)"
_WIDGET = r"\s+(?:button|key|icon|arrow|tab)"
_SWIPES = "up down left right"
_SLIDE = r"(?:swip(?:e|ing)|drag(?:ging)?|slid(?:e|ing)|flick)"
_SCROLL = r"scroll(?:ing)?"
_THING = r"(?:\s+(?:the\s+)?\w+)??\s+(?:to(?:wards?)?\s+)?(?:the\s+)?"
_THE_APP = r"\s+(?:this|the)\s+(?:\w+\s+)?app"
_FROM = r"(?!\s+to\s+(?:the\s+)?(?:left|right|top|bottom))"

# Moves, English, Chinese. At one place in the text the earlier row wins. "Scroll down" names the view's movement to
# some writers and the finger's to others, so it fixes only the axis.
_PHRASES = [
    ("long_press", rf"long[- ]?{_TAP}|(?:{_TAP}\s+and\s+)?hold", "长按"),
    ("double_tap", rf"double[- ]?{_TAP}", "双击"),
    ("Recents click", rf"(?:{_KEY}|(?:open|show)\s+(?:the\s+)?)(?:recents|recent\s+apps|app\s+switcher)", None),
    ("Home click", rf"{_KEY}home{_WIDGET}", "(?:点击|按下?)(?:主页|主屏幕|home)(?:键|按钮)"),
    (
        "Home",
        rf"{_KEY}home|(?:press|navigate)_home|{_GO}\s+(?:back\s+)?(?:to\s+(?:the\s+)?)?home\s?screen",
        "(?:返回|回到|回)(?:主屏幕?|桌面)",
    ),
    ("Home Back click", rf"{_GO}\s+(?:back\s+)?to\s+(?:the\s+)?home(?:\s?page)?", "(?:返回|回到)(?:主页|首页)"),
    ("Home", rf"{_GO}\s+(?:back\s+)?home", None),
    ("Back click", rf"{_KEY}back{_WIDGET}", "(?:点击|按下?)返回(?:键|按钮|箭头)?"),
    (
        "Home Back Recents open click",
        rf"(?:{_GO}\s+back|return(?:ing)?|switch(?:\s+back)?)(?=\s+to\s+(?:(?-i:[A-Z][a-z])|the(?:\s+\w+){{1,2}}\s+app\b))",
        None,
    ),
    ("Back", rf"{_KEY}back|{_GO}\s+back|back\s+out|{_GO}\s+to\s+(?:the\s+)?previous", "返回|后退|退回"),
    ("Home Back", rf"(?:leave|exit|quit){_THE_APP}", "(?:退出|离开)(?:当前|这个|该|此)?应用"),
    ("Home Back click", rf"close{_THE_APP}", None),
    ("Back click", r"(?:close|dismiss|leave|exit)(?=\s+(?:it|this|that|the)\b)", None),
    ("Enter click", rf"{_KEY}enter{_WIDGET}", None),
    ("Enter", rf"{_KEY}(?:enter|return)", "(?:按下?|点击)?回车"),
    ("Menu click", rf"{_KEY}menu", None),
    ("click key", r"press|pressing|hit", "按下"),
    ("click", rf"{_TAP}|toggle|(?:turn|switch)\s+(?:on|off)", "点击|单击|轻触|点按|点一下|点开|选择"),
    *(
        (way, rf"{_SLIDE}{_THING}{way}(?:wards?)?{_FROM}", f"[向往]?{sign}[滑划]动?")
        for way, sign in zip(_SWIPES.split(), "上下左右", strict=True)
    ),
    ("up down", rf"{_SCROLL}{_THING}(?:up|down)(?:wards?)?", "[向往][上下]滚动"),
    ("left right", rf"{_SCROLL}{_THING}(?:left|right)", "[向往][左右]滚动"),
    (_SWIPES, f"{_SLIDE}|{_SCROLL}", "滑动|滚动|拖动"),
    (
        "type",
        r"type|typing|enter|entering|input(?!\s+(?:field|box|bar|area))|write|fill\s+in",
        "输入(?![框栏法])|键入|填写",
    ),
    ("open click", r"open|opening|launch|launching", "打开|启动"),
    ("wait", r"wait(?!,)|waiting", "等待|稍等|等一下"),
    ("answer", r"answer|reply\s+to\s+the\s+user", "回答"),
    ("ask_user", r"ask(?:ing)?\s+(?:the\s+)?user", "询问用户|问用户|请用户"),
    ("failure", r"give\s+up|giving\s+up|report\s+(?:a\s+)?failure", "放弃"),
    ("success", r"finish|(?:task|goal)\s+(?:is|has\s+been)\s+(?:now\s+)?(?:completed?|done|achieved)", "任务已?完成"),
    ("success failure", r"stop|terminate|end\s+the\s+task", "结束任务|终止"),
]
_ANY_PHRASE = re.compile(
    "|".join(
        rf"((?<![a-z])(?:{english})(?![a-z]){f'|{chinese}' if chinese else ''})" for _, english, chinese in _PHRASES
    ),
    re.IGNORECASE,
)
QUOTED = re.compile(
    r"\"[^\"\n]{0,200}\"|“[^”\n]{0,200}”|「[^」\n]{0,200}」|【[^】\n]{0,200}】|«[^»\n]{0,200}»|„[^“\n]{0,200}“"
    r"|(?<![A-Za-z0-9])['‘](?:[^'’\n]|(?<=[A-Za-z])['’](?=[A-Za-z0-9])){1,80}['’](?![A-Za-z0-9])"
)
_SENTENCE = re.compile(r"(?:[^.!?;\n。！？；]|\.(?=\S))+")
_CLAUSE_BREAK = re.compile(
    r"[,:，：]|\b(?:but|so|therefore|and\s+(?:I|will|instead))\b|而是|所以|因此|但", re.IGNORECASE
)
_NEGATION = re.compile(
    r"\b(?:not|never|cannot|unable|avoid|without|nothing|nowhere|instead\s+of|rather\s+than|no\s+(?:need|way|point))\b"
    r"|n['’]t\b|不(?!过|如)|无法|无需|别|没法|避免",
    re.IGNORECASE,
)
# What stands before a verb that is really a noun or a function's name, lies in the past, or is a condition or an aim.
_NO_PLAN = re.compile(
    r"(?:\b(?:the|a|an|is|are|was|already|after|before|by\s+not|if\s+I|this|that|for|of|with|text|search|bus)\s+"
    r"|(?:\b(?:options?|buttons?|no\s.*|(?:tapped|clicked|pressed)\s(?:(?!\b(?:need|have|now)\b).)*|in\s+order)\s+|^\s*)to\s+|已经?|刚才?|为了|`)$",
    re.IGNORECASE,
)
_PURPOSE = re.compile(r"\b(?:to|so\s+that|which|where)\b|以便?|来|从而", re.IGNORECASE)
_CONCLUDES = re.compile(
    r"\b(?:so(?!\s+(?:that|as|\w+\s+can)\b)|but|therefore|instead)\b|所以|因此|但|而是", re.IGNORECASE
)
_ALTERNATIVE = re.compile(r"\bor\b|或", re.IGNORECASE)
_LISTED = re.compile(r"[,/、，]")
_LATER = re.compile(r"\b(?:and|then)\b|然后|接着|再|并", re.IGNORECASE)
_MEANS = re.compile(r"\bby\s+$", re.IGNORECASE)
# A sentence that says what the action will bring about.
_CONSEQUENCE = re.compile(r"\s*(?:this|that|it)\s+(?:will\s+|should\s+)?(?:let|allow|enable|help)s?\b", re.IGNORECASE)
_SEQUEL = re.compile(
    r"\W*(?:(?:and\s+)?then|after(?:wards?|\s+(?:that|this|which|\w+ing))|from\s+there"
    r"|(?:once|later),?\s+(?:I|we|it|on|in|the|there|this|that|done))\b|\s*[2-9]\)|\s*(?:然后|接着|之后|随后)",
    re.IGNORECASE,
)
# These open a later step only after a first one: "I have typed it. Next, I tap OK" is about now.
_NEXT = re.compile(r"\W*(?:(?:next|finally|lastly)(?:,| step\b| I\b)|最后|下一步)", re.IGNORECASE)
_FIRST = re.compile(r"\bfirst\s*$|^\W*first\b|先", re.IGNORECASE)
_TAKEN_NOW = re.compile(r"(?:^|:|\bI(?: will|['’]ll)?(?: now)?)\W*$")
_LATER_ITEM = re.compile(r"(?:\n|[.!] ) *(?:[Ss]tep )?[2-9]\. \Z")  # before a sentence, on its line
_WISH = re.compile(r"\b(?:(?:need|have|want|going)\s+to|let\s+me|let['’]s|should|must|will)\b|['’]ll\b|需要|要", re.I)
_TO_ANOTHER_APP = re.compile(r"\b(?:open|launch)\s+(?:\w+\s+){1,3}app\b|home\b", re.IGNORECASE)


def masked(text: str) -> str:
    """Quotations are labels, never verbs. Blanking them keeps every offset."""
    return QUOTED.sub(lambda quotation: "_" * len(quotation[0]), text)


def plans(thought: str) -> Iterator[Plan]:
    """From the last sentence back, since a thought ends on what it has settled on; then the later steps, in order."""
    bare, later = masked(thought), []
    sentences = list(_SENTENCE.finditer(bare))
    for number, sentence in reversed(list(enumerate(sentences))):
        start, written = sentence.start(), thought[sentence.start() : sentence.end()]
        if not _CONSEQUENCE.match(written) and (intents := _intents(sentence[0], written, start)):
            is_next = number > 0 and _NEXT.match(sentence[0]) and _is_a_first_step(sentences[number - 1][0])
            if is_next or _SEQUEL.match(sentence[0]) or _LATER_ITEM.search(bare[max(start - 12, 0) : start + 1]):
                later.append(Plan(intents, written, is_later=True))
            else:
                yield Plan(intents, written, is_later=False)
    yield from reversed(later)


def _is_a_first_step(bare: str) -> bool:
    """An order or "I will", and no wish or report."""
    intents = _intents(bare, bare, 0)
    return bool(_FIRST.search(bare)) or any(_TAKEN_NOW.search(bare, 0, each.start) for each in intents)


def last_intents(thought: str) -> tuple[list[Intent], str]:
    """The intents that the thought has settled on, and their sentence."""
    return next(((plan.intents, plan.sentence) for plan in plans(thought)), ([], ""))


def _intents(bare: str, written: str, offset: int) -> list[Intent]:
    verbs: list[tuple[re.Match[str], str]] = []  # each with what leads up to it
    later = None  # where the second step of the plan begins
    for verb in _ANY_PHRASE.finditer(bare):
        lead_in = _CLAUSE_BREAK.split(bare[max(verb.start() - 80, 0) : verb.start()])[-1]
        if _NEGATION.search(lead_in) or _NO_PLAN.search(lead_in):
            continue
        between = bare[verbs[-1][0].end() : verb.start()] if verbs else ""
        if not verbs or _CONCLUDES.search(between):
            verbs, later = [(verb, lead_in)], None
        elif later is None and _is_alternative(between, verb[0], bare[verb.end() :]):
            verbs.append((verb, lead_in))
        elif later is None and (_LATER.search(between) or _is_listed(between)):
            later = verb.start()
        elif later is None and _MEANS.search(between):  # "go back by tapping the arrow"
            verbs[-1] = verb, lead_in
    intents, ends = [], [*(verb.start() for verb, _ in verbs[1:]), later or len(written)]
    for (verb, lead_in), end in zip(verbs, ends, strict=False):
        moves = frozenset(_PHRASES[(verb.lastindex or 1) - 1][0].split())
        if "Back" in moves and later and _TO_ANOTHER_APP.search(bare, later):  # Home does both at once
            moves |= {"Home"}
        clause = written[verb.start() : _before_negation(bare, verb.end(), end)]
        intents.append(Intent(moves, verb[0], clause, offset + verb.start(), bool(_WISH.search(lead_in))))
    return intents


def _before_negation(bare: str, start: int, end: int) -> int:
    """Where a clause stops naming its object: "tap 7, not 8" names only the 7."""
    negation = _NEGATION.search(bare, start, end)
    return negation.start() if negation else end


def _is_alternative(between: str, verb: str, after: str) -> bool:
    """Whether a second verb is on offer too, rather than the first one's purpose or sequel, or part of a label."""
    if not between.strip():
        return not verb[0].isupper()  # "tap Stop" names a button
    are_steps = _LATER.search(after) and not _ALTERNATIVE.search(after)  # "go home, open Clock and tap Timer"
    return bool((_is_listed(between) and not are_steps) or _ALTERNATIVE.search(between))


def _is_listed(between: str) -> bool:
    return bool(_LISTED.search(between)) and not _PURPOSE.search(between) and not _LATER.search(between)
