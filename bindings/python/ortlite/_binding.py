"""IOBinding, and the native class behind it in onnxruntime."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ortlite import _errors, _native
from ortlite._dtypes import ELEMENT_TYPES, STRING, as_dtype, to_code
from ortlite._errors import InvalidArgument
from ortlite._memory import OrtDevice, card_named
from ortlite._native import CudaTensor
from ortlite._ort_value import OrtValue, Tensor, assign, check_fits, fits, moved
from ortlite._values import held


class _Session(Protocol):
    def synchronize(self) -> None: ...
    def _copies_when_bound(self, name: str) -> bool: ...


def _at_address(card: int | None, element_type: Any, shape: Sequence[int], address: int) -> Tensor:
    dtype = as_dtype(element_type)
    if to_code(dtype) == STRING or ELEMENT_TYPES[to_code(dtype)].packed_bits:
        raise _errors.NotImplemented(f"elements of type {dtype} cannot be bound by address")
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size > 0 and not address):
        raise InvalidArgument(f"cannot bind the shape {list(shape)} at the address {address}")
    if card is not None:
        return CudaTensor(to_code(dtype), shape, address or 0, card)
    return np.ndarray(shape, dtype, memoryview((ctypes.c_char * size).from_address(address)) if size else None)


def _shaped_for(place: Tensor | None, result: Any) -> Any:
    """As in onnxruntime, a scalar and a list of one element stand for each other."""
    if isinstance(place, np.ndarray) and {place.shape, getattr(result, "shape", None)} == {(), (1,)}:
        return moved(result, None).reshape(place.shape)
    return result


class IOBinding:
    """Inputs, and places for outputs, for InferenceSession.run_with_iobinding. Use each from one thread at a time.

    A tensor that is bound both as an input and as an output, such as a cache of keys, is updated where it lies.
    """

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._copied: dict[str, OrtValue] = {}  # The values of which `_inputs` holds copies.
        self._places: dict[str, Tensor | None] = {}  # None for an output that each run allocates.
        self._cards: dict[str, int] = {}  # Of those among the latter that are wanted on a GPU.
        self._results: dict[str, OrtValue] = {}
        self._shown: set[str] = set()  # The allocated outputs that the caller may hold.

    @property
    def _iobinding(self) -> "SessionIOBinding":
        return SessionIOBinding(self)

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Runs share the memory of a contiguous tensor, unless they need it on a GPU. Any other is copied now."""
        self._inputs[name] = held(arr_on_cpu, self._session._copies_when_bound(name))
        self._copied.pop(name, None)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)
        if self._inputs[name] is not ortvalue._value and self._session._copies_when_bound(name):
            self._copied[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str | OrtDevice,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive."""
        self.bind_cpu_input(name, _at_address(card_named(device_type, device_id), element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name], self._results[name] = ortvalue._tensor(), ortvalue
        self._cards.pop(name, None)

    def bind_output(
        self,
        name: str,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run allocates the output on that device. Later ones update it while it fits."""
        card = card_named(device_type, device_id)
        if buffer_ptr is None:
            self._places[name], self._results[name] = None, OrtValue(None)
            self._shown.discard(name)
            self._cards.pop(name, None)
            if card is not None:
                self._cards[name] = card
        elif element_type is None or shape is None:
            raise InvalidArgument(f"the output {name!r} is bound to an address, so it needs a type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_at_address(card, element_type, shape, buffer_ptr)))

    def _feed(self) -> dict[str, Any]:
        """A value that is bound as an output too is read where it lies, so that each run sees the last one's update."""
        if not self._copied:
            return self._inputs
        outputs = set(map(id, self._results.values()))
        return self._inputs | {name: value for name, value in self._copied.items() if id(value) in outputs}

    def _writes_only_to_devices(self) -> bool:
        return set(map(type, self._places.values())) == {CudaTensor}

    def _store(self, results: list[Any]) -> None:
        """Takes the results that the run has not written to their places itself."""
        outputs = zip(self._places.items(), results, strict=True)
        left = [
            (name, place, _shaped_for(place, result))
            for (name, place), result in outputs
            if place is None or result is not place
        ]
        for name, place, result in left:
            if place is not None:
                check_fits(result, place, f"the output {name!r}")
        for name, place, result in left:
            if place is not None:
                assign(place, result)
            elif name in self._shown and fits(result, earlier := self._results[name]._value):
                assign(earlier, result)
            else:
                self._results[name] = OrtValue(moved(result, self._cards.get(name)))
                self._shown.discard(name)

    def get_outputs(self) -> list[OrtValue]:
        self._shown.update(self._results)
        return list(self._results.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        self.synchronize_outputs()
        values = [output._value for output in self._results.values()]
        return [value.copy() if isinstance(value, np.ndarray) else moved(value, None) for value in values]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()
        self._copied.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._cards.clear()
        self._results.clear()
        self._shown.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the cards that hold inputs."""
        for card in {value.device_id for value in self._inputs.values() if isinstance(value, CudaTensor)}:
            _native.wait_for_card(card)

    def synchronize_outputs(self) -> None:
        """Waits for the session's runs that were enqueued, and raises an error that they have met."""
        self._session.synchronize()


class SessionIOBinding:
    """An IOBinding whose methods take an OrtDevice. It is made for a session, or shows the bindings of an IOBinding."""

    def __init__(self, owner: _Session | IOBinding) -> None:
        self._binding = binding = owner if isinstance(owner, IOBinding) else IOBinding(owner)
        self.bind_ortvalue_input, self.bind_ortvalue_output = binding.bind_ortvalue_input, binding.bind_ortvalue_output
        self.clear_binding_inputs = binding.clear_binding_inputs
        self.clear_binding_outputs = binding.clear_binding_outputs
        self.synchronize_inputs, self.synchronize_outputs = binding.synchronize_inputs, binding.synchronize_outputs
        self.get_outputs, self.copy_outputs_to_cpu = binding.get_outputs, binding.copy_outputs_to_cpu

    def bind_input(self, name: str, value_or_device: Any, /, *type_shape_and_address: Any) -> None:
        if type_shape_and_address:
            self._binding.bind_input(name, value_or_device, 0, *type_shape_and_address)
        else:
            self._binding.bind_cpu_input(name, value_or_device)

    def bind_output(self, name: str, device: OrtDevice, /, *type_shape_and_address: Any) -> None:
        self._binding.bind_output(name, device, 0, *type_shape_and_address)
