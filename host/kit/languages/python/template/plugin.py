"""Appends each account's entries to the table `ledger`.

Import modules at the top of a file: the plugin has no files to load them from once it is built.
"""

import keylane
from keylane import Contract, Record, Reject, Value, Written, sql


@keylane.export
class Ledger(keylane.Plugin):
    def contract(self) -> Contract:
        """keylane calls `write` with each key's records in version order, once."""
        return Contract(key=["value.account"], version=["value.seq"], mode="sequence", tables=["ledger"])

    def write(self, batch: list[Record]) -> Written:
        """After an exception the whole batch is rolled back. keylane finds the bad record, and holds it."""
        sql.insert("ledger", ["account", "seq", "cents"], [row(record) for record in batch])
        return []


def row(record: Record) -> list[Value]:
    entry = record.json()
    if not isinstance(entry.get("cents"), int):
        raise Reject("`cents` must be a whole number")
    return [entry["account"], entry["seq"], entry["cents"]]
