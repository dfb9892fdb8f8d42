"""What the folder of an audit holds, relative to it."""

from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.files import is_vacant, keep_out_of_git
from faithful_agent.core.store.formats import Format

AUDIT = Format("audit", version=1)
DATASETS = Path("data/recorded"), Path("data/traps")
ANSWERS = {"agent": Path("answers.jsonl"), "guarded": Path("guarded.jsonl")}
REPORT = Path("index.html")
METRICS = Path("metrics.json")  # missing where the audit gave no score
BREAKDOWN = Path("breakdown.csv")
NO_SCORE = Path("no-score.html")  # the page of a run that gave no score, beside a finished audit
LOGS_REPORT, LOGS_METRICS = Path("logs.html"), Path("logs.json")  # of the actions that the logs record
KEPT, STAGED, CACHE = Path(".answers"), Path(".unfinished"), Path(".cache")


def claim(folder: Path) -> None:
    """Refuse a folder that holds anything but an audit, and keep all that an audit writes there out of git."""
    if AUDIT.path(folder).exists():
        AUDIT.read(folder)
    elif not is_vacant(folder):
        raise InputError(f"{folder} holds files that are no part of an audit; name a new folder with --out")
    keep_out_of_git(folder, "*")
    AUDIT.write(folder)
