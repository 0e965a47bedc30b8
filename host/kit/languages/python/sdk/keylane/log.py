"""The host's log. What `print` writes goes there too."""

from wit_world.imports.log import Level, log


def debug(message: str) -> None:
    log(Level.DEBUG, message)


def info(message: str) -> None:
    log(Level.INFO, message)


def warn(message: str) -> None:
    """The same warning is shown only once."""
    log(Level.WARN, message)


def error(message: str) -> None:
    log(Level.ERROR, message)
