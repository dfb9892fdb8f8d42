"""What an agent's loop may know of a phone and do with it, be it the demo phone or a real one."""

from typing import Protocol

from faithful_agent.core.actions import Action


class HiddenScreenError(Exception):
    """The screen is off, or its app forbids screenshots."""


class CannotPerformError(Exception):
    """The device has no way to take this action, though the person who holds it may."""


class Device(Protocol):
    """It knows of no task, so it cannot tell whether one is done or a tap was blind."""

    def screenshot(self) -> bytes:
        """A PNG file of the screen as it is held."""

    def hierarchy(self) -> bytes | None:
        """The screen's `uiautomator dump`, or None where the device gives none."""

    def perform(self, action: Action) -> None:
        """Points are pixels of the latest screenshot."""
