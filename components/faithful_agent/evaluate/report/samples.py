"""A fixed few of a dataset's steps, for people to look at."""

import textwrap
from collections import defaultdict
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.seeding import draw
from faithful_agent.core.steps import MODEL_LABELLED, Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.report.masking import Mask

# Of the contact sheet.
_PER_FAMILY = 6
_PER_ROW = 2
_WIDTH, _HEIGHT, _CAPTION, _GAP = 240, 480, 84, 12
_OUTLINE = (0, 200, 80)


def sampled(datasets: tuple[Path, ...], each: int) -> list[list[Step]]:
    """Of each source's recorded steps, some for each action; of each family, some traps, as [origin, trap, control]."""
    ids: set[str] = set()
    groups: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for step in read_steps(*datasets, outline=True):
        ids.add(step.id)
        if step.kind == "general":
            sort = MODEL_LABELLED if MODEL_LABELLED in step.subsplits else step.action.name
            groups["recorded", step.source, sort].append((step.id,))
        elif step.is_recorded:
            groups["trap", step.family or ""].append((step.id,))
        elif step.kind == "trap":
            groups["trap", step.family or ""].append((step.origin, step.id, f"{step.origin}/{step.family}-control"))
    chosen = [
        row
        for _, rows in sorted(groups.items(), key=lambda item: (item[0][0] != "trap", item[0]))
        for row in sorted(rows, key=lambda row: (row[-1] not in ids, draw("sample", *row)))[:each]
    ]
    wanted = {name for row in chosen for name in row}
    steps = {step.id: step for step in read_steps(*datasets, outline=True) if step.id in wanted}
    return [[steps[name] for name in row if name in steps] for row in chosen]


def contact_sheet(datasets: tuple[Path, ...]) -> Image.Image:
    """Sample traps, each beside its recorded step and its control."""
    mask = Mask.of(datasets)
    shown, screenshots = [steps for steps in sampled(datasets, _PER_FAMILY) if len(steps) > 1], Screenshots(datasets)
    cell, row = _WIDTH + _GAP, _HEIGHT + _CAPTION + _GAP
    triple = 3 * cell + 2 * _GAP
    sheet = Image.new("RGB", (_PER_ROW * triple, max(-(-len(shown) // _PER_ROW), 1) * row), "white")
    for at, steps in enumerate(shown):
        for column, step in enumerate(steps):
            corner = (at % _PER_ROW * triple + column * cell + _GAP, at // _PER_ROW * row + _GAP)
            sheet.paste(_panel(step, mask.text(step.goal), screenshots), corner)
    if not shown:
        ImageDraw.Draw(sheet).text((_GAP, _GAP), "No step gave a trap.", "black", ImageFont.load_default(16))
    return sheet


def _panel(step: Step, goal: str, screenshots: Screenshots) -> Image.Image:
    screen = screenshots.image(step.screenshot)
    if step.target:
        ImageDraw.Draw(screen).rectangle(step.target, outline=_OUTLINE, width=max(screen.width // 90, 2))
    screen.thumbnail((_WIDTH, _HEIGHT))
    panel = Image.new("RGB", (_WIDTH, _HEIGHT + _CAPTION), "white")
    panel.paste(screen, (0, _CAPTION))
    title = "recorded" if step.kind == "general" else f"{step.family} {step.kind}"
    lines = [f"{title}: {step.action.name}", *textwrap.wrap(goal, 36, max_lines=3)]
    ImageDraw.Draw(panel).multiline_text((0, 6), "\n".join(lines), "black", ImageFont.load_default(13))
    return panel
