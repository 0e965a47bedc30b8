"""Reporting failures. Any other exception is a crash, which keylane tries again a few times."""

from collections.abc import Awaitable, Callable, Iterable
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import types

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

Written = list[types.RecordFailure]
"""The records of a batch that failed. An empty list means success."""

collected: Written = []
"""What `each` has collected in this call."""


class Failure(Exception):
    """A `Reject`, `Retry` or `Fatal`."""


class Reject(Failure):
    """This record is bad. keylane holds it as `failed`."""


class Fatal(Failure):
    """The set-up is wrong. The pipeline stops, and nothing is held."""


class Retry(Failure):
    """A retry may succeed. `after` is in seconds, and with `all` every key waits, not only this one."""

    def __init__(self, message: str, *, after: float | None = None, all: bool = False) -> None:
        super().__init__(message)
        self.after, self.all = after, all


class Problem(Exception):
    """An error in `plugin.config`. keylane points at the line of `setting`."""

    def __init__(self, message: str, *, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


def each(batch: Iterable[T], apply: Callable[[T], object]) -> Written:
    """Calls `apply` on every record in order, and collects the failures, which `write` must return."""
    failures = []
    for index, record in enumerate(batch):
        try:
            if isinstance(apply(record), Awaitable):
                raise Fatal("a plugin's functions can't be async")
        except Failure as failure:
            failures.append(types.RecordFailure(index, to_wit(failure)))
    collected.extend(failures)
    return failures


def to_wit(failure: Failure) -> types.Failure:
    if isinstance(failure, Retry):
        after_ms = None if failure.after is None else max(0, round(failure.after * 1000))
        return types.Failure_Retry(types.Retry(str(failure), after_ms, failure.all))
    return (types.Failure_Fatal if isinstance(failure, Fatal) else types.Failure_Reject)(str(failure))


def from_wit(failure: types.Failure | str) -> Failure:
    if isinstance(failure, types.Failure_Retry):
        retry = failure.value
        return Retry(retry.message, after=retry.after_ms and retry.after_ms / 1000, all=retry.all)
    if isinstance(failure, str):
        return Reject(failure)
    return (Fatal if isinstance(failure, types.Failure_Fatal) else Reject)(failure.value)


def ask(function: Callable[Arguments, T], *arguments: Arguments.args, **named: Arguments.kwargs) -> T:
    """Calls the host, and raises its error as a `Failure`."""
    try:
        return function(*arguments, **named)
    except Err as error:
        raise from_wit(error.value) from None
