"""Reading records."""

import json
from decimal import Decimal
from typing import Any

from wit_world.imports import types

from ._failures import Reject
from ._values import Value, from_wit

_DECODER = json.JSONDecoder(parse_float=Decimal)


class Record(types.Record):
    """A record that the guard has admitted. wit/ describes its fields."""

    @property
    def is_delete(self) -> bool:
        return self.operation is types.Operation.DELETE

    def json(self) -> Any:
        """The record's value, in which a number with a fraction is a `Decimal`."""
        if not isinstance(self.value, types.Payload_Json):
            raise Reject("the record has no JSON value")
        return _DECODER.decode(self.value.value)

    def values(self) -> list[Value]:
        """The results of the contract's `select`, with `None` for what the message lacks."""
        return [from_wit(value) for value in self.selected]

    def body(self) -> bytes:
        """The record's decoded value. It is empty for a tombstone."""
        match self.value:
            case types.Payload_Json(text):
                return text.encode()
            case types.Payload_Raw(raw):
                return raw
            case _:
                return b""
