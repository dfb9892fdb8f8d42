"""The public names, and what using one costs."""

import subprocess
import sys

import pytest

HEAVY = {"boto3", "dvc", "matplotlib", "mlflow", "prefect", "torch", "transformers"}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import faithful_agent", HEAVY | {"numpy", "PIL", "pydantic"}),
        ("import faithful_agent.cli.main", HEAVY | {"numpy", "PIL", "pydantic"}),
        ("from faithful_agent import Guard, Recorder", HEAVY),
    ],
)
def test_an_import_brings_no_library_that_it_does_not_need(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert unwanted & set(subprocess.check_output(command, text=True).split()) == set()
