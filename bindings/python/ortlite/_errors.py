"""The exceptions, under onnxruntime's names.

onnxruntime reports one kind of mistake now as Fail, now as a more specific class, and now as RuntimeError or
ValueError. Here the classes derive from one another, so that a handler for any of those catches it.
"""


class Fail(RuntimeError):
    """Any failure. A run that was terminated or is out of memory raises this class itself."""


class InvalidArgument(Fail, ValueError):
    """An input or an option breaks a rule, or a node cannot work on the data that it gets."""


class NoSuchFile(Fail):
    """A file cannot be read."""


class InvalidProtobuf(Fail):
    """What was given as a model is no ONNX file, or a damaged one."""


class InvalidGraph(Fail):
    """The model breaks a rule of ONNX."""


class NotImplemented(Fail):
    """Possibly valid, but beyond this build or this machine."""


# Never raised. They exist for the code that imports them.
class NoModel(Fail): ...


class EngineError(Fail): ...


class RuntimeException(Fail): ...


class ModelLoaded(Fail): ...


class EPFail(Fail): ...


class ModelLoadCanceled(Fail): ...


class ModelRequiresCompilation(Fail): ...


class NotFound(Fail): ...


class DeviceReset(Fail): ...


def summary(error: BaseException) -> bytes:
    """For the message that names the node whose operator raised `error`."""
    return f"{type(error).__name__}: {error}".encode(errors="backslashreplace")
