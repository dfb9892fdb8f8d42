"""What the folder of an audit holds, relative to it."""

from pathlib import Path

from faithful_agent.core.store.formats import Format

AUDIT = Format("audit", version=1)
DATASETS = Path("data/recorded"), Path("data/traps")
ANSWERS = {"agent": Path("answers.jsonl"), "guarded": Path("guarded.jsonl")}
METRICS = Path("metrics.json")  # missing where the audit gave no score
