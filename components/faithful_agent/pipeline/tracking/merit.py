"""Whether a version deserves to be the champion: today's gate, and a comparison with the one that is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.identity import distinct, key_of
from faithful_agent.core.settings.ingest import Ingest
from faithful_agent.core.settings.params import Params
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import DATASET, held_out_families, trained_families
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.exclusions import read_exclusions
from faithful_agent.evaluate.comparison import Difference, clear_losses, current_steps, differences, unlearnt
from faithful_agent.evaluate.gate import (
    Check,
    Figures,
    Metrics,
    drop_checks,
    failures,
    floor_checks,
    measurable,
    omission_notes,
    omissions,
    quality_checks,
    rate_checks,
    recorded_checks,
    size_checks,
)
from faithful_agent.evaluate.metrics import judge, summarise
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.tracking.evidence import Evidence
from faithful_agent.pipeline.tracking.parent import recorded_answers

Scorer = Callable[[Sequence[str]], Sequence[Predictions]]  # from REFs to their answers and whole tasks


class NotPromotedError(InputError):
    """The version is not shown to deserve it. `--force` overrules this, and no other error."""


@dataclass(frozen=True)
class Merit:
    """Each method logs its figures, and then raises NotPromotedError or returns."""

    params: Params
    log: Callable[[str], None]

    def check_alone(self, version: Evidence, earlier: Iterable[Evidence]) -> None:
        """Without a champion no model is run: it is judged by the figures of its registration, and of earlier ones."""
        if version.metrics is None or version.verdict is None:
            raise self._without_figures(version)
        if (then := version.metrics["rft"]["protocol"]) != self.params.evaluate.protocol:
            raise NotPromotedError(
                f"version {version.version} was judged under the {then} protocol, and evaluate.protocol is now "
                f"{self.params.evaluate.protocol}; `dvc repro` judges this workspace's model again"
            )
        families = self.params.perturb.families(held_out=False)
        metrics = version.metrics
        if "actions" not in metrics["rft"]:
            metrics = {**metrics, "rft": {**metrics["rft"], "actions": self._by_action(version)}}
        checks = recorded_checks(metrics, version.verdict, families, self.params.registration.gate)
        self._show(f"Today's gate, on the figures with which version {version.version} was registered:", checks)
        for note in omission_notes(version.verdict):
            self.log(note)
        if failed := failures(checks):
            raise NotPromotedError(f"version {version.version} does not pass today's gate: {'; '.join(failed)}")
        for other in earlier:
            if losses := self._losses(metrics, other.metrics):
                raise NotPromotedError(
                    f"version {version.version} clearly trails version {other.version}, by the figures of their "
                    f"registrations: {'; '.join(losses)}. Promote version {other.version}; later versions are then "
                    "compared with it on the same steps"
                )

    def compare(self, version: Evidence, champion: Evidence, score: Scorer) -> list[Difference]:
        gate, margin, datasets = self.params.registration.gate, self.params.promote.margin, paths.TESTED
        if version.metrics is None:
            raise self._without_figures(version)
        steps = self._fair_steps(datasets, version, champion)
        results = self._results(steps, datasets, {"champion": champion.version, "version": version.version}, score)

        # The base and SFT models are not in the registry, so the drops from them are the recorded ones. So are the
        # floors that are not scored afresh.
        checks = [*rate_checks(results.summary("version"), gate), *drop_checks(version.metrics, gate)]
        fresh = {each.name for each in checks}
        checks += [each for each in floor_checks(version.metrics["rft"], gate) if each.name not in fresh]
        found = differences(results, gate, margin)
        self._show(f"Today's gate, on version {version.version}:", checks)
        self.log(f"Version {version.version} against the champion, version {champion.version}:")
        for each in found:
            self.log(f"  {each}: worse" if each.is_worse else f"  {each}")
        today = omission_notes(omissions(datasets, read_exclusions(paths.EXCLUDED), gate))
        earlier = [note for note in omission_notes(version.verdict or {}) if note not in today]
        for note in [*today, *(f"When version {version.version} was registered: {each}" for each in earlier)]:
            self.log(note)

        reasons = []
        if worse := "; ".join(str(each) for each in found if each.is_worse):
            reasons.append(
                f"is worse than the champion, version {champion.version}, by more than promote.margin ({margin:g}): "
                f"{worse}"
            )
        if failed := failures(checks):
            reasons.append(f"does not pass today's gate: {'; '.join(failed)}")
        if reasons:
            raise NotPromotedError(f"version {version.version} {'. It also '.join(reasons)}")
        return found

    def _by_action(self, version: Evidence) -> Mapping[str, Figures]:
        """Earlier releases kept no rates by kind of action. They kept the answers, which the workspace can score."""
        kept = recorded_answers(version.gate_run, self.params.runtime) if version.gate_run else None
        steps = current_steps([paths.RECORDED]) if DATASET.path(paths.RECORDED).exists() else []
        given = (kept or {}).get("rft", {})
        answers = {step.id: given[key] for step in steps if (key := key_of(step)) in given}
        steps = distinct([step for step in steps if step.id in answers])
        if not steps:
            self.log(f"Version {version.version} has no figures by kind of action, and no answers to these test steps.")
        return dict(summarise(steps, judge(steps, answers, self.params.evaluate.protocol), [])["actions"])

    def _losses(self, ours: Metrics, theirs: Metrics | None) -> list[str]:
        """A version that could not be promoted itself stands in nobody's way."""
        gate = self.params.registration.gate
        if not theirs or theirs["rft"]["protocol"] != ours["rft"]["protocol"] or failures(quality_checks(theirs, gate)):
            return []
        return clear_losses(ours["rft"], theirs["rft"], self.params.promote.margin, gate.control_ratio > 0)

    def _fair_steps(self, datasets: Sequence[Path], *models: Evidence) -> list[Step]:
        """The test steps that neither model has learnt from, if they are enough for the gate."""
        if not all(DATASET.path(dataset).exists() for dataset in datasets):
            raise InputError(
                "comparing with the champion takes the test steps; run this in the workspace, after `dvc pull`"
            )
        current = current_steps(datasets)
        steps = unlearnt(current, frozenset[str]().union(*map(self._learnt, models)))
        if len(steps) < len(current):
            self.log(f"Left out, since one of the two learnt from them: {len(current) - len(steps)} test steps.")
        sizes = size_checks(steps, trained_families(*datasets), measurable(self.params.registration.gate))
        self._show("Distinct test questions to compare on:", sizes)
        if short := failures(sizes):
            raise NotPromotedError(
                f"there are too few test steps to compare the two on: {'; '.join(short)}. If only ingest has run since "
                "the logs changed, run `dvc repro perturb`; else add test episodes"
            )
        return steps

    def _learnt(self, model: Evidence) -> frozenset[str]:
        """Without a record, only its settings tell whether a training episode can have become a test episode."""
        if model.learnt is not None:
            return model.learnt
        unknown, now = f"version {model.version} has no record of the steps that it learnt from", self.params.ingest
        if model.ingest is not None:
            then = dict(Ingest()) | dict(model.ingest)
            if then["split_by"] != now.split_by or then["test_share"] < now.test_share:
                raise NotPromotedError(
                    f"{unknown}, and some may be test steps by now. To compare with it, set ingest.split_by and "
                    f"ingest.test_share back to {then['split_by']} and {then['test_share']:g}, and run "
                    "`dvc repro perturb`"
                )
        self.log(f"warning: {unknown}. If any has been moved to the test split since, these figures flatter it.")
        return frozenset()

    def _results(
        self, steps: Sequence[Step], datasets: Sequence[Path], versions: Mapping[str, int], score: Scorer
    ) -> Results:
        answers = score([f"models:/{self.params.registration.name}/{version}" for version in versions.values()])
        if not all(step.id in given.answers for given in answers for step in steps):
            raise TransientError("the test steps changed during the comparison; promote again")
        made = dict(zip(versions, answers, strict=True))
        families = trained_families(*datasets), held_out_families(*datasets)
        return Results(steps, made, *families, self.params.evaluate.protocol)

    def _show(self, title: str, checks: Sequence[Check]) -> None:
        self.log(title)
        for each in checks:
            self.log(f"  {each}" if each.passed else f"  {each}: failed")

    @staticmethod
    def _without_figures(version: Evidence) -> NotPromotedError:
        return NotPromotedError(
            f"MLflow no longer has the figures with which version {version.version} passed the gate. If it is this "
            "workspace's model, `dvc repro --force --single-item register` records them again"
        )
