"""Runs ortlite, the subject of the checks."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import onnx

import ortlite
from tests.python.check import Array
from tests.python.random_graphs.dice import Dice

Feed = dict[str, Array]


@dataclass
class FaultError(Exception):
    """What ortlite got wrong, and what it takes to see that again."""

    message: str
    model: onnx.ModelProto
    feeds: Sequence[Feed]


class Subject:
    """ortlite with the options that a seed chooses."""

    def __init__(self, seed: int, at_work: ctypes.c_bool, conv: Literal["auto", "direct"] = "auto") -> None:
        """`at_work` is set while ortlite runs, so that a crash is not laid at the door of the peer."""
        dice = Dice(seed, 1)
        self.threads = dice.pick(1, 1, 2)
        self.memory: Literal["fast", "low"] = "low" if dice.chance(1 / 3) else "fast"
        self.conv: Literal["auto", "direct"] = conv
        self._at_work = at_work

    def run(self, model: onnx.ModelProto, feeds: Sequence[Feed]) -> list[list[Array]]:
        """The outputs for each feed, all from one session."""
        options = ortlite.SessionOptions(intra_op_num_threads=self.threads, log_severity_level=3)
        results = []
        self._at_work.value = True
        try:
            session = ortlite.InferenceSession(model.SerializeToString(), options, memory=self.memory, conv=self.conv)
            for feed in feeds:
                lent = {name: array.copy() for name, array in feed.items()}
                arrays = session.run(None, lent)
                results.append([array.copy() for array in arrays])
                for array in arrays:  # They are the caller's, so this may change no input and no later run.
                    array.fill(1)
                if any(lent[name].tobytes() != array.tobytes() for name, array in feed.items()):
                    raise FaultError("an input was changed", model, feeds)
            del session
        except ortlite.Fail as error:
            raise FaultError(f"refused: {error}", model, feeds) from error
        finally:
            self._at_work.value = False
        return results
