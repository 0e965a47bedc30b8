"""What a plugin implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ._failures import Problem, Written
from ._record import Record


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What keylane must enforce, and what the plugin needs. wit/ describes the fields.

    With `hosts` the plugin is external: it has HTTP in place of SQL, and by default one record a call.
    """

    key: Sequence[str]
    version: Sequence[str]
    mode: Literal["latest", "every", "sequence"] = "latest"
    first: int | None = None
    id: str | None = None
    select: Sequence[str] = ()
    tables: Sequence[str] = ()
    raw_sql: bool = False
    ddl: bool = False
    soft_deletes: bool = False
    hosts: Sequence[str] = ()
    max_batch: int | None = None
    fenced: bool = False
    redis: Sequence[str] = ()


class Plugin(ABC):
    def __init__(self, config: dict[str, Any]) -> None:
        """`config` is the pipeline's `plugin.config`. Raise `Problem` for an error in it."""
        self.config = config

    def setting(self, name: str) -> str:
        """A required text setting from `config`."""
        if not isinstance(value := self.config.get(name), str):
            raise Problem(f"`{name}` is missing, or is not text", setting=name)
        return value

    @abstractmethod
    def contract(self) -> Contract: ...

    def open(self) -> None:
        """Checks the set-up before any record is read. It can read through `sql`, but not write.

        An external plugin checks its target here, if `check.requested()`.
        """
        return

    @abstractmethod
    def write(self, batch: list[Record]) -> Written:
        """Applies a batch. A key's records are in version order, and must take effect in that order."""


Exported = TypeVar("Exported", bound=type[Plugin])
exported: list[type[Plugin]] = []


def export(plugin: Exported) -> Exported:
    """Makes a class the plugin of this project."""
    exported.append(plugin)
    return plugin
