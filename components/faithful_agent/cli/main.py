"""The `faithful-agent` command. Each subcommand imports what it needs, so that `--help` is instant."""

import atexit
import ctypes
import gc
import os
import platform
import re
import sys

import typer

from faithful_agent.cli import audit, data, models, phone, pipeline
from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.plugins import exits_refused
from faithful_agent.pipeline.runners.lifeline import hold_lifeline

ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}

# Idle threads spin for about as long as waking them would take, and then sleep. By default they spin for
# milliseconds, and where another process wants a core, they keep it from the very thread that they wait for.
_WAITING = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "3000"}
# torch keeps a bf16 kernel for each shape that it meets. Ours never repeat, and they add up to gigabytes.
_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h

# Each library that writes has an error of its own.
_READ_ONLY = re.compile("Read-only file system|readonly database")
_DISK_FULL = re.compile("No space left on device|disk is full|Disk quota exceeded")

app = typer.Typer(
    help="Train phone GUI agents that act on what the screen shows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(pipeline.init, pipeline.profile, pipeline.check, pipeline.run, pipeline.ablate, pipeline.erase, pipeline.stage),
    *(data.ingest, data.steps, data.score, audit.audit, audit.compare),
    *(phone.capture, phone.drive),
    *(models.act, models.promote, models.rollback, models.export),
):
    app.command()(exits_refused()(command))
app.add_typer(pipeline.stack, name="stack")
# What other commands run in a process or container of its own. These are private.
for private in (pipeline.devices, pipeline.trial, models.rescore):
    app.command(hidden=True)(exits_refused()(private))


def main() -> None:
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    tune_process()
    gc.set_threshold(100_000)  # at the default, collections take a quarter of the time that importing torch does
    atexit.register(gc.freeze)  # and the last one, of memory that is about to go anyway, takes seconds
    hold_lifeline()
    try:
        app()
    except (InputError, TransientError) as error:
        print(f"error: {redacted(str(error), os.environ)}", file=sys.stderr)
        sys.exit(1 if isinstance(error, TransientError) else 2)
    except Exception as error:
        cause = redacted(str(error), os.environ).partition("\n")[0][:300]
        if isinstance(error, PermissionError) or _READ_ONLY.search(str(error)):
            print(f"error: {cause}. Get access to it, or work in a folder that you can write to", file=sys.stderr)
            sys.exit(2)
        if _DISK_FULL.search(str(error)):
            print(f"error: a disk is full ({cause}). Free some space and run again", file=sys.stderr)
            sys.exit(1)
        raise


def tune_process() -> None:
    """Make torch faster on a CPU, which must be done before it is imported. What the user has set stays."""
    for settings in (_WAITING, _KERNELS):
        if not settings.keys() & os.environ.keys():
            os.environ.update(settings)
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        # Each pass frees what the next needs again. Given back to the system, it returns one page fault at a time.
        libc = ctypes.CDLL(None)
        for size in (2**25, 2**28):  # logits need the larger, which an older glibc refuses
            libc.mallopt(_M_MMAP_THRESHOLD, size)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
