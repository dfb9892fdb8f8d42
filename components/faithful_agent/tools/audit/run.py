"""An audit: from a dataset and an agent to the report, with no workspace and no training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Answerer, Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.evaluate import Evaluate
from faithful_agent.core.settings.ingest import Ingest
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.audits import ANSWERS, AUDIT, DATASETS, METRICS
from faithful_agent.core.store.dataset import held_out_families, read_steps, trained_families
from faithful_agent.core.store.files import is_vacant, write_json, write_table
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.evaluate.blank_floor import blank_answers, blank_steps
from faithful_agent.evaluate.gate import check
from faithful_agent.evaluate.ocr_floor import with_ocr_floor
from faithful_agent.evaluate.report.audit import AGENT, GUARDED, write_audit
from faithful_agent.evaluate.report.evaluation import Verdict, generated_note
from faithful_agent.evaluate.results import Results
from faithful_agent.evaluate.whole_tasks import MOST_STEPS, demo_tasks, drive
from faithful_agent.tools.audit import doubts, guarded, memory
from faithful_agent.tools.audit.choice import AgentChoice
from faithful_agent.tools.audit.data import prepare
from faithful_agent.tools.audit.guarded import questions_of, unseen
from faithful_agent.tools.guard.whole_tasks import drive_both_ways

REPORT, _BREAKDOWN, _GUARDED_TASKS = "index.html", "breakdown.csv", "guarded.tasks.json"

_TRIAL = 24  # recorded steps; if the answers to them show that there can be no score, the rest is not asked


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    metrics: dict[str, dict[str, Any]]  # as in metrics.json
    findings: str  # the report's first screen, in words


@dataclass(frozen=True)
class Audit:
    agent: AgentChoice
    data: Ingest
    max_steps: int
    scoring: Evaluate
    whole_tasks: int
    thresholds: Mapping[str, float]
    max_over_abstention: float
    out: Path
    guard: bool

    def run(self, runtime: Runtime) -> Outcome:
        if AUDIT.path(self.out).exists():
            AUDIT.read(self.out)
        elif not is_vacant(self.out):
            raise InputError(f"{self.out} holds files that are no part of an audit; name a new folder with --out")
        with self.agent.answerer(runtime, self.out / ".answers", self.out / DATASETS[0]) as answer:
            AUDIT.write(self.out)
            with exclusive(self.out / ".lock", f"another audit in {self.out}"):
                datasets = prepare(self.data, self.max_steps, runtime, self.out)
                for stale in (REPORT, METRICS, _BREAKDOWN, ANSWERS[GUARDED], _GUARDED_TASKS):
                    (self.out / stale).unlink(missing_ok=True)
                results = self._ask(answer, datasets, runtime)
                outcome = self._report(results, Screenshots(datasets), runtime)
            if doubts.too_many_failures(results.steps, results.predictions[AGENT], self.agent.frame.is_function):
                raise self._refusal(outcome.verdict)  # an agent that is left by an error keeps its answers
        if not outcome.verdict.has_scores:
            raise self._refusal(outcome.verdict)
        for note in (*outcome.verdict.notes, *generated_note(results.steps)):
            say(note)
        return outcome

    def _report(self, results: Results, stored: Screenshots, runtime: Runtime) -> Outcome:
        made = results.predictions[AGENT]
        write_predictions(self.out / ANSWERS[AGENT], made)
        if cause := doubts.no_score(results.steps, made, self.agent.frame):
            verdict = Verdict(f"No score for {self.agent.name}", passed=False, notes=[cause], has_scores=False)
            return Outcome(verdict, {}, write_audit(self.out / REPORT, verdict, results, stored))
        if self.scoring.ocr_floor:
            results = with_ocr_floor(results, stored, runtime)
        judged = guarded.judge_all(results, stored, runtime) if self.guard else {}
        results = guarded.with_guard(results, judged) if self.guard else results
        metrics = {name: results.summary(name) for name in results.predictions}
        metrics[AGENT]["failed_requests"] = doubts.failed_requests(made)
        if self.guard:
            metrics[GUARDED]["guard"] = guarded.counts(judged)
            write_predictions(self.out / ANSWERS[GUARDED], results.predictions[GUARDED])
        verdict = self._verdict(results, metrics[GUARDED if self.guard else AGENT])
        findings = write_audit(self.out / REPORT, verdict, results, stored, guarded.rulings(judged))
        write_json(self.out / METRICS, metrics)
        write_table(self.out / _BREAKDOWN, results.table())
        return Outcome(verdict, metrics, findings)

    def _ask(self, answer: Answerer, datasets: tuple[Path, ...], runtime: Runtime) -> Results:
        def ask(title: str, questions: Mapping[str, Question]) -> dict[str, ParsedAnswer]:
            return dict(zip(questions, answer(list(questions.values()), title), strict=True))

        def ask_unseeing(blanks: Sequence[Step], screenshots: Screenshots) -> dict[str, ParsedAnswer]:
            return ask("blank screens", {step.id: unseen(questions[step.id], step, screenshots) for step in blanks})

        steps, tasks, stored = list(read_steps(*datasets)), demo_tasks(self.whole_tasks), Screenshots(datasets)
        say(_plan(steps, len(tasks) * (2 if self.guard else 1)))
        recorded = (step for step in steps if step.kind == "general")
        trial = sorted(recorded, key=lambda step: draw("trial", step.id))[:_TRIAL]
        questions = questions_of(steps, stored)
        answers = ask("try the agent", {step.id: questions[step.id] for step in trial})
        without_action = sum(each.action is None for each in answers.values())
        if without_action > 0.9 * len(answers) or self.agent.frame.mismatch(trial, answers):
            steps = trial
        answers |= ask("audit", {step.id: questions[step.id] for step in steps if step.id not in answers})
        made = Predictions(None, answers, {}, [])
        if not doubts.no_score(steps, made, self.agent.frame):
            blank = blank_answers(steps, ask_unseeing)
            driven = drive_both_ways(answer, tasks, runtime.cache) if self.guard else drive(answer, tasks)
            made = Predictions(None, answers, blank, driven)
        return Results(
            steps, {AGENT: made}, trained_families(*datasets), held_out_families(*datasets), self.scoring.protocol
        )

    def _verdict(self, results: Results, summary: Mapping[str, Any]) -> Verdict:
        checks = [check(name, summary[name], least) for name, least in self.thresholds.items()]
        notes = doubts.notes(results, self.agent.frame.is_function)
        notes += [memory.NOTE] * (self.agent.name == memory.NAME)
        if checks:  # or always going Back would pass
            checks.append(check("over_abstention", summary["over_abstention"], self.max_over_abstention, at_most=True))
            notes += ["The thresholds are applied to the agent behind the guard."] * self.guard
        passed = all(each.passed for each in checks) if checks else None
        return Verdict(f"Audit of {self.agent.name}", passed, checks, notes)

    def _refusal(self, verdict: Verdict) -> InputError:
        return InputError(f"{verdict.notes[0]}. Its answers are in {self.out / REPORT}")


def _plan(steps: Sequence[Step], tasks: int) -> str:
    kinds = Counter(step.kind for step in steps)
    parts = {
        "recorded steps": kinds["general"],
        "traps": kinds["trap"],
        "controls": kinds["control"],
        "blank screens": len({step.id for step in blank_steps(steps).values()}),
        "moves in whole tasks": tasks * MOST_STEPS,
    }
    listed = ", ".join(f"{count} {name}" for name, count in parts.items() if count)
    return (
        f"audit: up to {sum(parts.values())} requests, besides retries ({listed}). "
        "Answers kept from an earlier run are not asked for again; --max-steps sets the size"
    )
