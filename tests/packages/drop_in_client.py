"""Loads the drop-in library as a binding does, and makes a session that needs a module: `drop_in_client.py LIBRARY`."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p

from onnx import parser

# Places in onnxruntime's table.
GET_ERROR_MESSAGE, CREATE_ENV, CREATE_SESSION_FROM_ARRAY = 2, 3, 8

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
    regex (string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "a.c">(x) }"""


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), ctypes.c_uint32))
    table = library.OrtGetApiBase()[0](24)

    def call(place: int, *arguments: object) -> None:
        if status := ctypes.CFUNCTYPE(c_void_p)(table[place])(*arguments):
            sys.exit(ctypes.CFUNCTYPE(c_char_p, c_void_p)(table[GET_ERROR_MESSAGE])(status).decode())

    env, model = c_void_p(), parser.parse_model(MODEL).SerializeToString()
    call(CREATE_ENV, 2, b"client", byref(env))
    call(CREATE_SESSION_FROM_ARRAY, env, model, c_size_t(len(model)), None, byref(c_void_p()))


if __name__ == "__main__":
    main()
