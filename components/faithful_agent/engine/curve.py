"""The learning curve: each step's metrics go to a callback at once, and to a CSV file for `dvc plots` at the end."""

from collections.abc import Callable, Mapping
from pathlib import Path

from faithful_agent.store.records import write_table

Log = Callable[[int, Mapping[str, float]], None]


class Curve:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._rows: list[dict[str, float]] = []

    def __call__(self, step: int, metrics: Mapping[str, float]) -> None:
        self._rows.append({"step": step, **metrics})
        self._log(step, metrics)

    def write(self, path: Path) -> None:
        write_table(path, self._rows)
