"""The words of generated tasks.

Wordings are grouped by what they ask and never by the right action, which only the screen may tell.
"""

from random import Random

from faithful_agent.core.text import words


def _each(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split("|"))


TAP = _each(
    """Tap {label} | Tap on {label} | Press {label} | Select {label} | Choose {label} | Click {label}
    | Click on {label} | Hit {label} | Pick {label} | Open {label} | Go to {label} | Find {label} and tap it
    | Tap the {label} button | Press the {label} button | Select the {label} option | Use the {label} option
    | Touch {label} | Tap {label} on this screen | Look for {label} and select it | Go with {label}"""
)
TAP_ICON = _each("Tap the {label} icon | Press the {label} icon | Click the icon for {label} | Use the {label} icon")
TAP_PLACE = _each("Tap {place} | Tap on {place} | Select {place} | Open {place} | Choose {place} | Click {place}")
SHOW = _each(
    """Go to the {label} tab | Switch to {label} | Show {label} | Make sure {label} is selected | Bring up {label}
    | Show me the {label} section | Be on the {label} tab | Change to {label} | Get to the {label} view"""
)
SET = {
    True: _each(
        """Turn on {label} | Turn {label} on | Enable {label} | Switch on {label} | Make sure {label} is on
        | Activate {label} | Set {label} to on | Make sure {label} is checked | Have {label} selected"""
    ),
    False: _each(
        """Turn off {label} | Turn {label} off | Disable {label} | Switch off {label} | Make sure {label} is off
        | Deactivate {label} | Set {label} to off | Make sure {label} is unchecked"""
    ),
}
TYPE = _each("Type {text} | Enter {text} | Write {text} | Type in {text} | Input {text} | Put {text} in the box")
TYPE_IN = _each(
    """Type {text} in the {label} field | Enter {text} in {label} | Type {text} into {label}
    | Fill in {label} with {text} | Enter {text} as the {label} | Put {text} in the {label} box
    | In the {label} field, type {text} | Use {text} for {label} | Set {label} to {text} | For {label}, enter {text}
    | Write {text} in the {label} box"""
)
SEARCH = _each(
    """Search for {text} | Search {text} | Look up {text} | Do a search for {text} | Type {text} in the search box
    | Enter {text} in the search bar | Use the search to find {text} | Get search results for {text}"""
)
# By the finger's way.
SWIPE = {
    "up": _each(
        """Scroll down | Scroll down a bit | Scroll down the list | Show what is further down | Swipe up to see more
        | Scroll toward the bottom | See more below | Move down the page"""
    ),
    "down": _each(
        """Scroll up to what is above | Scroll back toward the top | Show what is further up | Swipe downward
        | Move up the page | Scroll up to the start"""
    ),
    "left": _each("Swipe left | Swipe from right to left | Scroll to what is further right | Show more to the right"),
    "right": _each("Swipe right | Swipe from left to right | Scroll back to what is further left"),
}
GO_BACK = _each("Go back | Go back one screen | Return to the last screen | Step back | Leave this page and go back")
GO_HOME = _each("Go to the phone's main screen | Leave the app for the launcher | Press the phone's Home key")

ORDINALS = ("first", "second", "third", "fourth", "fifth")
THINGS = ("item", "entry", "option", "one")
NEIGHBOURS = {
    "up": ("above", "just above", "right above"),
    "down": ("below", "under", "just below", "right under"),
    "left": ("to the left of", "left of"),
    "right": ("to the right of", "just right of"),
}

# Words that real labels hold, of which none does for another. A near miss swaps one for another of its line.
CONTRASTS = tuple(
    line.split()
    for line in """google facebook apple twitter microsoft amazon yahoo
    monday tuesday wednesday thursday friday saturday sunday
    january february april june july august september october november december
    daily weekly monthly yearly hourly
    day week month year
    minutes hours days weeks months
    photo document song
    photos documents songs podcasts books
    video audio text
    music news sports weather games movies travel
    contact event task note alarm playlist folder
    contacts events tasks notes alarms playlists folders
    account device network calendar
    privacy shipping refund cookie
    password username birthday address
    email fax
    import export print
    add remove rename
    create delete duplicate
    share download translate
    first last middle
    size color language
    notification battery storage keyboard
    notifications downloads subscriptions payments
    history bookmarks reviews coupons
    cart wishlist
    home work school
    local international
    english spanish french german""".splitlines()
)

_OPENINGS = ("Please ", "Can you ", "Could you ", "I want to ", "I'd like to ", "Now ", "I need you to ", "Just ")
_JOINTS = {"as", "for", "in", "into", "to", "with"}


def worded(wordings: tuple[str, ...], rng: Random, label: str = "", text: str = "", place: str = "") -> str:
    """People quote or do not, and care little for case. Only a text to type keeps its own."""
    wording = rng.choice(wordings)
    is_unclear = not wording.endswith("{text}") and not _JOINTS.isdisjoint(words(text))
    text = f'"{text}"' if rng.random() < 0.35 or is_unclear else text
    label = rng.choices([label, f'"{label}"', f"'{label}'", label.lower()], [8, 4, 1, 6])[0]
    opening = rng.choice(_OPENINGS) if rng.random() < 0.2 and not wording.startswith(("In ", "For ")) else ""
    if opening or rng.random() < 0.3:
        wording = wording[0].lower() + wording[1:]
    goal = opening + wording.format(label=label, text=text, place=place)
    is_open_ended = goal[-1].isalnum() or goal[-1] in "\"'"
    return goal + ("?" if opening.startswith("C") else ".") if is_open_ended and rng.random() < 0.25 else goal


# Texts to type.

_NOUNS = _each(
    """lamp | bicycle | garden | invoice | pasta | guitar | museum | jacket | ticket | camera | kettle | harbour
    | recipe | budget | concert | pillow | laptop | river | bakery | tent | novel | piano | sofa | coffee | airport
    | backpack | library | meeting | sneakers | carpet | dinner | yoga | hotel | printer | tomato | island | podcast
    | wallet | blanket | market | report | bridge | candle | soup | puzzle | mirror | train | workshop | helmet
    | picnic | rent | chess | umbrella | salad | forest | charger | lesson | wedding | curtains | pharmacy | movie
    | desk | tea | boots"""
)
_QUALITIES = _each(
    """red | quiet | cheap | wooden | best | small | vintage | spicy | weekly | electric | green | used | waterproof
    | new | nearby | french | winter | kids | leather | quick | late | organic | blue | folding | family | summer
    | free | old"""
)
_VERBS = _each("buy | fix | book | return | clean | order | pack | check | pay for | pick up | ask about | bring")
_TIMES = _each("today | tomorrow | on Monday | at 5 | before noon | next week | tonight | this weekend | near me")
_NAMES = _each(
    """Ada | Bruno | Chen | Dara | Emil | Farah | Gus | Hana | Ivo | Jade | Kofi | Lena | Mateo | Nia | Omar | Priya
    | Rosa | Sam | Tariq | Uma | Vera | Will | Yuki | Zoe | Anna | David | Maria | John | Alice | Peter"""
)
_PLACES = _each("Lisbon | Osaka | Nairobi | Denver | Lima | Oslo | New York | Cape Town | Delhi | Paris | San Diego")
_SYLLABLES = _each(
    "al | ber | cor | dan | el | fen | gar | hol | is | ka | lin | mo | nor | os | pe | ri | son | ta | vik"
)
_TEXTS = {
    "email": _each("{name}@example.com | {name}.{made_up}@example.com | {noun}{number}@example.org"),
    "address": _each("example.com/{noun} | www.example.org | {made_up}.example.com | https://example.net/{number}"),
    "phone": _each("555-01{pair} | 20255501{pair} | 415 555 01{pair}"),
    "number": _each("{number} | {pair} | {digit} | {pair}.{digit}"),
    "name": _each("{name} | {made_up} | {name} {made_up}"),
    "search": _each(
        """{noun} | {quality} {noun} | {noun} {other} | {quality} {noun} {other} | {noun} in {place} | {place}
        | {made_up} | {name} {made_up} | how to {verb} a {noun} | {place} {noun} | {noun} {time}
        | {noun} under {number}"""
    ),
    "any": _each(
        """{noun} | {quality} {noun} | {verb} the {noun} | {verb} {noun} {time} | {noun} with {name} | {made_up}
        | {name} | {noun} {digit} | {place} {noun} | {noun} and {other} | hello {name} | see you {time}"""
    ),
}
# What a field is for, by a word in its label or its resource id. The first that fits counts.
PURPOSES = {
    "address": ("url", "website", "web address"),
    "search": ("search", "query", "搜索"),
    "email": ("mail",),
    "phone": ("phone", "mobile"),
    "number": ("amount", "number", "price", "quantity", "code"),
    "name": ("name",),
}


def text_for(purpose: str, rng: Random) -> str:
    """Made-up words cannot be learnt, only copied."""
    noun, other = rng.sample(_NOUNS, 2)
    text = rng.choice(_TEXTS[purpose]).format(
        noun=noun,
        other=other,
        quality=rng.choice(_QUALITIES),
        verb=rng.choice(_VERBS),
        time=rng.choice(_TIMES),
        name=rng.choice(_NAMES),
        place=rng.choice(_PLACES),
        made_up="".join(rng.sample(_SYLLABLES, rng.randint(2, 3))).title(),
        number=rng.randint(100, 9999),
        pair=rng.randint(10, 99),
        digit=rng.randint(1, 9),
    )
    if purpose in ("email", "address"):
        return text.lower()
    return text[0].upper() + text[1:] if rng.random() < 0.3 else text
