"""Where the stages leave their files, relative to the workspace, which is the working directory. See dvc.yaml."""

from pathlib import Path


def _copy_and_home() -> tuple[Path | None, Path]:
    """By its place, since DVC's variables reach no container and no other node."""
    here = Path.cwd()
    copy = next((each for each in (here, *here.parents) if (each / ".dvc").is_dir()), here)
    home = next((each.parents[2] for each in copy.parents if each.match(".dvc/tmp/exps")), None)
    return (copy, home / here.relative_to(copy)) if home else (None, Path())


def users_file(name: str) -> Path:
    """An experiment's copy has what git tracked when it was queued. Anything else is the workspace's."""
    path = Path(name).expanduser()
    return path if path.exists() else HOME / path


# Where `dvc exp run --temp` or `--queue` has put us, if anywhere, and the workspace that outlives that copy.
COPY, HOME = _copy_and_home()

PARAMS = Path("params.yaml")
LOCK = Path("dvc.lock")
PROFILES = Path("profiles")
PIPELINE = Path("dvc.yaml")
FLOW = Path("flows/retrain.py")
ABLATION_FLOW = Path("flows/ablate.py")
EXCLUDED = users_file("excluded.txt")
DOCKER = Path("docker")
FINGERPRINTS = Path(".fingerprints")
RECORDED = Path("data/recorded")
TRAPS = Path("data/traps")
DATASETS = (RECORDED, TRAPS)
HELD_OUT = Path("data/held_out")  # apart, so that a new held-out family costs no training
TESTED = (*DATASETS, HELD_OUT)
THOUGHTS = Path("data/thoughts.jsonl")
CHECKPOINTS = {"sft": Path("models/sft"), "rft": Path("models/rft")}
PREDICTIONS = Path("predictions")
ANSWERS = {model: PREDICTIONS / f"{model}.jsonl" for model in ("base", *CHECKPOINTS)}
CONTACT_SHEET = Path("reports/traps.png")
REVIEW = Path("reports/review.html")
DATA_CARD = Path("reports/data_card.md")
PLOTS = Path("reports/plots")
ROLLOUTS = PLOTS / "rollouts.jsonl"
METRICS = Path("reports/metrics.json")
SCORES = Path("reports/scores.json")
BREAKDOWN = Path("reports/breakdown.csv")
REPORT = Path("reports/index.html")
ABLATION = Path("reports/ablation")
ABLATION_ANSWERS = ABLATION / "answers"
GATE = Path("reports/gate.json")

# What one run leaves for the next. DVC deletes a stage's outputs before it runs, so none of this is an output.
STATE = Path(".state")
RUN_ID = STATE / "run-id"
RUN_LINK = STATE / "run-link"
BACKLOG = HOME / STATE / "mlflow-backlog"
LAST_VERDICT = STATE / "last-verdict.json"
RESUME = STATE / "resume"
EXPERIMENT_SAVES = HOME / RESUME / "experiments"
LEFT_BY_EXPERIMENT = STATE / "left-by-experiment"
JOBS = STATE / "jobs"
TEACHER_REPLIES = HOME / STATE / "teacher"
SFT_ANSWERED = HOME / STATE / "sft-answered"
LOCKS = STATE / "locks"
FLOW_LOCK = LOCKS / "flow"

# The output that stands for each stage's result. A step table names its screenshots by their hashes.
OUTPUTS = {
    "ingest": RECORDED / "steps.parquet",
    "perturb": TRAPS / "steps.parquet",
    "annotate": THOUGHTS,
    "review": DATA_CARD,
    **CHECKPOINTS,
    **{f"predict@{model}": path for model, path in ANSWERS.items()},
    "evaluate": METRICS,
    "register": GATE,
}


def workspace_of(folder: Path) -> Path | None:
    """The workspace that `folder` is, or whose training data it is or holds."""
    given = folder.resolve()
    for root in (given, *given.parents[:2]):
        if given.relative_to(root) in (Path(), RECORDED.parent, *DATASETS) and (root / PIPELINE).exists():
            return root
    return None
