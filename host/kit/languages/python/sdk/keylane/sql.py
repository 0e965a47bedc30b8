"""The store's database, inside the guard's transaction. wit/ describes each function.

After an error keylane rolls the whole call back, even if the plugin catches it.
"""

from collections.abc import Iterable, Sequence, Sized

from wit_world.imports import rows as host_rows
from wit_world.imports import schema, types
from wit_world.imports import sql as host

from ._failures import ask
from ._values import Value, from_wit, to_wit

Rows = Iterable[Iterable[Value]]


def describe_table(table: str) -> host.Table:
    return ask(host.describe_table, table)


def ensure_table(table: str, batch: Sized, *, key: Sequence[str] = ()) -> list[int]:
    """Has the table created or altered, with a column for each field. Needs `ddl`.

    Returns the indexes of the deletes that have nothing to delete, because there is no table yet.
    """
    wanted = schema.WantedTable(
        name=table,
        records=list(range(len(batch))),
        key=list(key),
        has_fields=True,
        skipped_fields=[],
        selected=[],
        typed=[],
        evolves=True,
        extensions=[],
    )
    return ask(schema.ensure_tables, [wanted])


def insert(table: str, columns: Sequence[str], rows: Rows) -> None:
    ask(host.insert, table, list(columns), _rows(rows))


def upsert(
    table: str, columns: Sequence[str], rows: Rows, *, key: Sequence[str], version: Sequence[str] = ()
) -> None:
    """Each row must have a key of its own."""
    ask(host.upsert, table, list(columns), list(key), list(version), _rows(rows))


def delete(table: str, rows: Rows, *, key: Sequence[str], version: Sequence[str] = ()) -> None:
    """Each row has its values for `key`, and then for `version`."""
    ask(host.delete, table, list(key), list(version), _rows(rows))


def update(
    table: str, columns: Sequence[str], rows: Rows, *, key: Sequence[str], version: Sequence[str] = ()
) -> None:
    """Like `upsert`, but a row that the table lacks fails the call."""
    ask(host_rows.update, table, list(columns), list(key), list(version), _rows(rows))


def soft_delete(
    table: str, column: str, rows: Rows, *, key: Sequence[str], version: Sequence[str] = ()
) -> None:
    """Like `delete`, but sets `column`, whose value comes first in each row. Needs `soft_deletes`."""
    ask(host_rows.soft_delete, table, column, list(key), list(version), _rows(rows))


def query(statement: str, *parameters: Value) -> list[list[Value]]:
    """Needs `raw_sql`, and a `?` for each parameter."""
    found = ask(host.query, statement, [to_wit(value) for value in parameters])
    return [[from_wit(value) for value in row] for row in found.rows]


def execute(statement: str, *parameters: Value) -> int:
    """Like `query`, but returns how many rows the statement matched."""
    return ask(host.execute, statement, [to_wit(value) for value in parameters])


def _rows(rows: Rows) -> list[list[types.Value]]:
    return [[to_wit(value) for value in row] for row in rows]
