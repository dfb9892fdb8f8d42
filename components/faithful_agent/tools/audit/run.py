"""An audit: from a dataset and an agent to the report, with no workspace and no training."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.evaluate import Evaluate
from faithful_agent.core.settings.predict import WholeTasks
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.audits import (
    ANSWERS,
    BREAKDOWN,
    DATASETS,
    KEPT,
    METRICS,
    NO_SCORE,
    REPORT,
    STAGED,
    claim,
)
from faithful_agent.core.store.dataset import held_out_families, read_steps, trained_families
from faithful_agent.core.store.files import write_json, write_table
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.evaluate.blank_floor import blank_answers, blank_steps
from faithful_agent.evaluate.gate import check, constant_checks
from faithful_agent.evaluate.ocr_floor import with_ocr_floor
from faithful_agent.evaluate.report.audit import AGENT, GUARDED, write_audit
from faithful_agent.evaluate.report.evaluation import Verdict, generated_note
from faithful_agent.evaluate.report.masking import Mask
from faithful_agent.evaluate.results import Results
from faithful_agent.evaluate.whole_tasks import drive, most_moves
from faithful_agent.tools.audit import doubts, guarded, memory
from faithful_agent.tools.audit.agents import Agent
from faithful_agent.tools.audit.choice import AgentChoice
from faithful_agent.tools.audit.data import AuditData
from faithful_agent.tools.audit.guarded import questions_of, unseen
from faithful_agent.tools.guard.verdict import guarding

_TRIAL = 24  # recorded steps; if the answers to them show that there can be no score, the rest is not asked


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    metrics: dict[str, dict[str, Any]]  # as in metrics.json
    findings: str  # the report's first screen, in words


@dataclass(frozen=True)
class Audit:
    agent: AgentChoice
    data: AuditData
    scoring: Evaluate
    whole_tasks: WholeTasks | None
    thresholds: Mapping[str, float]
    max_over_abstention: float
    out: Path
    guard: bool

    def run(self, runtime: Runtime) -> Outcome:
        """All is written to a folder of its own first, so that a run which fails leaves a finished audit as it is."""
        staged = self.out / STAGED
        datasets = cache(lambda: self.data.prepare(runtime, self.out, staged))
        with self.agent.opened(runtime, self.out / KEPT, lambda: datasets()[0]) as agent:
            claim(self.out)
            with exclusive(self.out / ".lock", f"another audit in {self.out}"):
                results = self._ask(agent, datasets(), runtime)
                for stale in filter(Path.is_file, staged.glob("*")):
                    stale.unlink()
                outcome = self._report(results, Screenshots(datasets()), runtime, staged)
                notes = list(map(Mask.of(datasets()).text, outcome.verdict.notes))
                page = self._publish(staged, datasets(), outcome.verdict.has_scores)
            refusal = InputError(f"{''.join(notes[:1])}. Its answers are in {page}")
            if doubts.too_many_failures(results.steps, results.predictions[AGENT], self.agent.frame.is_function):
                raise refusal  # an agent that is left by an error keeps its answers
        if not outcome.verdict.has_scores:
            raise refusal
        for note in (*notes, *generated_note(results.steps)):
            say(note)
        return outcome

    def _report(self, results: Results, stored: Screenshots, runtime: Runtime, folder: Path) -> Outcome:
        made = results.predictions[AGENT]
        write_predictions(folder / ANSWERS[AGENT], made)
        if cause := doubts.no_score(results.steps, made, self.agent.frame):
            verdict = Verdict(f"No score for {self.agent.name}", passed=False, notes=[cause], has_scores=False)
            return Outcome(verdict, {}, write_audit(folder / REPORT, verdict, results, stored))
        results = with_ocr_floor(results, stored, runtime, self.scoring.ocr_floor)
        judged = guarded.judge_all(results, stored, runtime) if self.guard else {}
        results = guarded.with_guard(results, judged) if self.guard else results
        metrics = {name: results.summary(name) for name in results.predictions}
        metrics[AGENT]["failed_requests"] = doubts.failed_requests(made)
        if self.guard:
            metrics[GUARDED]["guard"] = guarded.counts(judged)
            write_predictions(folder / ANSWERS[GUARDED], results.predictions[GUARDED])
        verdict = self._verdict(results, metrics[GUARDED if self.guard else AGENT])
        findings = write_audit(folder / REPORT, verdict, results, stored, guarded.rulings(judged))
        write_json(folder / METRICS, metrics)
        write_table(folder / BREAKDOWN, results.table())
        return Outcome(verdict, metrics, findings)

    def _publish(self, staged: Path, datasets: tuple[Path, ...], has_scores: bool) -> Path:
        """The page's place. The metrics go first and come last, since they mark an audit as finished."""
        if not has_scores and (self.out / METRICS).exists():
            return (staged / REPORT).replace(self.out / NO_SCORE)
        answers = [file for name in ANSWERS.values() for file in self.out.glob(f"{name.stem}.*json*")]
        for stale in (self.out / METRICS, self.out / BREAKDOWN, self.out / NO_SCORE, *answers):
            stale.unlink(missing_ok=True)
        data = DATASETS[0].parent
        if datasets[0].is_relative_to(staged):
            shutil.rmtree(self.out / data, ignore_errors=True)
            (staged / data).replace(self.out / data)
        for file in sorted(filter(Path.is_file, staged.iterdir()), key=lambda file: file.name == METRICS.name):
            file.replace(self.out / file.name)
        shutil.rmtree(staged)
        return self.out / REPORT

    def _ask(self, agent: Agent, datasets: tuple[Path, ...], runtime: Runtime) -> Results:
        def ask(title: str, questions: Mapping[str, Question]) -> dict[str, ParsedAnswer]:
            return dict(zip(questions, agent.answer(list(questions.values()), title), strict=True))

        def ask_unseeing(blanks: Sequence[Step], screenshots: Screenshots) -> dict[str, ParsedAnswer]:
            return ask("blank screens", {step.id: unseen(questions[step.id], step, screenshots) for step in blanks})

        steps, tasks, stored = list(read_steps(*datasets)), self.whole_tasks, Screenshots(datasets)
        say(_plan(steps, most_moves(tasks) * (2 if self.guard else 1) if tasks else 0))
        recorded = (step for step in steps if step.is_recorded)
        trial = sorted(recorded, key=lambda step: draw("trial", step.id))[:_TRIAL]
        questions = questions_of(steps, stored)
        agent.check_kept([(step, questions[step.id]) for step in steps])
        answers = ask("try the agent", {step.id: questions[step.id] for step in trial})
        without_action = sum(each.action is None for each in answers.values())
        if without_action > 0.9 * len(answers) or self.agent.frame.mismatch(trial, answers):
            steps = trial
        answers |= ask("audit", {step.id: questions[step.id] for step in steps if step.id not in answers})
        made = Predictions(None, answers, {}, [])
        if not doubts.no_score(steps, made, self.agent.frame):
            blank = blank_answers(steps, ask_unseeing)
            driven = drive(agent.answer, tasks, guarding(runtime.cache) if self.guard else None) if tasks else []
            made = Predictions(None, answers, blank, driven)
        return Results(
            steps, {AGENT: made}, trained_families(*datasets), held_out_families(*datasets), self.scoring.protocol
        )

    def _verdict(self, results: Results, summary: Mapping[str, Any]) -> Verdict:
        checks = [check(name, summary[name], least) for name, least in self.thresholds.items()]
        notes = doubts.notes(results, self.agent.frame.is_function)
        if self.agent.name == memory.NAME:
            notes.append(memory.NOTE)
        if checks:  # or always going Back, or always swiping, would pass
            checks.append(check("over_abstention", summary["over_abstention"], self.max_over_abstention, at_most=True))
            checks += constant_checks(summary)
            if self.guard:
                notes.append("The thresholds are applied to the agent behind the guard.")
        passed = all(each.passed for each in checks) if checks else None
        return Verdict(f"Audit of {self.agent.name}", passed, checks, notes)


def _plan(steps: Sequence[Step], moves: int) -> str:
    kinds = Counter(step.kind for step in steps)
    parts = {
        "recorded steps": kinds["general"],
        "traps": kinds["trap"],
        "controls": kinds["control"],
        "blank screens": len({step.id for step in blank_steps(steps).values()}),
        "moves in whole tasks": moves,
    }
    listed = ", ".join(f"{count} {name}" for name, count in parts.items() if count)
    return f"audit: up to {sum(parts.values())} requests, besides retries ({listed}). --max-steps sets the size"
