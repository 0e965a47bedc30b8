"""HTTP for external plugins, to the hosts that their contracts name."""

from collections.abc import Mapping

from wit_world.imports import http as host
from wit_world.imports.http import Response

from ._failures import ask

__all__ = ["Response", "check", "send"]


def send(
    method: str, url: str, *, headers: Mapping[str, str] | None = None, body: bytes = b"", timeout: float = 10
) -> Response:
    """Returns the response whatever its status, or raises `Retry` after a network error."""
    pairs = list((headers or {}).items())
    return ask(host.send, host.Request(method, url, pairs, body, round(timeout * 1000), []))


def check(response: Response) -> None:
    """Unless its status is 2xx, raises the `Failure` that the status usually means."""
    ask(host.check, response)
