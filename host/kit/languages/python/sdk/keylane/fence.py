"""Fences, for a plugin whose contract is `fenced`. wit/ describes each function.

The target keeps each key's highest fence. It refuses a lower one and accepts an equal one, in one step with the write.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from wit_world.imports import fence as host

from . import _failures

T = TypeVar("T")


class Refused(Exception):
    """Raise this in `each` if the target changed nothing, because the key's fence there is `found`."""

    def __init__(self, found: int) -> None:
        super().__init__(f"the target has the fence {found}")
        self.found = found


def each(batch: Sequence[T], apply: Callable[[T, int], object]) -> _failures.Written:
    """As `keylane.each`, but `apply` also gets the record's fence, and may raise `Refused`."""
    numbers = fences()
    if len(numbers) != len(batch):
        raise _failures.Fatal("`fence.each` needs the whole batch, and a contract that is `fenced`")

    def apply_at(index: int) -> object:
        try:
            return apply(batch[index], numbers[index])
        except Refused as refusal:
            refused(index, refusal.found)
            return None

    return _failures.each(range(len(batch)), apply_at)


def fences() -> list[int]:
    """The fence of each record of the batch, in order."""
    return host.fences()


def refused(index: int, found: int) -> None:
    """The target refused the batch's record `index`, because its key has the fence `found`. List no failure for it."""
    host.refused(index, found)


def window() -> float:
    """For how many seconds the target must remember the fence of a key that is deleted or has expired."""
    return host.window_ms() / 1000
