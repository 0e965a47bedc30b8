"""Joins the class that plugin.py exports to the exports of the WIT."""

import os
import sys
import traceback
from collections.abc import Callable
from typing import ClassVar, TypeVar

import keylane
import plugin  # noqa: F401 (importing it runs its `export`)
from componentize_py_types import Err
from keylane._json import decode, encode
from keylane._step import exported
from wit_world import exports
from wit_world.exports import step
from wit_world.imports import types

T = TypeVar("T")

if len(exported) != 1:
    sys.exit("plugin.py must have exactly one class with @keylane.export")


class Step(exports.Step):
    """The runtime makes one of these for each call."""

    configured: ClassVar[keylane.Step]

    def configure(self, config: str) -> None:
        try:
            Step.configured = trapping(lambda: exported[0](decode(config)), keylane.Problem)
        except keylane.Problem as problem:
            raise Err([types.Problem(problem.setting, str(problem))]) from None

    def apply(self, input: step.Input) -> step.Outcome:
        record = keylane.Record(**vars(input))
        try:
            return trapping(lambda: outcome(self.configured.apply(record)), keylane.Reject)
        except keylane.Reject as rejection:
            raise Err(str(rejection)) from None


def outcome(returned: object) -> step.Outcome:
    if returned is None:
        raise TypeError("`apply` must return the new value, keylane.DROP or keylane.UNCHANGED")
    if returned is keylane.DROP:
        return step.Outcome_Dropped()
    if returned is keylane.UNCHANGED:
        return step.Outcome_Unchanged()
    if isinstance(returned, bytes):
        return step.Outcome_Changed(types.Payload_Raw(returned))
    return step.Outcome_Changed(types.Payload_Json(encode(returned)))


def trapping(call: Callable[[], T], expected: type[Exception]) -> T:
    """Any exception other than `expected` ends the instance, with its traceback."""
    try:
        return call()
    except expected:
        raise
    except BaseException:  # noqa: BLE001 (the call ends here, whatever it is)
        traceback.print_exc()
        sys.stdout.flush()
        os._exit(1)
    finally:
        sys.stdout.flush()
