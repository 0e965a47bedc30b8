"""Converts between Python's values and the host's."""

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal

from wit_world.imports import types


@dataclass(frozen=True)
class Json:
    """A JSON document, as text."""

    text: str


Value = None | bool | int | float | Decimal | str | bytes | Json | date | time | datetime
"""A column's value or a statement's parameter. From the host, a time is its text."""


def to_wit(value: Value) -> types.Value:
    match value:
        case str():
            return types.Value_Text(value)
        case bool():
            return types.Value_Boolean(value)
        case int() if -(2**63) <= value < 2**63:
            return types.Value_Integer(value)
        case int() | Decimal():
            return types.Value_Decimal(str(value))
        case None:
            return types.Value_Null()
        case float():
            return types.Value_Float(value)
        case bytes():
            return types.Value_Bytes(value)
        case Json():
            return types.Value_Json(value.text)
        case datetime():
            return types.Value_Timestamp(value.isoformat() + ("" if value.tzinfo else "Z"))
        case date():
            return types.Value_Date(value.isoformat())
        case time():
            return types.Value_Time(value.isoformat())
    raise TypeError(f"SQL can't take a {type(value).__name__}")


def from_wit(value: types.Value | None) -> Value:
    match value:
        case None | types.Value_Null():
            return None
        case types.Value_Decimal(text):
            return Decimal(text)
        case types.Value_Json(text):
            return Json(text)
        case types.Value_Date(text):
            return date.fromisoformat(text)
        case types.Value_Timestamp(text):
            return datetime.fromisoformat(text)
        case _:
            return value.value
