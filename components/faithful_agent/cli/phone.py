"""The commands that work a phone."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import typer

from faithful_agent.cli.agent_flags import with_agent_flags
from faithful_agent.core.errors import InputError
from faithful_agent.core.text import storable
from faithful_agent.core.workspace import paths


def capture(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Screens that it holds are not saved again.")],
    device: Annotated[str | None, typer.Option(metavar="SERIAL", help="As `adb devices` lists it.")] = None,
    max_screens: Annotated[int | None, typer.Option(min=1, help="Stop after so many. [default: at Ctrl-C]")] = None,
) -> None:
    """Save each new screen with its hierarchy while you work a phone, for `audit` and the screens profile."""
    from faithful_agent.tools.phone.adb import AdbPhone, open_shell
    from faithful_agent.tools.phone.capture import Capture

    Capture(folder).run(AdbPhone(open_shell(device)), max_screens)


@with_agent_flags
def drive(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="The task, in words.")],
    flags: dict[str, Any],
    device: Annotated[str | None, typer.Option(metavar="SERIAL|demo", help="As `adb devices` lists it.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the step log. Each task adds a folder.")] = Path(
        "drives"
    ),
    max_steps: Annotated[int, typer.Option(min=1, help="How often the agent may be asked.")] = 20,
    yes: Annotated[bool, typer.Option("--yes", help="Take each action without asking first.")] = False,
    on_stop: Annotated[Literal["back", "ask"], typer.Option(help="When the guard withholds an action.")] = "back",
) -> None:
    """Run an agent on a phone, behind the guard, and record the task. Exits with 1 unless you confirm a success."""
    from faithful_agent.core.settings.params import ambient_params
    from faithful_agent.data.recorder import Recorder
    from faithful_agent.tools.audit.choice import AgentChoice
    from faithful_agent.tools.phone.adb import AdbPhone, open_shell
    from faithful_agent.tools.phone.device import DemoPhone
    from faithful_agent.tools.phone.drive import Drive

    if not goal.strip():
        raise InputError("the goal is empty")
    if storable(goal) != goal:
        raise InputError("the goal is not valid UTF-8; set the terminal to that encoding")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; name a folder with --out")
    runtime = ambient_params(paths.PARAMS).runtime  # this loads the workspace's plug-ins, which may hold the dialect
    choice = AgentChoice(**flags)
    phone = DemoPhone() if device == "demo" else AdbPhone(open_shell(device))
    # A phone's screens are private and seldom return, so no cache keeps them.
    with TemporaryDirectory() as cache, choice.connected(runtime.model_copy(update={"cache_dir": cache})) as ask:
        task = Drive(goal, phone, ask, max_steps, confirms=not yes, on_stop=on_stop, cache=Path(cache))
        if not task.run(Recorder(out)):
            raise typer.Exit(1)
