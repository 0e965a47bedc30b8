"""Write keylane plugins in Python: subclass `Plugin`, and decorate it with `export`."""

from . import check, fence, http, log, redis, sql
from ._failures import Failure, Fatal, Problem, Reject, Retry, Written, each
from ._plugin import Contract, Plugin, export
from ._record import Record
from ._values import Json, Value

__all__ = [
    "Contract",
    "Failure",
    "Fatal",
    "Json",
    "Plugin",
    "Problem",
    "Record",
    "Reject",
    "Retry",
    "Value",
    "Written",
    "check",
    "each",
    "export",
    "fence",
    "http",
    "log",
    "redis",
    "sql",
]
