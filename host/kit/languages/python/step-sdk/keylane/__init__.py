"""Write keylane transform steps in Python: subclass `Step`, and decorate it with `export`."""

from . import log
from ._step import DROP, UNCHANGED, Problem, Record, Reject, Step, export

__all__ = ["DROP", "UNCHANGED", "Problem", "Record", "Reject", "Step", "export", "log"]
