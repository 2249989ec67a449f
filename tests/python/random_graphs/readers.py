"""Checks that all readers of a float16 value see one number, though it may be held in float32."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python.check import Array
from tests.python.random_graphs.dice import Dice
from tests.python.random_graphs.subject import FaultError, Feed, Subject

# What each reader gives for a value that the graph also returns.
READERS: dict[str, Callable[[Array], Array]] = {
    "Cast": lambda value: value.astype(np.float32),
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.rint,
    "Sign": np.sign,
}


class Probed:
    """A copy of a model and its inputs, which takes further nodes and outputs."""

    def __init__(self, model: onnx.ModelProto, feed: Feed, dice: Dice) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        self.feed = dict(feed)
        self.dice = dice

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = self.dice.name("probe")
        self.model.graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def given(self, value: Any, fed: bool = False) -> str:
        name, array = self.dice.name("probe"), np.asarray(value)
        tensor = numpy_helper.from_array(array, name)
        if fed:
            self.model.graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, array.shape))
            self.feed[name] = array
        else:
            self.model.graph.initializer.append(tensor)
        return name

    def output(self, name: str) -> int:
        """Returns its place among the outputs."""
        names = [info.name for info in self.model.graph.output]
        if name in names:
            return names.index(name)
        self.model.graph.output.add(name=name)
        return len(names)

    def copy(self, value: str) -> str:
        """The same numbers, by way of operators that compute nothing."""
        route = self.dice.word("Identity Reshape Transpose Gather Gather Concat Where If")
        fed = self.dice.chance(0.5)
        if route == "Reshape":
            return self.add(route, self.add("Flatten", value, axis=0), self.add("Shape", value), allowzero=1)
        if route == "Transpose":
            return self.add(route, self.add(route, value))
        if route in ("Gather", "Concat"):
            stack = self.add("Unsqueeze", value, self.given([0]))
            stack = self.add("Concat", stack, stack, axis=0) if route == "Concat" else stack
            return self.add("Gather", stack, self.given(-1, fed))
        if route == "Where":
            return self.add(route, self.given(True, fed), value, self.given(np.float16(0)))
        if route == "If":
            branches = {name: self._branch(value) for name in ("then_branch", "else_branch")}
            return self.add(route, self.given(True, fed), **branches)
        return self.add(route, value)

    def _branch(self, value: str) -> onnx.GraphProto:
        name = self.dice.name("probe")
        result = helper.make_tensor_value_info(name, TensorProto.FLOAT16, None)
        return helper.make_graph([helper.make_node("Identity", [value], [name])], name, [], [result])


def check_readers(subject: Subject, model: onnx.ModelProto, feed: Feed, values: Sequence[str], seed: int) -> None:
    """Adds readers to one of the model's float16 `values`. A single one leaves the others to be fused."""
    if not values:
        return
    dice = Dice(seed, 2)
    probed, value = Probed(model, feed, dice), dice.pick(*values)
    reader = dice.pick("Equal", "Sub", dice.pick(*READERS))
    if reader in READERS:
        read = probed.add(reader, value, to=TensorProto.FLOAT if reader == "Cast" else None)
    else:
        read = probed.add(reader, value, probed.copy(value))
    if reader == "Equal":
        read = probed.add("Or", read, probed.add("IsNaN", value))
    place = probed.output(read)
    returned = probed.output(value) if reader in READERS else place

    (results,) = subject.run(probed.model, [probed.feed])
    got = results[place]
    if reader in READERS:
        expected = READERS[reader](results[returned])
        wrong = (got != expected) & ~np.isnan(expected)
    else:
        wrong = ~got if reader == "Equal" else np.abs(got) > 0  # An infinity less itself is NaN, which passes.
    if wrong.any():
        message = f"in float16, the readers of {value} see different numbers: {wrong.sum()} of {wrong.size} in {read}"
        raise FaultError(message, probed.model, [probed.feed])
