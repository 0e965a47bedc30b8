"""Redis and Valkey for external plugins, at the URLs that their contracts name. wit/ describes each function."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wit_world.imports import redis as host

from ._failures import Failure, ask, from_wit


@dataclass(frozen=True)
class Error:
    """An error reply. Its message starts with a code, such as `WRONGTYPE`."""

    message: str

    def failure(self) -> Failure:
        """What the error usually means."""
        return from_wit(host.failure_of(self.message))


Argument: TypeAlias = str | bytes | int
Reply: TypeAlias = "int | str | bytes | Error | list[Reply] | None"
"""A string is a `str` if it is UTF-8."""


def send(url: str, commands: Iterable[Sequence[Argument]]) -> list[Reply]:
    """Sends one pipeline, and returns a reply for each command, even if it is an `Error`."""
    replies = ask(host.send, url, [[_argument(argument) for argument in command] for command in commands])
    return [_reply(iter(parts)) for parts in replies]


def run(url: str, *command: Argument) -> Reply:
    """Sends one command. After an error reply, it raises the `Failure` that the error usually means."""
    [reply] = send(url, [command])
    if isinstance(reply, Error):
        raise reply.failure()
    return reply


def _argument(argument: Argument) -> host.Argument:
    """Prefers text, since componentize-py 0.25 never frees bytes that it passes to the host."""
    try:
        return host.Argument_Text(argument.decode() if isinstance(argument, bytes) else str(argument))
    except UnicodeDecodeError as error:
        return host.Argument_Bytes(error.object)


def _reply(parts: Iterator[host.Part]) -> Reply:
    match next(parts):
        case host.Part_Nil():
            return None
        case host.Part_Error(message):
            return Error(message)
        case host.Part_Array(count):
            return [_reply(parts) for _ in range(count)]
        case part:
            return part.value
