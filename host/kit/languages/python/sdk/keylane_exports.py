"""Joins the class that plugin.py exports to the exports of the WIT."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import keylane
import plugin  # noqa: F401 (importing it runs its `export`)
from componentize_py_types import Err
from keylane._failures import collected, to_wit
from keylane._plugin import exported
from wit_world import exports
from wit_world.imports import types

T = TypeVar("T")

if len(exported) != 1:
    sys.exit("plugin.py must have exactly one class with @keylane.export")


class Plugin(exports.Plugin):
    """The runtime makes one of these for each call."""

    opened: ClassVar[keylane.Plugin]

    def describe(self, config: str) -> types.Contract:
        return reporting(lambda: declare(create(config).contract()), describing=True)

    def open(self, config: str) -> None:
        Plugin.opened = reporting(lambda: create(config))
        reporting(self.opened.open)

    def write(self, batch: list[types.Record]) -> list[types.RecordFailure]:
        records = [keylane.Record(**vars(record)) for record in batch]
        collected.clear()
        failures = reporting(lambda: self.opened.write(records)) or []
        if collected and not failures:
            raise Err(types.Failure_Fatal("`write` must return the failures that `each` returns"))
        return failures


def create(config: str) -> keylane.Plugin:
    return exported[0](json.loads(config))


def reporting(call: Callable[[], T], *, describing: bool = False) -> T:
    try:
        return call()
    except BaseException as error:  # noqa: BLE001 (the call ends here, whatever it is)
        if describing and isinstance(error, keylane.Problem):
            raise Err([types.Problem(error.setting, str(error))]) from None
        if not describing and isinstance(error, keylane.Failure):
            raise Err(to_wit(error)) from None
        traceback.print_exc()
        sys.stdout.flush()
        os._exit(1)
    finally:
        sys.stdout.flush()


def declare(contract: keylane.Contract) -> types.Contract:
    hosts = texts(contract.hosts)
    servers = [("required:redis", url) for url in texts(contract.redis)]
    is_external = bool(hosts or servers)
    flags = {
        "ddl": contract.ddl,
        "required:soft-delete": contract.soft_deletes,
        "required:fenced": contract.fenced,
    }
    return types.Contract(
        key=texts(contract.key),
        version=texts(contract.version),
        mode=types.Mode[contract.mode.upper()],
        first=contract.first,
        id=contract.id,
        effect=types.Effect.EXTERNAL if is_external else types.Effect.TRANSACTIONAL,
        needs=types.Needs(texts(contract.tables), contract.raw_sql, hosts),
        max_batch=(1 if is_external else 1000) if contract.max_batch is None else contract.max_batch,
        select=texts(contract.select),
        extensions=[(name, "true") for name, is_set in flags.items() if is_set] + servers,
    )


def texts(given: Sequence[str]) -> list[str]:
    """Accepts a single text too, because a type checker sees it as a sequence of texts."""
    return [given] if isinstance(given, str) else list(given)
