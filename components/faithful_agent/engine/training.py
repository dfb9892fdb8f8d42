"""All that surrounds the iterations of a training: where it starts, its curve, validation, saving, and stopping."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

from faithful_agent.core.errors import InputError, NotFiniteError
from faithful_agent.core.progress import say, track
from faithful_agent.core.settings.runtime import Runtime, zero_config
from faithful_agent.core.settings.training import Training
from faithful_agent.core.steps import Step
from faithful_agent.core.store.files import new_folder, write_json, write_table
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine import ranks
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.resume import Progress, Saves
from faithful_agent.engine.stopping import STOPPED, if_out_of_memory, on_stop_signal
from faithful_agent.engine.validation import Verdicts, beats_start, success_rates, validate

Log = Callable[[int, Mapping[str, float]], None]


@dataclass(frozen=True)
class RunContext:
    """What the runner of a training provides."""

    runtime: Runtime
    log: Log
    home: Path  # of its saves
    inputs: Mapping[str, object]  # what the result depends on, besides the stage's own parameters


@dataclass(frozen=True)
class Start:
    """The checkpoint that a training goes on from. It is kept unless a later one beats it on validation."""

    checkpoint: Path
    min_gain: float | None = None  # in validation score; None takes any that is no worse
    competes: bool = True  # if not, it is never kept


class TrainingRun:
    """On a signal it stops before the model's next pass, and saves the last whole iteration."""

    def __init__(
        self,
        stage: str,
        settings: Training,
        validation: Sequence[Step],
        screenshots: Screenshots,
        context: RunContext,
        start: Start | None = None,
        on_tasks: Callable[[Policy], Mapping[str, float]] | None = None,
    ) -> None:
        """`on_tasks` validates by whole tasks, and its `score` takes the place of the steps'."""
        self._on_tasks = on_tasks
        self._stage = stage
        self._settings = settings
        self._validation = validation
        self._screenshots = screenshots
        self._context = context
        self._start = start.checkpoint if start else None
        self._competes = bool(start and start.competes)
        self._min_gain = start.min_gain if start and start.competes else None
        own = {f"{stage}.{name}": value for name, value in settings.model_dump(exclude=settings.FOR_MEMORY).items()}
        deepspeed = context.runtime.deepspeed
        zero = zero_config(deepspeed)["zero_optimization"]["stage"] if deepspeed.is_on else None
        # ZeRO's saves fit only the same stage and number of processes.
        self._saves = Saves(context.home, {**context.inputs, **own, "zero": zero, "processes": ranks.count()})
        self.progress, self._resumed_from = self._saves.open()
        self._saved, self._saved_at = replace(self.progress), time.monotonic()
        self._asked_to_stop = Event()

    @contextmanager
    def optimising(self, policy: Policy, updates: int) -> Iterator[Optimiser]:
        remedy = (
            f"lower {self._stage}.micro_batch_tokens or {self._stage}.answer_batch_size, or set "
            f"{self._stage}.gradient_checkpointing. The training then goes on from its last save"
        )
        self._optimiser = Optimiser(policy, self._settings, updates, self._context.runtime.deepspeed)
        self._resume()
        # Training passes go in step on all processes. Each samples alone, and looks for the signal by itself meanwhile.
        self._optimiser.before_pass = self._halt_together
        policy.before_pass = self._halt_if_asked
        try:
            with if_out_of_memory(remedy), on_stop_signal(self._asked_to_stop.set):
                try:
                    yield self._optimiser
                    self._halt_together()
                except ranks.Halted:
                    self._save()
                    say(f"{self._stage} stopped after step {self.progress.iteration}, and will go on from there.")
                    raise SystemExit(STOPPED) from None
        except NotFiniteError as error:
            raise InputError(
                f"{error} at step {self.progress.iteration + 1}; lower {self._stage}.learning_rate. "
                f"The last good save, if any, is in {self._saves.folder}"
            ) from None
        finally:
            policy.before_pass = lambda: None

    def validate_start(self, needs_verdicts: bool = False) -> Verdicts:
        """Call it before the iterations. It gives nothing once the training is under way.

        A start that cannot be kept is validated only on whole tasks, or for a caller that `needs_verdicts`. Its own
        training has scored it on steps.
        """
        is_of_use = self._competes or (self._start and (needs_verdicts or self._on_tasks))
        if not is_of_use or not (self._validation or self._on_tasks) or self.progress.curve:
            return []
        self.progress.curve.append({"step": 0})
        verdicts = self._validate(is_last=False)
        start = self._start_rates()
        if self._min_gain is not None and "trap_sr" not in start and not self._on_tasks:
            say(
                f"The validation split has no trap, so nothing can show that trap SR holds, and {self._start} will be "
                f"kept. Add validation episodes, or set {self._stage}.steps to 0."
            )
        elif self._min_gain is not None and not beats_start(dict.fromkeys(start, 1.0), start, self._min_gain):
            say(
                f"No checkpoint can gain {self._stage}.min_gain ({self._min_gain:g}) on this score, so {self._start} "
                f"will be kept, and this training gives only curves. Lower it, or set {self._stage}.steps to 0."
            )
        return verdicts

    def iterations(self, total: int) -> Iterator[int]:
        """The numbers of those that are left, counted from 1. Call `record` at the end of each."""
        due = {-(-total * n // self._settings.validations) for n in range(1, self._settings.validations + 1)}
        self._between_iterations(due)
        for number in track(range(self.progress.iteration + 1, total + 1), self._stage):
            self._begun_at = time.monotonic()
            yield number
            self._between_iterations(due)

    def record(
        self,
        metrics: Mapping[str, float],
        curriculum: Mapping[str, Any] | None = None,
        examples: Sequence[dict[str, Any]] = (),
    ) -> None:
        """Only here does an iteration change what is saved, so one that is cut short leaves no trace."""
        progress = self.progress
        progress.iteration += 1
        progress.updates = self._optimiser.begun
        progress.seconds += time.monotonic() - self._begun_at
        progress.curriculum = dict(curriculum or {})
        progress.examples += examples
        progress.curve.append({"step": progress.iteration})
        self._note(metrics)

    def deliver(self, out: Path, plot: Path) -> None:
        """The best checkpoint also stays among the saves, so a crash before DVC has it costs no training."""
        best = self._saves.best(self.progress.best_iteration)
        self._saves.check(best)
        if self._start and self.progress.best_iteration == 0:
            short = "only lowered the validation score"
            if self._min_gain is not None:
                short = f"did not gain {self._stage}.min_gain ({self._min_gain:g}) on validation with trap SR kept up"
            say(f"{self._stage} {short}, so its result is its starting point, {self._start}.")
            best = self._start
        steps, seconds = self.progress.iteration, round(self.progress.seconds, 1)
        say(f"{self._stage} trained for {seconds} s, {seconds / steps:.3g} s for each of its {steps} steps.")
        self._context.log(steps, {"training_seconds": seconds})
        if ranks.is_first():
            copy_checkpoint(best, out)
            write_curve(self.progress, plot)
            self._saves.drop_others()

    def _resume(self) -> None:
        self._optimiser.begun = self.progress.updates
        if self._resumed_from:
            say(f"{self._stage} resumes after step {self.progress.iteration}, from {self._resumed_from}.")
            if self._resumed_from.name != "finished":
                self._optimiser.backend.load(self._resumed_from)
        for row in self.progress.curve:  # this try has a run of its own in the tracker
            self._context.log(int(row["step"]), {name: value for name, value in row.items() if name != "step"})

    def _between_iterations(self, due: set[int]) -> None:
        self._halt_together()
        if any(ranks.gathered(time.monotonic() - self._saved_at >= 60 * self._context.runtime.checkpoint_minutes)):
            self._save()
        if self.progress.iteration in due and self.progress.validated < self.progress.iteration:
            self._validate(is_last=self.progress.iteration == max(due))

    def _validate(self, is_last: bool) -> Verdicts:
        progress, policy = self.progress, self._optimiser.policy
        with self._optimiser.backend.whole():
            verdicts = validate(policy, self._validation, self._screenshots, self._settings)
            rates = {**success_rates(verdicts), **(self._on_tasks(policy) if self._on_tasks else {})}
            score = rates.get("score")
            is_best = self._is_best(rates)
            if is_best and progress.iteration and ranks.is_first():
                details = {"stage": self._stage, "step": progress.iteration, "validation_score": score}
                save_checkpoint(self._saves.best(progress.iteration), policy, **details)
        found = ", ".join(f"{name} {rate:.2f}" for name, rate in rates.items())
        found = found or "there is no step for it, so the last checkpoint is kept"
        say(f"validation at step {progress.iteration}: {found}")
        progress.validated = progress.iteration
        if is_best:
            progress.best_iteration, progress.best_score = progress.iteration, score
        self._note({f"validation/{name}": rate for name, rate in rates.items()})
        self._save(is_last)
        return verdicts

    def _is_best(self, rates: Mapping[str, float]) -> bool:
        if not rates or self.progress.best_score is None or not (self.progress.best_iteration or self._competes):
            return True
        if self._min_gain is not None and not beats_start(rates, self._start_rates(), self._min_gain):
            return False
        return rates["score"] >= self.progress.best_score

    def _start_rates(self) -> dict[str, float]:
        return {name.removeprefix("validation/"): rate for name, rate in self.progress.curve[0].items()}

    def _note(self, metrics: Mapping[str, float]) -> None:
        self.progress.curve[-1].update(metrics)
        if metrics:
            self._context.log(self.progress.iteration, metrics)

    def _save(self, is_last: bool = False) -> None:
        if self.progress.iteration and self.progress != self._saved:
            self._saves.save(self.progress, None if is_last else self._optimiser.backend.save)
            self._saved, self._saved_at = replace(self.progress), time.monotonic()

    def _halt_if_asked(self) -> None:
        """Not between two updates of one iteration, since no save could resume from there."""
        if self._asked_to_stop.is_set() and self._optimiser.begun == self.progress.updates:
            ranks.halt()

    def _halt_together(self) -> None:
        self._halt_if_asked()
        ranks.meet()


def write_curve(progress: Progress, plot: Path) -> None:
    """The time has its own file beside it, so that the curve is the same on every run."""
    write_table(plot, progress.curve)
    write_json(plot.with_suffix(".json"), {"steps": progress.iteration, "seconds": round(progress.seconds, 1)})


def copy_checkpoint(checkpoint: Path, out: Path) -> None:
    with new_folder(out) as folder:
        shutil.copytree(checkpoint, folder, dirs_exist_ok=True)
