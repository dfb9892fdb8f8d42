"""The runs of an ablation, and their figures over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.evaluate.comparison import Keyed
from faithful_agent.evaluate.metrics import METRICS, judge, summarise
from faithful_agent.evaluate.report.curves import Rows
from faithful_agent.evaluate.results import Results

ALL = "all sources"  # no source's name has a space
PAPER = {name: METRICS[name] for name in ("general_type", "grounding", "general_sr")}
PAPER |= {name: METRICS[name] for name in ("trap_type", "trap_grounding", "trap_sr")}
FURTHER = {
    "validation": "Validation",
    **{name: METRICS[name] for name in ("paired_sr", "held_back")},
    "held_out_sr": "Held-out SR",
    **{name: METRICS[name] for name in ("control_sr", "over_abstention")},
}

Scores = Mapping[str, Mapping[str, float | None]]  # by source, then measure


@dataclass(frozen=True)
class Trained:
    validation: float | None  # the kept checkpoint's score
    seconds: float
    kept_step: int  # 0 is the model that it started from
    curve: Rows = ()


@dataclass(frozen=True)
class Run:
    variant: str
    seed: int | None  # None for the base and the SFT model, which all variants share
    scores: Scores
    answers: Keyed
    trained: Trained | None = None

    @property
    def name(self) -> str:
        return self.variant if self.seed is None else f"{self.variant}-{self.seed}"

    def score(self, measure: str, source: str = ALL) -> float | None:
        if measure == "validation":
            return self.trained.validation if self.trained else None
        return self.scores[source].get(measure)


@dataclass(frozen=True)
class Trial:
    """One of a variant's alternatives, scored on validation alone."""

    variant: str
    validation: float
    is_chosen: bool


def trials_of(validated: Mapping[str, float]) -> list[Trial]:
    """Of equal scores the first is chosen."""
    best = max(validated, key=validated.__getitem__)
    return [Trial(name, score, name == best) for name, score in validated.items()]


def scores_of(test: Results, answers: Mapping[str, ParsedAnswer]) -> Scores:
    """`answers` are by step id. A lone source is not listed by itself."""
    outcomes, sources = judge(test.steps, answers, test.protocol), sorted({step.source for step in test.counted})
    groups = {ALL: test.counted}
    if len(sources) > 1:
        groups |= {source: [step for step in test.counted if step.source == source] for source in sources}
    summaries = {name: summarise(steps, outcomes, test.families, test.held_out) for name, steps in groups.items()}
    return {name: {key: found[key] for key in (*PAPER, *FURTHER) if key in found} for name, found in summaries.items()}


def by_variant(runs: Iterable[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.variant, []).append(run)
    return groups


def percents(runs: Iterable[Run], measure: str, source: str = ALL) -> list[float]:
    """Of those runs that have the figure."""
    return [100 * score for run in runs if (score := run.score(measure, source)) is not None]


def mean_and_spread(values: Sequence[float]) -> tuple[float, float | None]:
    return fmean(values), stdev(values) if len(values) > 1 else None
