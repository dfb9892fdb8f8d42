"""An audit's steps as questions, and for `audit --guard` the agent's answers as they are behind the guard."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Earlier, Question, Screenshot
from faithful_agent.core.elements import labels_in
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import track
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.store.screenshots import Screenshots, encode
from faithful_agent.evaluate.report.audit import AGENT, GUARDED, Rulings
from faithful_agent.evaluate.results import Results
from faithful_agent.evaluate.task_results import guarded_tasks
from faithful_agent.tools.guard.verdict import OUTCOMES, Verdict, judge

Verdicts = Mapping[str, Verdict]  # by step id


def questions_of(steps: Sequence[Step], stored: Screenshots) -> dict[str, Question]:
    """By step id. The elements are those that a phone would list, and the earlier steps the recorded ones."""
    recorded = {step.id: (step, _as_earlier(step, stored)) for step in steps if step.is_recorded}
    return {
        step.id: replace(
            Question.of(step, stored),
            content=partial(_content, stored, step.screenshot),
            app=step.app,
            earlier=_earlier(step, recorded),
        )
        for step in steps
    }


def unseen(question: Question, blank: Step, blanks: Screenshots) -> Question:
    """The same with every screenshot blank, and no elements."""
    screen = Screenshot(blank.screenshot, blank.size, lambda: encode(blanks.image(blank.screenshot)))
    earlier = tuple(replace(each, screen=each.screen and screen) for each in question.earlier)
    return replace(Question.of(blank, blanks), elements=(), app=question.app, earlier=earlier)


def _as_earlier(step: Step, stored: Screenshots) -> Earlier:
    labels = labels_in(step.target, step.elements) if step.target else []
    screen = Screenshot(step.screenshot, step.size, partial(_content, stored, step.screenshot))
    return Earlier(screen, step.app, label=next(iter(labels), None))


def _earlier(step: Step, recorded: Mapping[str, tuple[Step, Earlier]]) -> tuple[Earlier, ...]:
    """Nothing is known of an action that a trap has added to the history."""
    origin, _ = recorded[step.origin]
    found = []
    for index, action in enumerate(step.history, origin.index - len(origin.history)):
        then, earlier = recorded.get(f"{step.episode_id}/{index}", (None, Earlier()))
        is_it = then and index < origin.index and then.action.rescaled(then.size, step.size) == action
        found.append(earlier if is_it else Earlier())
    return tuple(found)


def _content(stored: Screenshots, name: str) -> bytes:
    return stored.path(name).read_bytes()


def judge_all(results: Results, stored: Screenshots, runtime: Runtime) -> Verdicts:
    questions, answers = questions_of(results.steps, stored), results.predictions[AGENT].answers
    # A screen follows the one that it was made from, since OCR remembers the lines that they share.
    names = [step.id for step in sorted(results.steps, key=lambda step: step.origin)]
    pairs = ((questions[name], answers[name]) for name in names)
    verdicts = on_all_cores(partial(_judge, runtime.cache), pairs, runtime.workers)
    return dict(zip(names, track(verdicts, "guard", len(names)), strict=True))


def with_guard(results: Results, verdicts: Verdicts) -> Results:
    made = results.predictions[AGENT]
    guarded = Predictions(None, {name: verdicts[name].answer for name in made.answers}, {}, guarded_tasks(made.tasks))
    return replace(results, predictions={AGENT: made, GUARDED: guarded})


def rulings(verdicts: Verdicts) -> Rulings:
    return {
        name: ("stopped" if each.stops else "passed" if each.outcome == "confirmed" else "unchecked", each.reason)
        for name, each in verdicts.items()
        if each.outcome != "no_tap"
    }


def counts(verdicts: Verdicts) -> dict[str, int]:
    found = Counter(verdict.outcome for verdict in verdicts.values())
    return {outcome: found[outcome] for outcome in OUTCOMES}


def _judge(cache: Path, pair: tuple[Question, ParsedAnswer]) -> Verdict:
    question, answer = pair
    return judge(question, answer, cache=cache)
