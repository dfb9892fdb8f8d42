"""Two agents side by side: in the terminal, as JSON, and as a page of the steps that changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.steps import Step
from faithful_agent.core.store.files import keep_out_of_git
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.comparison import A, B, Pairing
from faithful_agent.evaluate.report.gallery import cards
from faithful_agent.evaluate.report.pages import Pictures, write_page
from faithful_agent.evaluate.report.terms import DEFINITIONS, listed, percent, titles, with_interval

_MARK = b'<table id="differences">'  # no other page has it, and none can quote it unescaped
_LISTED = 5  # of the mended steps, and of the broken ones
_STYLES = {"better": "green", "worse": "red"}
# What one side holds out, the other may have learnt.
_TITLES = titles(is_audit=True) | {"held_out_sr": "Further families"}


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    pairing: Pairing
    screenshots: Screenshots
    notes: Sequence[str]

    @property
    def conclusion(self) -> str:
        """Families have no say: among so many rows, one will often look sure by chance."""
        rates = {name: change for name, change in self.pairing.changes.items() if "/" not in name}
        parts = [
            f"{reading} on {listed(names)}"
            for reading in ("better", "worse")
            if (names := [_TITLES[name] for name, change in rates.items() if change.reading == reading])
        ]
        return f"B is {', and '.join(parts)}." if parts else "No overall rate differs by more than chance explains."

    def show(self) -> None:
        console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        console.print(f"A  {self.names[0]}\nB  {self.names[1]}\n")
        console.print(self.conclusion, style="bold")
        table = Table(f"{self.pairing.results.protocol} protocol", box=box.SIMPLE, padding=(0, 0, 0, 1), pad_edge=False)
        for heading in (A, B, "points (95% interval)", "steps"):
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column("B is", no_wrap=True)
        for name, each in self.pairing.changes.items():
            title = f"  {name.partition('/')[2]}" if "/" in name else _TITLES[name]
            figures = percent(each.a), percent(each.b), with_interval(each.difference), str(each.difference.steps)
            table.add_row(title, *figures, each.reading, style=_STYLES.get(each.reading))
        console.print(table)
        for change, steps in self._changed().items():
            groups = Counter(f"{step.family} {step.kind}s" if step.family else "ordinary steps" for step in steps)
            which = ", ".join(f"{count} {group}" for group, count in groups.most_common())
            console.print(f"Steps {change} by B: {len(steps)}" + (f" ({which})" if which else ""), style="bold")
            for step in steps[:: max(len(steps) // _LISTED, 1)][:_LISTED]:
                before, after = self._actions(step).values()
                console.print(f"  {step.id!r:.90} {self._pictures.mask.text(step.goal)!r:.60}")
                console.print(f"    {before or 'no action'!s:.50} -> {after or 'no action'!s:.50}", style="dim")
        for note in self.notes:
            console.print(note)

    def to_json(self) -> dict[str, Any]:
        def record(step: Step, change: str) -> dict[str, object]:
            actions = {"expected": mask.action(step.action), **self._actions(step)}
            about: dict[str, object] = {"id": step.id, "change": change, "goal": mask.text(step.goal)}
            about |= {"kind": step.kind, "family": step.family}
            return about | {name: action and action.to_json() for name, action in actions.items()}

        results, mask = self.pairing.results, self._pictures.mask
        return {
            "a": self.names[0],
            "b": self.names[1],
            "protocol": results.protocol,
            "steps": len(results.counted),
            "differences": {
                name: {"a": each.a, "b": each.b, **vars(each.difference), "reading": each.reading}
                for name, each in self.pairing.changes.items()
            },
            "changed": [record(step, change) for change, steps in self._changed().items() for step in steps],
            "notes": list(self.notes),
        }

    def write(self, path: Path) -> None:
        """It replaces an earlier comparison, and no other file."""
        if path.exists() and _MARK not in path.read_bytes():
            raise InputError(f"{path} exists and is no comparison, so it is left as it is; name another --out")
        keep_out_of_git(path.parent, path.name)
        pictures, changed = self._pictures, self._changed()
        write_page(
            path,
            "comparison.html",
            pictures,
            comparison=self,
            results=self.pairing.results,
            titles=_TITLES,
            definitions=DEFINITIONS | {"held_out_sr": "Right on traps of the families that the other rates leave out"},
            changed=changed,
            cards=cards(self.pairing.results, B, pictures, [step for steps in changed.values() for step in steps]),
        )

    @cached_property
    def _pictures(self) -> Pictures:
        return Pictures(self.screenshots)

    def _actions(self, step: Step) -> dict[str, Action | None]:
        sides, mask = self.pairing.results.predictions, self._pictures.mask
        return {name.lower(): mask.answer(made.answers[step.id], step.id).action for name, made in sides.items()}

    def _changed(self) -> dict[str, list[Step]]:
        return {"broken": self.pairing.broken, "mended": self.pairing.mended}
