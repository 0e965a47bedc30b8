"""What a step implements, and what it gets."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any, TypeVar

from wit_world.exports.step import Input
from wit_world.imports import types

from ._json import decode


class Reject(Exception):
    """This record is bad. keylane holds it."""


class Problem(Exception):
    """An error in the step's `config`. keylane points at the line of `setting`."""

    def __init__(self, message: str, *, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class Outcome(Enum):
    DROP = auto()
    UNCHANGED = auto()


DROP = Outcome.DROP
UNCHANGED = Outcome.UNCHANGED


class Record(Input):
    """A record, as the earlier steps have left it. wit/sink.wit describes its fields."""

    @property
    def is_delete(self) -> bool:
        return self.operation is types.Operation.DELETE

    def json(self) -> Any:
        """The record's value, in which a number with a fraction is a `Decimal`."""
        if not isinstance(self.value, types.Payload_Json):
            raise Reject("the record has no JSON value")
        return decode(self.value.value)

    def body(self) -> bytes:
        """The record's value as bytes, which is all that the format `raw` has."""
        match self.value:
            case types.Payload_Json(text):
                return text.encode()
            case types.Payload_Raw(raw):
                return raw
            case _:
                return b""


class Step(ABC):
    def __init__(self, config: dict[str, Any]) -> None:
        """`config` is the step's `config` in the pipeline. Raise `Problem` for an error in it."""
        self.config = config

    def setting(self, name: str) -> str:
        """A required text setting from `config`."""
        if not isinstance(value := self.config.get(name), str):
            raise Problem(f"`{name}` is missing, or is not text", setting=name)
        return value

    @abstractmethod
    def apply(self, record: Record) -> object:
        """Returns the new value, `DROP` or `UNCHANGED`. The value is `bytes`, or anything that JSON has."""


Exported = TypeVar("Exported", bound=type[Step])
exported: list[type[Step]] = []


def export(step: Exported) -> Exported:
    """Makes a class the step of this project."""
    exported.append(step)
    return step
