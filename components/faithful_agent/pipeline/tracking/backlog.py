"""What a stage logs goes to disk first and to MLflow in the background, so an outage never costs a training.

Whatever is left when a stage ends or is killed, the next one delivers. Delivering twice does no harm: MLflow drops a
metric that equals a stored one in step, value and time.
"""

import json
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock, Timeout
from mlflow.entities import Dataset, DatasetInput, Metric, RunTag

from faithful_agent.core.errors import without_passwords
from faithful_agent.core.progress import say
from faithful_agent.core.store.files import write_bytes
from faithful_agent.serving.connection import is_outage

_SECONDS_BETWEEN_DELIVERIES = 5
_ENTRIES, _FILES, _LOCK = "entries.jsonl", "files", "lock"


class Backlog:
    """One run's undelivered entries, in a folder that has the run's id for a name."""

    def __init__(self, client: mlflow.MlflowClient, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._delivered = 0  # bytes of the entries
        self._delivering = threading.Lock()
        self._is_behind = False

    def add_metrics(self, step: int, metrics: Mapping[str, float], run_id: str | None = None) -> None:
        self._add(metrics=metrics, step=step, run=run_id)

    def add_tags(self, tags: Mapping[str, str], run_id: str | None = None) -> None:
        self._add(tags=tags, run=run_id)

    def add_dataset(self, run_id: str, **fields: str) -> None:
        """`fields` are those of MLflow's `Dataset`."""
        self._add(dataset=fields, run=run_id)

    def add_file(self, run_id: str, name: str, content: bytes) -> None:
        write_bytes(self._folder / _FILES / run_id / name, content)
        self._add(file=name, run=run_id)

    def set_ending(self, status: str, *run_ids: str) -> None:
        """The last one set is the one that counts."""
        self._add(status=status, runs=run_ids)

    def deliver(self) -> None:
        with self._delivering:
            entries, end = self._read(self._delivered)
            for run_id in dict.fromkeys(entry.get("run") for entry in entries):
                self._log(run_id or self._folder.name, [entry for entry in entries if entry.get("run") == run_id])
            for entry in entries:
                if "file" in entry:
                    self._client.log_artifact(entry["run"], str(self._folder / _FILES / entry["run"] / entry["file"]))
                if "dataset" in entry:
                    self._client.log_inputs(entry["run"], [DatasetInput(Dataset(**entry["dataset"]))])
            self._delivered = end

    def close(self) -> None:
        self.deliver()
        entries, _ = self._read(0)
        if endings := [entry for entry in entries if "status" in entry]:
            last = endings[-1]
            for run_id in last["runs"]:
                self._client.set_terminated(run_id, last["status"], last["time"])
        (self._folder / _ENTRIES).unlink(missing_ok=True)  # first, so that no entry outlives its file
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """Deliver while the block runs and close after it, and let no failure of MLflow reach it."""
        done = threading.Event()

        def keep_up() -> None:
            while not done.wait(_SECONDS_BETWEEN_DELIVERIES):
                with self._tolerantly():
                    self.deliver()

        with FileLock(self._folder / _LOCK):
            thread = threading.Thread(target=keep_up, daemon=True)
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()
                with self._tolerantly():
                    self.close()

    @contextmanager
    def _tolerantly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._is_behind:
                cause = without_passwords(str(error))
                say(f"warning: MLflow takes no entries, so they wait in {self._folder.parent} ({cause:.200})")
            self._is_behind = True

    def _log(self, run_id: str, entries: list[dict[str, Any]]) -> None:
        metrics = [
            Metric(name, value, entry["time"], entry["step"])
            for entry in entries
            for name, value in entry.get("metrics", {}).items()
        ]
        tags = {name: value for entry in entries for name, value in entry.get("tags", {}).items()}
        if metrics or tags:
            self._client.log_batch(run_id, metrics, tags=[RunTag(*tag) for tag in tags.items()])

    def _add(self, **entry: object) -> None:
        with (self._folder / _ENTRIES).open("a", encoding="utf-8") as file:
            file.write(json.dumps({**entry, "time": int(1000 * time.time())}) + "\n")

    def _read(self, start: int) -> tuple[list[dict[str, Any]], int]:
        """The whole lines from a byte on, and where they end."""
        lines = b""
        with suppress(FileNotFoundError), (self._folder / _ENTRIES).open("rb") as file:
            file.seek(start)
            content = file.read()
            lines = content[: content.rfind(b"\n") + 1]
        return [json.loads(line) for line in lines.splitlines()], start + len(lines)


def deliver_leftovers(client: mlflow.MlflowClient, backlogs: Path) -> None:
    """Close the backlogs of stages that are over. A running stage holds the lock on its own."""
    for entries in sorted(backlogs.glob(f"*/{_ENTRIES}")):
        try:
            with FileLock(entries.with_name(_LOCK), blocking=False):
                Backlog(client, entries.parent).close()
        except Timeout:
            continue
        except Exception as error:
            if is_outage(error):
                raise
            cause = without_passwords(str(error))
            say(f"warning: this MLflow refuses the entries in {entries.parent}; you may delete them ({cause:.200})")
