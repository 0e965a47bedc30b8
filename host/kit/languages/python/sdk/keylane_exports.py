"""Joins the class that plugin.py exports to the exports of the WIT."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import keylane
import plugin  # noqa: F401 (importing it runs its `export`)
from componentize_py_types import Err
from keylane._failures import to_wit
from keylane._plugin import exported
from wit_world import exports
from wit_world.imports import types

T = TypeVar("T")

if len(exported) != 1:
    sys.exit("plugin.py must have exactly one class with @keylane.export")


class Plugin(exports.Plugin):
    opened: keylane.Plugin

    def describe(self, config: str) -> types.Contract:
        try:
            return declare(exported[0](json.loads(config)).contract())
        except keylane.Problem as problem:
            raise Err([types.Problem(problem.setting, str(problem))]) from None

    def open(self, config: str) -> None:
        self.opened = exported[0](json.loads(config))
        reporting(self.opened.open)

    def write(self, batch: list[types.Record]) -> list[types.RecordFailure]:
        records = [keylane.Record(**vars(record)) for record in batch]
        return reporting(lambda: self.opened.write(records)) or []


def reporting(call: Callable[[], T]) -> T:
    try:
        return call()
    except keylane.Failure as failure:
        raise Err(to_wit(failure)) from None
    finally:
        sys.stdout.flush()


def declare(contract: keylane.Contract) -> types.Contract:
    hosts = texts(contract.hosts)
    return types.Contract(
        key=texts(contract.key),
        version=texts(contract.version),
        mode=types.Mode[contract.mode.upper()],
        first=contract.first,
        id=contract.id,
        effect=types.Effect.EXTERNAL if hosts else types.Effect.TRANSACTIONAL,
        needs=types.Needs(texts(contract.tables), contract.raw_sql, hosts),
        max_batch=(1 if hosts else 1000) if contract.max_batch is None else contract.max_batch,
        select=texts(contract.select),
        extensions=[],
    )


def texts(given: Sequence[str]) -> list[str]:
    """One text alone is a sequence of texts too, to a type checker."""
    return [given] if isinstance(given, str) else list(given)
