"""A headless Chromium that reaches no network, and that any thread can end whatever its state."""

import os
import shutil
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from faithful_agent.core.errors import InputError

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",  # so it opens no port, and ends with its driver
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--hide-scrollbars",
    # These make the same page give the same pixels.
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-partial-raster",
)
_SECONDS_TO_END = 5


class Browser:
    """It starts at the first command."""

    def __init__(self) -> None:
        self._driver: Any = None
        self._service: Any = None
        self._folder: TemporaryDirectory[str] | None = None
        self._processes: list[Any] = []

    def send(self, command: str, **arguments: object) -> Any:
        """A command of the DevTools protocol."""
        return self._started().execute_cdp_cmd(command, arguments)

    def visit(self, address: str) -> None:
        self._started().get(address)

    def close(self) -> None:
        """By force, since a browser that hangs would not answer a request to quit."""
        if driver := getattr(self._service, "process", None):
            import psutil

            doomed = set(self._processes)
            for process in [*doomed, *([psutil.Process(driver.pid)] if driver.poll() is None else [])]:
                with suppress(psutil.NoSuchProcess):
                    doomed.update([process, *process.children(recursive=True)])
            for process in doomed:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            driver.wait(_SECONDS_TO_END)
        if self._folder:
            self._folder.cleanup()

    def _started(self) -> Any:
        if self._driver is None:
            import psutil
            from selenium.webdriver import Chrome, ChromeOptions, ChromeService
            from selenium.webdriver.common.options import BaseOptions

            # Without a path Selenium would download a driver, and report its use.
            if not (program := shutil.which("chromedriver")):
                raise InputError(
                    "there is no `chromedriver` on the PATH; install Chromium and its driver, "
                    "on Debian with `apt-get install chromium-driver`"
                )
            self._folder = TemporaryDirectory(prefix="faithful-", ignore_cleanup_errors=True)
            options = ChromeOptions()
            BaseOptions.ignore_local_proxy_environment_variables(options)  # Chrome takes no other way to say so
            for flag in (*_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):  # root can have none
                options.add_argument(flag)
            self._service = ChromeService(program, env={**os.environ, "TMPDIR": self._folder.name})
            self._driver = Chrome(options, self._service)
            self._processes = psutil.Process(self._service.process.pid).children()  # which may outlive the driver
        return self._driver
