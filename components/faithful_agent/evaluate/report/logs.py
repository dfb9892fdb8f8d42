"""The report on the taps that logs record: how many had a fault, by app and by day, and the worst of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal

from faithful_agent.core.seeding import draw
from faithful_agent.core.steps import Step
from faithful_agent.core.store.audits import LOGS_METRICS, LOGS_REPORT
from faithful_agent.core.store.files import write_json
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.report.masking import Mask
from faithful_agent.evaluate.report.pages import Pictures, write_page
from faithful_agent.evaluate.report.terms import percent

Fault = Literal["blind", "looped", "contradicted"]

_FAULTS: dict[Fault, str] = {
    "blind": "Hit nothing, changed nothing, came too early, or missed the control that was named",
    "looped": "Had been tried on the same screen, and had led nowhere new",
    "contradicted": "Went against their own thought, by a rule on its words",
}
_COUNTS = ("taps", "with_thought", *_FAULTS)
_MOST_CARDS, _MOST_LINES = 120, 5
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class Tap:
    step: Step
    after: Step | None  # the next, if this one has a fault
    place: str  # in the log
    faults: Mapping[Fault, str]  # each with its reason


@dataclass
class Tally:
    totals: Counter[str] = field(default_factory=Counter)
    by_app: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    by_day: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    flagged: list[Tap] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)  # what is wrong with each record that is left out

    def add(self, episode: Sequence[Tap], secrets: Iterable[str]) -> None:
        self.secrets.update(secrets)
        self.flagged += [tap for tap in episode if tap.faults]
        for tap in episode:
            for counts in (self.totals, self.by_app[tap.step.app or _UNKNOWN], self.by_day[tap.step.day or _UNKNOWN]):
                counts.update(["taps", *tap.faults, *(["with_thought"] if tap.step.thought else [])])

    def write(self, out: Path, stored: Path) -> str:
        """Returns the first screen in words. `stored` holds the screenshots of the taps that have a fault."""
        pictures = Pictures(Screenshots((stored,)))
        pictures.mask = Mask(frozenset(self.secrets), frozenset())
        worst_first = sorted(self.by_app.items(), key=lambda pair: (-pair[1]["blind"], -pair[1]["taps"], pair[0]))
        tables = {"app": dict(worst_first), "day": dict(sorted(self.by_day.items()))}
        masked = pictures.mask.text
        figures = {
            **_row(self.totals),
            **{f"by_{by}": {name: _row(counts) for name, counts in rows.items()} for by, rows in tables.items()},
            "flagged": [
                {"id": tap.step.id, "place": tap.place, **{name: masked(why) for name, why in tap.faults.items()}}
                for tap in self.flagged
            ],
            "unread": list(map(masked, self.unread)),
        }
        cards = [tap for tap in self._worst() if pictures.add(*filter(None, (tap.step, tap.after)))]
        content = {"tally": self, "tables": tables, "cards": cards, "faults": _FAULTS, "today": date.today()}
        write_page(out / LOGS_REPORT, "logs.html", pictures, **content, share=_share, base=_base)
        write_json(out / LOGS_METRICS, figures)
        return masked("\n".join(self._lines(tables)))

    def _worst(self) -> list[Tap]:
        """Those with the most faults first. Episodes take turns, or one long loop would fill the page."""
        episodes = defaultdict(list)
        for tap in sorted(self.flagged, key=lambda tap: (*_gravity(tap), draw("worst", tap.step.id))):
            episodes[tap.step.episode_id].append(tap)
        in_turns = filter(None, chain.from_iterable(zip_longest(*episodes.values())))
        return sorted(list(in_turns)[:_MOST_CARDS], key=_gravity)

    def _lines(self, tables: Mapping[str, Mapping[str, Counter[str]]]) -> list[str]:
        totals = self.totals
        lines = [
            f"{name.capitalize()}: {totals[name]} of {_base(totals, name)} taps ({_share(totals, name)})"
            if _base(totals, name)
            else f"{name.capitalize()}: unknown, as no tap has a thought"
            for name in _FAULTS
        ]
        shown = {"app": list(tables["app"].items())[:_MOST_LINES], "day": list(tables["day"].items())[-_MOST_LINES:]}
        for by, rows in shown.items():
            if told := [f"{name} {counts['blind']} of {counts['taps']}" for name, counts in rows if name != _UNKNOWN]:
                lines.append(f"Blind by {by}: {'; '.join(told)}")
        if self.unread:
            lines.append(f"{len(self.unread)} records cannot be read, and are not counted. The first: {self.unread[0]}")
        return lines


def _gravity(tap: Tap) -> tuple[int, bool]:
    return -len(tap.faults), "blind" not in tap.faults


def _row(counts: Counter[str]) -> dict[str, int]:
    return {name: counts[name] for name in _COUNTS}


def _base(counts: Counter[str], fault: Fault) -> int:
    """The taps that can have the fault."""
    return counts["with_thought" if fault == "contradicted" else "taps"]


def _share(counts: Counter[str], fault: Fault) -> str:
    return percent(counts[fault] / base if (base := _base(counts, fault)) else None)
