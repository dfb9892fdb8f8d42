"""What a page shows step by step: the gallery, where the misses lie, and a sample of RFT's rollouts."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.seeding import draw
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import read_records
from faithful_agent.evaluate.intervals import Estimate
from faithful_agent.evaluate.report.pages import Pictures
from faithful_agent.evaluate.results import Results

APP_METRICS = ("sr", "general_sr", "trap_sr", "blind_action", "over_abstention")

_MOST_CARDS = 300
_MOST_APPS, _FEWEST_STEPS = 8, 5
_KINDS = {"general": "ordinary steps", "control": "controls", "trap": "traps"}
# The first that holds names an outcome.
_NAMES = {
    "sr": "right",
    "unparseable": "unparseable",
    "blind_action": "blind action",
    "over_abstention": "needless abstention",
}


@dataclass(frozen=True)
class Card:
    origin: Step
    step: Step
    answers: dict[str, tuple[ParsedAnswer, str]]  # by model: its answer, and the outcome's name
    tags: tuple[str, ...]  # the subject's outcome first


def cards(
    results: Results,
    subject: str,
    pictures: Pictures,
    steps: Sequence[Step] | None = None,
    tagged: Mapping[str, str] | None = None,
) -> list[Card]:
    """Families and outcomes take turns, so a rare failure is as sure to be shown as a common success.

    `subject` is the model that the page is about. `tagged` holds a further tag for some of the steps, by id.
    """
    by_id = {step.id: step for step in results.steps}
    groups: dict[tuple[object, ...], list[Card]] = defaultdict(list)
    for step in sorted(results.steps if steps is None else steps, key=lambda step: draw("gallery", step.id)):
        answers = {
            model: (pictures.mask.answer(made.answers[step.id], step.id), _name(results, model, step))
            for model, made in results.predictions.items()
        }
        *earlier, (last, (_, name)) = answers.items()
        tags = [answers[subject][1]]
        if earlier and (earlier[-1][1][1] == "right") != (name == "right"):
            tags.append(f"{'mended' if name == 'right' else 'broken'} by {last}")
        if tagged and step.id in tagged:
            tags.append(tagged[step.id])
        card = Card(by_id[step.origin], step, answers, tuple(tags))
        groups[step.kind != "trap", step.family or "", step.kind, card.tags].append(card)
    in_turns = filter(None, chain.from_iterable(zip_longest(*(groups[key] for key in sorted(groups)))))
    return [card for card in list(in_turns)[:_MOST_CARDS] if pictures.add(card.origin, card.step)]


def typical_mistake(results: Results, subject: str, shown: Sequence[Card]) -> Card | None:
    """A card with the subject's commonest mistake, by preference one that can be seen on the screen."""
    mistakes = Counter(_name(results, subject, step) for step in results.counted)
    del mistakes["right"]

    def rank(card: Card) -> tuple[int, bool, bool, bool]:
        is_mended = any(tag.startswith("mended") for tag in card.tags)
        return mistakes[card.tags[0]], bool(card.step.edited), is_mended, card.step.family in results.families

    return max((card for card in shown if card.tags[0] in mistakes), key=rank, default=None)


def _name(results: Results, model: str, step: Step) -> str:
    if results.predictions[model].answers[step.id].failure:
        return "failed request"
    return next((name for metric, name in _NAMES.items() if results.outcomes[model][step.id].get(metric)), "wrong")


@dataclass(frozen=True)
class Confusion:
    done: list[str]  # the columns: right, then the wrong actions, the commonest first
    rows: dict[tuple[str, str], Counter[str]]  # by kind of step and expected action


def expected_against_done(results: Results, model: str) -> Confusion:
    def done(step: Step, answer: ParsedAnswer) -> str:
        if results.outcomes[model][step.id]["sr"]:
            return "right"
        if answer.action is None:
            return "no action"
        return "wrong place or text" if answer.action.name == step.action.name else answer.action.name

    rows: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for step in sorted(results.counted, key=lambda step: (list(_KINDS).index(step.kind), step.action.name)):
        rows[_KINDS[step.kind], step.action.name][done(step, results.predictions[model].answers[step.id])] += 1
    totals = sum(rows.values(), Counter[str]())
    return Confusion(["right", *(name for name, _ in totals.most_common() if name != "right")], dict(rows))


def worst_apps(results: Results, model: str) -> dict[str, dict[str, Estimate | None]]:
    """The rates of the apps with the lowest overall SR, among those with a miss and enough steps."""
    by_app = defaultdict(list)
    for step in results.counted:
        if step.app:
            by_app[step.app].append(step)
    rates = {
        app: sum(results.outcomes[model][step.id]["sr"] for step in steps) / len(steps)
        for app, steps in sorted(by_app.items())
        if len(steps) >= _FEWEST_STEPS
    }
    worst = sorted((app for app in rates if rates[app] < 1), key=rates.__getitem__)[:_MOST_APPS]
    return {app: {metric: results.rate(model, metric, by_app[app]) for metric in APP_METRICS} for app in worst}


@dataclass(frozen=True)
class Group:
    """The rollouts of one prompt in RFT."""

    iteration: int
    family: str
    goal: str
    right_action: Action
    rollouts: Sequence[Mapping[str, Any]]  # as the file has them, with the action parsed
    screen: Step | None  # a screen that was made during the training is in no dataset


def rollout_groups(file: Path, datasets: Sequence[Path], pictures: Pictures) -> list[Group]:
    records = [pictures.mask.group(record) for record in read_records(file)]
    wanted = {record["screenshot"] for record in records}
    stored = (step for step in read_steps(*datasets, split="train", outline=True) if step.screenshot in wanted)
    screens = {step.screenshot: replace(step, target=None) for step in stored} if records else {}

    def group(record: Mapping[str, Any]) -> Group:
        rollouts = [
            {**each, "action": each["action"] and Action.from_json(each["action"])} for each in record["rollouts"]
        ]
        screen = screens.get(record["screenshot"])
        shown = screen if screen and pictures.add(screen) else None
        right = Action.from_json(record["right_action"])
        return Group(record["iteration"], record["family"], record["goal"], right, rollouts, shown)

    return [group(record) for record in records]
