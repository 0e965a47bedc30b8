"""Checking an external plugin's target, in `keylane validate` and at each start and reload of `keylane run`."""

from wit_world.imports import check as host


def requested() -> bool:
    """Whether this `open` is to check the target. Only then can it use `http`."""
    return host.requested()


def warn(message: str) -> None:
    """Adds a warning to the output of `validate`, and to the log of `run`."""
    host.warn(message)
