"""Drops test orders, puts each order's email address in lower case, and adds a region.

Import modules at the top of a file: the step has no files to load them from once it is built.
"""

from typing import Any

import keylane
from keylane import DROP, Record, Reject


@keylane.export
class Tidy(keylane.Step):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.region = self.setting("region")

    def apply(self, record: Record) -> object:
        """The result must depend only on the record and the settings. An exception holds the record."""
        order = record.json()
        if order.get("test") is True:
            return DROP
        if (email := order.get("email")) is not None:
            if not isinstance(email, str):
                raise Reject("`email` must be text")
            order["email"] = email.lower()
        order["region"] = self.region
        return order
