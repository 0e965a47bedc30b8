"""HTTP for external plugins, to the hosts that their contracts name."""

from collections.abc import Mapping
from dataclasses import dataclass

from wit_world.imports import http as host

from ._failures import ask


@dataclass(frozen=True)
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: str | bytes = "",
    timeout: float = 10,
) -> Response:
    """Returns the response whatever its status, or raises `Retry` after a network error."""
    pairs = list((headers or {}).items())
    found = ask(host.send, host.Request(method, url, pairs, _body(body), round(timeout * 1000), []))
    content = found.body.value
    return Response(found.status, found.headers, content.encode() if isinstance(content, str) else content)


def check(response: Response) -> None:
    """Unless its status is 2xx, raises the `Failure` that the status usually means."""
    ask(host.check, host.Response(response.status, response.headers, _body(response.body), []))


def _body(content: str | bytes) -> host.Body:
    """Prefers text, since componentize-py 0.25 never frees bytes that it passes to the host."""
    try:
        return host.Body_Text(content if isinstance(content, str) else content.decode())
    except UnicodeDecodeError as error:
        return host.Body_Bytes(error.object)
