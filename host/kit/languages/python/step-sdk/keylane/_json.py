"""JSON whose numbers keep every digit."""

import json
from decimal import Decimal
from typing import Any, Self


class _Parsed(Decimal):
    """A number that is written back as it was spelled. Arithmetic gives a plain `Decimal`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


_DECODER = json.JSONDecoder(parse_float=_Parsed)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def decode(text: str) -> Any:
    return _DECODER.decode(text)


def encode(value: object) -> str:
    match value:
        case _Parsed():
            return value.text
        case Decimal() if value.is_finite():
            return f"{value:f}"
        case dict():
            fields = (f"{_ENCODER.encode(str(name))}:{encode(item)}" for name, item in value.items())
            return "{" + ",".join(fields) + "}"
        case list() | tuple():
            return "[" + ",".join(map(encode, value)) + "]"
        case _:
            return _ENCODER.encode(value)
